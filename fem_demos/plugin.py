"""The crystal in your own dolfinx problem: a cantilever under a load at its tip."""

from pathlib import Path

import numpy as np
import ufl
from dolfinx import fem, io, mesh
from mpi4py import MPI

import hmx_material as hmx
from hmx_material.console import say
from hmx_material.fem import Material, NewtonProblem
from hmx_material.validate import elastic_constants

LENGTH, FORCE = 20.0, 1e-3  # mm and kN, on a section of 1 mm × 1 mm


def main(out: Path, size: float = 1.0) -> dict[str, float]:
    cells = [max(1, round(size * count)) for count in (20, 2, 2)]
    beam = mesh.create_box(MPI.COMM_WORLD, [[0, 0, 0], [LENGTH, 1, 1]], cells, mesh.CellType.hexahedron)
    V = fem.functionspace(beam, ("Lagrange", 2, (3,)))
    u, v = fem.Function(V, name="displacement"), ufl.TestFunction(V)
    clamp = fem.dirichletbc(np.zeros(3), fem.locate_dofs_geometrical(V, lambda x: np.isclose(x[0], 0)), V)
    tip = mesh.locate_entities_boundary(beam, 2, lambda x: np.isclose(x[0], LENGTH))
    ds = ufl.Measure("ds", beam, subdomain_data=mesh.meshtags(beam, 2, tip, 1))(1)
    traction = fem.Constant(beam, (0.0, -FORCE, 0.0))

    model = hmx.load()
    crystal = Material(u, model)
    residual = ufl.inner(crystal.P, ufl.grad(v)) * crystal.dx - ufl.dot(traction, v) * ds
    problem = NewtonProblem(residual, u, [crystal], bcs=[clamp], load=traction)
    problem.solve(monitor=lambda step: say(str(step)))

    with io.VTKFile(beam.comm, out / "beam.pvd", "w") as file:
        file.write_function([u, crystal.von_mises()])
    young = 1 / np.linalg.inv(elastic_constants(model))[0, 0]
    return {
        "tip deflection, mm": -beam.comm.allreduce(fem.assemble_scalar(fem.form(u[1] * ds))),
        "by beam theory, mm": FORCE * LENGTH**3 / (3 * young / 12),
        "reaction at the clamp, kN": problem.reaction(clamp)[1],
    }


if __name__ == "__main__":
    say(str(main(Path("results/plugin"))))
