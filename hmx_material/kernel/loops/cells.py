"""Finite elements in tiles, one cell to a lane: gathering their nodes, and mapping their points.

All work is done in each cell's crystal frame, so that the law sees Rᵀ F R. A plane cell is a slab of unit thickness.
"""

import math
from typing import NamedTuple

from hmx_material.arrays import Array, Indices
from hmx_material.kernel.compiler import inline, kernel
from hmx_material.kernel.loops.points import write_square
from hmx_material.kernel.simd import LANES, Lanes, Tile, as_floats, as_lanes, empty
from hmx_material.kernel.tensors import (
    Tensor,
    apply,
    determinant,
    inner,
    inverse_transpose,
    load,
    product,
    shift,
    store,
    transpose,
)

STACK_LANES = 2**16  # the most that a loop may keep on the stack for one tile: up to 4 MiB


class Cells(NamedTuple):
    """The last tile is filled up with copies of the last cell, which `live` gives no weight."""

    dofs: Indices  # (tiles, nodes, dimension, LANES)
    live: Array  # (tiles, LANES)
    rotation: Array  # (tiles or 1, 3, 3, LANES)
    coordinates: Array  # (tiles, geometry nodes, 3, LANES), in the crystal frame
    geometry: Array  # (points, or 1 if every cell is affine; geometry nodes; 3): reference gradients
    gradients: Array  # (points, nodes, 3): the same for the displacement's basis
    weights: Array  # (points,)


@inline
def rotation_of(cells: Cells, tile: int) -> Tensor:
    """R, from the crystal frame to the mesh frame."""
    return load(as_lanes(cells.rotation)[min(tile, len(cells.rotation) - 1)])


@inline
def gather(cells: Cells, tile: int, u: Array, U: Tile) -> None:
    """Set U, (nodes, 3), to a tile's nodal displacements in the crystal frame."""
    dofs = cells.dofs[tile]
    dimension = cells.dofs.shape[2]
    for a in range(len(U)):
        U[a, 2] = 0.0
        for i in range(dimension):
            for lane in range(LANES):
                as_floats(U)[a, i, lane] = u[dofs[a, i, lane]]
    inverse = transpose(rotation_of(cells, tile))
    for a in range(len(U)):
        U[a, 0], U[a, 1], U[a, 2] = apply(inverse, (U[a, 0], U[a, 1], U[a, 2]))


@inline
def reference_gradient(nodal: Tile, gradients: Array) -> Tensor:
    """Σ over the nodes of nodal ⊗ gradients: a field's derivative by the reference cell's coordinates ξ."""
    total = empty(3, 3)
    for i in range(3):
        for j in range(3):
            total[i, j] = 0.0
    for a in range(len(gradients)):
        for i in range(3):
            for j in range(3):
                total[i, j] += nodal[a, i] * gradients[a, j]
    return load(total)


@inline
def locate(cells: Cells, tile: int, q: int, mapping: Tile) -> Lanes:
    """Return point q's volume. `mapping` holds (∂X/∂ξ)⁻ᵀ and then det ∂X/∂ξ, and affine cells keep them from q = 0."""
    if q < len(cells.geometry):
        jacobian = reference_gradient(as_lanes(cells.coordinates)[tile], cells.geometry[q])
        store(inverse_transpose(jacobian), mapping)
        mapping[3, 0] = determinant(jacobian)
    return math.fabs(mapping[3, 0]) * cells.weights[q] * as_lanes(cells.live)[tile]


@inline
def deformation(cells: Cells, q: int, U: Tile, mapping: Tile) -> Tensor:
    """F = I + ∂U/∂ξ ∂ξ/∂X at point q, once `locate` has set the `mapping`."""
    return shift(product(reference_gradient(U, cells.gradients[q]), transpose(load(mapping))), 1.0)


@kernel
def measure(cells: Cells, volume: Array, steepness: Array) -> None:
    """Each point's volume and |∂ξ/∂X|², as (tiles, points, LANES)."""
    mapping = empty(4, 3)
    for tile in range(len(cells.dofs)):
        for q in range(len(cells.weights)):
            as_lanes(volume)[tile, q] = locate(cells, tile, q, mapping)
            as_lanes(steepness)[tile, q] = inner(load(mapping), load(mapping))


@kernel
def deformation_gradients(cells: Cells, u: Array, F: Array) -> None:
    """F in the crystal frame, as (tiles, points, LANES, 3, 3)."""
    U = empty(cells.dofs.shape[1], 3)
    mapping = empty(4, 3)
    tensor = empty(3, 3)
    for tile in range(len(cells.dofs)):
        gather(cells, tile, u, U)
        for q in range(len(cells.weights)):
            locate(cells, tile, q, mapping)
            store(deformation(cells, q, U, mapping), tensor)
            for lane in range(LANES):
                write_square(tensor, 3, lane, F[tile, q, lane])
