"""From a finished campaign to the data under training/md/paths: python -m training.bin_campaign FOLDER"""

import sys
from pathlib import Path

import numpy as np

from hmx_material.md import LoadPath, read_path

OUT = Path(__file__).parent / "md/paths"
ROWS = 5  # of 0.1 ps


def main() -> None:
    OUT.mkdir(exist_ok=True)
    states = []
    for path in map(read_path, sorted(Path(sys.argv[1]).glob("[!.]*.txt"))):  # a run in progress has a hidden name
        if path.name.startswith("isotherm"):
            states.append(path.binned(len(path)))
        else:
            path.binned(ROWS).write_csv(OUT / f"{path.name}.csv")
    if states:
        F = np.concatenate([state.F for state in states])
        cauchy = np.concatenate([state.cauchy for state in states])
        LoadPath("isotherm", F, cauchy).write_csv(OUT / "isotherm.csv")


if __name__ == "__main__":
    main()
