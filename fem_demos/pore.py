"""Compress a rotated crystal with a spherical pore. The mesh comes from gmsh, and the problem from pore.toml."""

import shutil
from pathlib import Path

import gmsh

from hmx_material.console import say
from hmx_material.fem import on_root
from hmx_material.fem.case import run_case

RADIUS = 0.2  # mm, in a cube of 1 mm


def write_inputs(out: Path, size: float) -> None:
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    gmsh.option.setNumber("General.Terminal", 0)
    shapes = gmsh.model.occ
    shapes.cut([(3, shapes.addBox(-0.5, -0.5, -0.5, 1, 1, 1))], [(3, shapes.addSphere(0, 0, 0, RADIUS))])
    shapes.synchronize()
    gmsh.model.mesh.setSizeCallback(lambda dim, tag, x, y, z, _: 0.2 * (x * x + y * y + z * z) ** 0.5 / size)
    gmsh.model.mesh.generate(3)
    gmsh.model.mesh.setOrder(2)
    gmsh.model.mesh.optimize("HighOrder")
    gmsh.write(str(out / "pore.msh"))
    gmsh.finalize()
    shutil.copyfile(Path(__file__).with_suffix(".toml"), out / "case.toml")


def main(out: Path, size: float = 1.0) -> dict[str, float]:
    on_root(lambda: write_inputs(out, size))
    summary = run_case(out / "case.toml", out, overwrite=True, note=say)
    mean_stress = -summary["last"]["reaction fix2 z [kN]"]  # on 1 mm²
    return {
        "mean stress on the plates, GPa": mean_stress,
        "peak von Mises stress over that": summary["peak von_mises [GPa]"] / mean_stress,
    }
