"""Our MD against the authors', and the two filters (docs/md-data.md): python -m training.compare_md [FIGURE.png]"""

import sys
from pathlib import Path

import numpy as np

from hmx_material.md import LoadPath, authors, linear_filter, read_path, spectral_filter
from hmx_material.mechanics.tensors import to_voigt
from hmx_material.plots import Curves, Panel, draw

PATHS = Path(__file__).parent / "md/paths"
REPEATS = {"compression_x": "compression_along_x", "compression_y": "compression_along_y"}
REPEATS |= {"shear_xy": "shear_along_xy", "shear_xz": "shear_along_xz"}


def rms(difference: np.ndarray) -> str:
    return f"{np.sqrt(np.mean(to_voigt(difference, 'voigt') ** 2)):.5f} GPa"


def difference(ours: LoadPath, theirs: LoadPath) -> np.ndarray:
    """At our 3 ps means, against their stress interpolated to the same strain."""
    ours, theirs = ours.binned(6), theirs.binned(100)
    columns = [np.interp(ours.strain, theirs.strain, column) for column in theirs.cauchy.reshape(-1, 9).T]
    return ours.cauchy - np.transpose(columns).reshape(-1, 3, 3)


def main() -> None:
    theirs = {path.name: path for path in authors.authors_paths()}
    for name, original in REPEATS.items():
        ours, path = read_path(PATHS / f"repeat_{name}.csv"), theirs[original]
        print(f"{name}: {rms(difference(ours, path))} as recorded,", end=" ")
        print(f"{rms(difference(ours, path.without_offset(authors.OFFSET)))} with their offset removed")

    seeds = [read_path(PATHS / f"repeat_compression_x{ending}.csv") for ending in ("", "_second_seed")]
    smooth = [linear_filter(path, 6) for path in seeds]
    print(f"two seeds: {rms(seeds[0].cauchy - seeds[1].cauchy)} apart", end=", ")
    print(f"and {rms(smooth[0].cauchy - smooth[1].cauchy)} after a filter of 3 ps")
    for method in (linear_filter, spectral_filter):
        errors = [method(path[:-1:2], 150).cauchy - path[1::2].cauchy for path in theirs.values()]
        print(f"{method.__name__} of the even rows misses the odd ones by {rms(np.concatenate(errors))}")

    def curves(paths: list[LoadPath], i: int, j: int) -> Curves:
        return {f"seed {n}": (1 - path.F[:, 0, 0], path.cauchy[:, i, j]) for n, path in enumerate(paths, start=1)}

    for figure in sys.argv[1:]:
        components = {"σ11": (0, 0), "σ13": (0, 2), "σ23": (1, 2)}
        panels = [
            Panel(n, "compression along x", "GPa", curves(smooth, *ij), curves(seeds, *ij))
            for n, ij in components.items()
        ]
        Path(figure).write_bytes(draw(panels))


if __name__ == "__main__":
    main()
