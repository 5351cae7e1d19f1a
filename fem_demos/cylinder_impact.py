"""A tilted single crystal strikes a wall and rebounds. The problem is in cylinder_impact.toml."""

import shutil
from pathlib import Path

import gmsh
import numpy as np
import pandas as pd

from hmx_material.console import progress_bar
from hmx_material.fem import on_root
from hmx_material.fem.case import run_case

RADIUS, LENGTH, TILT = 0.5, 2.0, np.radians(5)  # mm, mm


def write_inputs(out: Path, size: float) -> None:
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    for option, value in {"General.Terminal": 0, "Mesh.MeshSizeMax": 0.05 / size, "Mesh.Binary": 1}.items():
        gmsh.option.setNumber(option, value)
    axis = LENGTH * np.array([np.sin(TILT), 0, np.cos(TILT)])
    gmsh.model.occ.addCylinder(0, 0, RADIUS * np.sin(TILT) + 1e-3, *axis, RADIUS)  # its rim is 1 µm above the wall
    gmsh.model.occ.synchronize()
    gmsh.model.mesh.generate(3)
    gmsh.write(str(out / "cylinder.msh"))
    gmsh.finalize()
    shutil.copyfile(Path(__file__).with_suffix(".toml"), out / "case.toml")


def main(out: Path, size: float = 1.0) -> dict[str, float]:
    on_root(lambda: write_inputs(out, size))
    with progress_bar() as progress:
        run_case(out / "case.toml", out, overwrite=True, progress=progress)
    ledger = on_root(lambda: pd.read_csv(out / "energy.csv"))
    first, last = ledger.iloc[0], ledger.iloc[-1]
    return {
        "rebound speed over impact speed": -last["momentum z [mN s]"] / first["momentum z [mN s]"],
        "sideways momentum over the initial momentum": abs(last["momentum x [mN s]"] / first["momentum z [mN s]"]),
        "energy imbalance over the initial energy": ledger["imbalance [J]"].abs().max() / first["kinetic [J]"],
    }
