"""Rigid motions: multigrid needs them, and a static problem must rule them out."""

import numpy as np
import scipy.sparse
from dolfinx import la
from petsc4py import PETSc
from scipy.sparse.csgraph import connected_components

from hmx_material.arrays import Array, Indices
from hmx_material.errors import InputError
from hmx_material.fem.displacement import Displacement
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


def _vectors(matrix: PETSc.Mat, u: Displacement, motions: Array) -> list[PETSc.Vec]:
    vectors = [matrix.createVecRight() for _ in range(motions.shape[-1])]
    for index, vector in enumerate(vectors):
        vector.array[u.node_dofs[: u.owned_nodes]] = motions[..., index]
    return vectors


def set_rigid_modes(matrix: PETSc.Mat, u: Displacement) -> None:
    """Tell multigrid which motions the matrix hardly resists."""
    motions = _motions((_positions(u) - np.mean(u.extent, axis=0)) / u.size)
    flat = motions.reshape(-1, motions.shape[-1])
    for _ in range(2):  # PETSc wants them orthonormal to round-off
        flat = flat @ np.linalg.inv(np.linalg.cholesky(total(u.comm, flat.T @ flat))).T
    vectors = _vectors(matrix, u, flat.reshape(motions.shape))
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
    members = scipy.sparse.csr_array((np.ones(len(body)), (body, np.arange(len(body)))), (count, len(body)))
    nodes = total(u.comm, members.sum(axis=1))

    def mean(values: Array) -> Array:
        """Over each body's nodes."""
        sums = total(u.comm, members @ values.reshape(len(values), int(np.prod(values.shape[1:]))))
        return (sums / nodes[:, None]).reshape(count, *values.shape[1:])

    centres = mean(x)
    x = x - centres[body]
    motions = _motions(x / np.sqrt(mean((x * x).sum(axis=1)))[body, None])
    forces = np.stack([(matrix @ vector).array[dofs] for vector in _vectors(matrix, u, motions)], axis=-1)
    stiffness, scale = mean(motions.mT @ forces), mean(np.abs(matrix.getDiagonal().array[dofs])).max(axis=1)
    values, vectors = np.linalg.eigh(stiffness + stiffness.mT)
    for centre, free, modes in zip(centres, np.abs(values) < 1e-14 * scale[:, None], vectors, strict=True):
        if free.any():
            kinds = sorted(np.argsort(-(modes[:, free] ** 2).sum(axis=1))[: free.sum()])
            which = (
                "the body" if count == 1 else f"one of the mesh's {count} bodies, around {centre.round(6).tolist()},"
            )
            raise InputError(
                f"{which} is unconstrained: it is free to {', '.join(_NAMES[_kinds(u.dimension)[k]] for k in kinds)}. "
                "A static problem needs boundary conditions that stop every rigid motion"
            )
