"""Rigid motions: multigrid needs them, and a static problem must rule them out."""

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse
from dolfinx import la
from petsc4py import PETSc
from scipy.sparse.csgraph import connected_components

from hmx_material.arrays import Array, Indices
from hmx_material.errors import InputError
from hmx_material.fem.material.displacement import Displacement
from hmx_material.fem.parallel import total

_NAMES = [f"{motion} {axis}" for motion in ("move along", "turn about") for axis in "xyz"]


def _kinds(dimension: int) -> list[int]:
    return list(range(6)) if dimension == 3 else [0, 1, 5]


def _motions(x: Array) -> Array:
    """The translations and rotations of the points x, (points, dimension, motions)."""
    d, x = x.shape[1], np.pad(x, [(0, 0), (0, 3 - x.shape[1])])
    motions = [axis + 0 * x for axis in np.eye(3)] + [np.cross(axis, x) for axis in np.eye(3)]
    return np.stack([motions[kind][:, :d] for kind in _kinds(d)], axis=-1)


def _positions(u: Displacement) -> Array:
    return u.coordinates + u.values[u.node_dofs[: u.owned_nodes]]


def _centred_motions(x: Array, parts: Indices, mean: Callable[[Array], Array]) -> Array:
    """Those of each part about its own centre, on the scale of its own size."""
    x = x - mean(x)[parts]
    radii = np.sqrt(mean((x * x).sum(axis=1)))
    return _motions(x / np.where(radii > 0, radii, 1)[parts, None])


def _sum_over(parts: Indices, count: int, values: Array) -> Array:
    members = scipy.sparse.csr_array((np.ones(len(parts)), (parts, np.arange(len(parts)))), (count, len(parts)))
    return (members @ values.reshape(len(parts), math.prod(values.shape[1:]))).reshape(count, *values.shape[1:])


def rigid_modes(u: Displacement) -> Array:
    """Of the whole mesh as it is deformed, (dofs that this rank owns, motions)."""
    motions = _motions((_positions(u) - np.mean(u.extent, axis=0)) / u.size)
    return motions.reshape(-1, motions.shape[-1])


def rigid_modes_of_parts(u: Displacement, parts: Indices, count: int) -> Array:
    """(nodes, dimension, motions), orthonormal on each part of this rank. Turns that move no node are left zero."""
    nodes = np.bincount(parts, minlength=count)
    motions = _centred_motions(_positions(u), parts, lambda values: (_sum_over(parts, count, values).T / nodes).T)
    values, vectors = np.linalg.eigh(_sum_over(parts, count, motions.mT @ motions))
    return motions @ (vectors / np.sqrt(np.where(values > 1e-8, values, np.inf))[:, None])[parts]


def set_soft_modes(matrix: PETSc.Mat, modes: Array) -> None:
    """Tell multigrid which motions the matrix hardly resists."""
    for _ in range(2):  # PETSc wants them orthonormal to round-off
        modes = modes @ np.linalg.inv(np.linalg.cholesky(total(matrix.comm.tompi4py(), modes.T @ modes))).T
    vectors = [matrix.createVecRight() for _ in modes.T]
    for vector, mode in zip(vectors, modes.T, strict=True):
        vector.array[:] = mode
    matrix.setNearNullSpace(PETSc.NullSpace().create(vectors=vectors, comm=matrix.comm))


def _components(count: int, a: Indices, b: Indices) -> tuple[int, Indices]:
    return connected_components(scipy.sparse.coo_array((np.ones(len(a), bool), (a, b)), (count, count)), directed=False)


def _bodies(u: Displacement) -> tuple[int, Indices]:
    """The number of separate bodies, and the body of each node that this rank owns."""
    cells = u.space.dofmap.list
    count, pieces = _components(len(u.node_dofs), cells[:, :1].repeat(cells.shape[1]), cells.ravel())
    counts = u.comm.allgather(count)
    pieces = pieces + sum(counts[: u.comm.rank])
    at_owner = la.vector(u.space.dofmap.index_map)
    at_owner.array[:] = pieces
    at_owner.scatter_forward()
    links = np.unique(np.column_stack([pieces, at_owner.array.astype(int)])[u.owned_nodes :], axis=0)
    count, bodies = _components(sum(counts), *np.concatenate(u.comm.allgather(links)).T)
    return count, bodies[pieces[: u.owned_nodes]]


def check_held(matrix: PETSc.Mat, u: Displacement) -> None:
    """Raise if the matrix, boundary conditions included, offers no resistance to a rigid motion of some body."""
    (count, body), x, dofs = _bodies(u), _positions(u), u.node_dofs[: u.owned_nodes]
    nodes, vector = total(u.comm, np.bincount(body, minlength=count)), matrix.createVecRight()

    def mean(values: Array) -> Array:
        return (total(u.comm, _sum_over(body, count, values)).T / nodes).T

    def force(motion: Array) -> Array:
        vector.array[dofs] = motion
        return (matrix @ vector).array[dofs]

    motions = _centred_motions(x, body, mean)
    forces = np.stack([force(motion) for motion in np.moveaxis(motions, -1, 0)], axis=-1)
    stiffness, scale = mean(motions.mT @ forces), mean(np.abs(matrix.getDiagonal().array[dofs])).max(axis=1)
    if not np.isfinite(stiffness).all():
        raise InputError("the residual's derivative is not finite at the starting state, as that of sqrt(x) at zero")
    values, vectors = np.linalg.eigh(stiffness + stiffness.mT)
    for centre, free, modes in zip(mean(x), np.abs(values) < 1e-14 * scale[:, None], vectors, strict=True):
        if free.any():
            kinds = sorted(np.argsort(-(modes[:, free] ** 2).sum(axis=1))[: free.sum()])
            which = (
                "the body" if count == 1 else f"one of the mesh's {count} bodies, around {centre.round(6).tolist()},"
            )
            raise InputError(
                f"{which} is unconstrained: it is free to {', '.join(_NAMES[_kinds(u.dimension)[k]] for k in kinds)}. "
                "A static problem needs boundary conditions that stop every rigid motion"
            )
