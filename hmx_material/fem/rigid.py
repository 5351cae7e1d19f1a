"""Rigid motions: multigrid needs them, and a static problem must rule them out."""

import numpy as np
from petsc4py import PETSc

from hmx_material.arrays import Array
from hmx_material.errors import InputError
from hmx_material.fem.displacement import Displacement
from hmx_material.fem.parallel import largest, total

_NAMES = [f"{motion} {axis}" for motion in ("move along", "turn about") for axis in "xyz"]


def _kinds(dimension: int) -> list[int]:
    return list(range(6)) if dimension == 3 else [0, 1, 5]


def _rigid_modes(u: Displacement, size: int) -> Array:
    """Orthonormal translations and rotations of the deformed body, (modes, this rank's `size` dofs)."""
    dofs, x = u.node_dofs[: u.owned_nodes], np.zeros((u.owned_nodes, 3))
    x[:, : u.dimension] = (u.coordinates + u.values[dofs] - np.mean(u.extent, axis=0)) / u.size
    modes = np.zeros((len(_kinds(u.dimension)), size))
    for mode, kind in zip(modes, _kinds(u.dimension), strict=True):
        axis = np.eye(3)[kind % 3]
        mode[dofs] = (axis if kind < 3 else np.cross(axis, x))[..., : u.dimension]
    for _ in range(2):
        modes = np.linalg.inv(np.linalg.cholesky(total(u.comm, modes @ modes.T))) @ modes
    return modes


def set_rigid_modes(matrix: PETSc.Mat, u: Displacement) -> None:
    """Tell multigrid which motions the matrix hardly resists."""
    modes = _rigid_modes(u, matrix.local_size[0])
    vectors = [matrix.createVecRight() for _ in modes]
    for vector, mode in zip(vectors, modes, strict=True):
        vector.array[:] = mode
    matrix.setNearNullSpace(PETSc.NullSpace().create(vectors=vectors, comm=matrix.comm))


def check_held(matrix: PETSc.Mat, u: Displacement) -> None:
    """Raise if the matrix, boundary conditions included, offers no resistance to some rigid motion."""
    modes, (mode, force) = _rigid_modes(u, matrix.local_size[0]), matrix.createVecs()
    forces = np.empty_like(modes)
    for index, values in enumerate(modes):
        mode.array[:] = values
        matrix.mult(mode, force)
        forces[index] = force.array_r
    scale = largest(u.comm, np.abs(matrix.getDiagonal().array[u.node_dofs[: u.owned_nodes]]).max(initial=0))
    values, vectors = np.linalg.eigh(total(u.comm, modes @ forces.T + forces @ modes.T))
    if (free := np.abs(values) < 1e-14 * scale).any():
        shares = (vectors[:, free] ** 2).sum(axis=1)
        motions = [_NAMES[_kinds(u.dimension)[index]] for index in sorted(np.argsort(-shares)[: free.sum()])]
        raise InputError(
            f"the body is unconstrained: it is free to {', '.join(motions)}. "
            "A static problem needs boundary conditions that stop every rigid motion"
        )
