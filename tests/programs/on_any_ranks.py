"""Solves and mistakes whose outcome must not depend on the number of ranks. Prints them as JSON."""

import json
import sys
from pathlib import Path

import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import NonlinearProblem
from mpi4py import MPI
from scipy.spatial.transform import Rotation

import hmx_material as hmx
from hmx_material.fem import ExplicitDynamics, ImplicitDynamics, Material, PlaneWall, attach
from hmx_material.fem.linear import methods
from hmx_material.kernel.threads import thread_count

sys.path.insert(0, str(Path(__file__).parents[1]))
from bodies import block, displacement, fix, fix_boundary, integral, internal, side, solve
from support import Uncompiled, rubber

comm, model, results = MPI.COMM_WORLD, hmx.load(), {}


def two_materials(cells, degree=1):
    """The binder is in one corner, so some ranks hold none of it; with two cells, some hold nothing at all."""
    u = displacement(body := block("hexahedron", cells, (2, 1, 1)), degree)
    every = np.arange(len(body.geometry.dofmaps[0]), dtype=np.int32)
    centres = mesh.compute_midpoints(body, 3, every)
    corner = centres[:, 0] > 2 - 2 / cells[0]
    turns = Rotation.from_rotvec(3 * centres[~corner]).as_matrix()
    return u, [
        Material(u, model, cells=every[~corner], orientation=turns),
        Material(u, Uncompiled(rubber(2.0)), cells=every[corner]),
    ]


def size(u):
    return integral(ufl.inner(u, u) * ufl.dx)


def outcome(work):
    u.x.array[:] = 0
    try:
        work()
    except hmx.HmxError as error:
        return comm.allgather(type(error).__name__).count(type(error).__name__) == comm.size and type(error).__name__
    return None


for name, cells, degree, front in (
    ("direct", (2, 1, 1), 1, 500),
    ("multigrid", (8, 3, 3), 1, 0),
    ("multigrid on two cells", (2, 1, 1), 1, 0),
    ("two degrees", (4, 2, 2), 2, 0),
):
    methods.DIRECT_COST = front
    u, materials = two_materials(cells, degree)
    V, binder = u.function_space, materials[1]
    clamp, load = fix(V, 0, 0), 0.03 * ufl.TestFunction(V)[1] * side(V.mesh, 0, 2)
    problem = solve(u, materials, [clamp], load)
    reaction = problem.reaction(clamp)
    assert problem.stepper.iteration.linear.krylov.ksp.getType() == "cg", name  # and no fallback
    results[name] = [
        size(u),
        reaction[1],
        integral(binder.P[1, 0] * binder.dx, binder.entity_maps),
        size(binder.von_mises()),
    ]

for cells in ((2, 1, 1), (6, 2, 2)):
    u, materials = two_materials(cells)
    load = 0.01 * ufl.TestFunction(u.function_space)[1] * side(u.function_space.mesh, 0, 2)
    run = ExplicitDynamics(u, materials, velocity=(-0.05, 0, 0), loads=load, walls=[PlaneWall((0, 0, 0), (1, 0, 0))])
    ledger = run.advance_to(0.6)
    results[f"explicit {cells}"] = [
        size(u),
        size(run.velocity),
        run.steps,
        ledger.external_work,
        ledger.contact,
        ledger.viscous,
    ]

for is_block in (False, True):  # dolfinx's own solver; the second field of the block system is a projection of div u
    u = displacement(body := block("hexahedron", (4, 2, 2), (2, 1, 1)))
    crystal, clamp = Material(u, model), fix(u.function_space, 0, 0)
    load = 0.02 * ufl.TestFunction(u.function_space)[1] * side(body, 0, 2)
    solve(u, [crystal], [clamp], load)
    expected = [size(u), integral(ufl.div(u) * ufl.dx) * is_block]
    u.x.array[:] = 0
    swelling = fem.Function(fem.functionspace(body, ("Lagrange", 1)))
    residuals = [
        internal(u, crystal) - load,
        (swelling - ufl.div(u)) * ufl.TestFunction(swelling.function_space) * ufl.dx,
    ]
    options = {"ksp_type": "preonly", "pc_type": "lu", "pc_factor_mat_solver_type": "mumps", "snes_rtol": 1e-10}
    system = (residuals, [u, swelling]) if is_block else (residuals[0], u)
    problem = NonlinearProblem(*system, bcs=[clamp], petsc_options_prefix=f"own{is_block}", petsc_options=options)
    attach(problem, [crystal])
    problem.solve()
    results[f"attached {is_block}"] = [size(u), integral(swelling * ufl.dx)]
    np.testing.assert_allclose(results[f"attached {is_block}"], expected, rtol=1e-6)

u, materials = two_materials((3, 1, 1))
clamp = fix(u.function_space, 0, 0)
ledger = ImplicitDynamics(u, materials, velocity=(-0.05, 0, 0), bcs=[clamp], dt=0.1).advance_to(0.2)
results["implicit"] = [size(u), ledger.kinetic, ledger.stored]

results["errors"] = [
    outcome(lambda: Material(u, model, orientation=np.eye(3) * (1 + (comm.rank == comm.size - 1)))),
    outcome(lambda: solve(u, materials, [])),
    outcome(lambda: solve(u, materials, [fix_boundary(u, lambda x: -0.15 * x)[0]])),
    outcome(
        lambda: ExplicitDynamics(
            u, materials, velocity=(-90, 0, 0), bcs=[clamp], dt=0.05, allow_out_of_range=True
        ).advance_to(1)
    ),
]
assert comm.size == 1 or thread_count() == 1
assert "torch" not in sys.modules
if comm.rank == 0:
    print(json.dumps(results))
