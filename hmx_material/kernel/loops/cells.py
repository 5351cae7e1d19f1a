"""Finite elements in tiles, one cell to a lane: gathering, mapping, and the internal force.

All work is done in each cell's crystal frame, so that the law sees Rᵀ F R. A plane cell is a slab of unit thickness.
"""

import math
from typing import Any, NamedTuple

from hmx_material.arrays import Array, Indices
from hmx_material.kernel.compiler import inline, kernel
from hmx_material.kernel.laws.dispatch import Law, respond
from hmx_material.kernel.loops.points import write_square
from hmx_material.kernel.simd import LANES, Lanes, Tile, as_floats, as_lanes, empty, larger, positive, smaller
from hmx_material.kernel.tensors import (
    Tensor,
    add,
    apply,
    cofactor,
    determinant,
    inner,
    inverse_transpose,
    load,
    product,
    scale,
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


class Viscosity(NamedTuple):
    """A bulk viscous tension (linear + quadratic · max(−r, 0)) r, where r = length · (dJ/dt) / J."""

    linear: float
    quadratic: float
    dt: float
    length: Array  # (tiles, LANES)
    J: Array  # (tiles, points, LANES), at the last call
    tension: Array  # likewise


class Watch(NamedTuple):
    """What a time step must keep an eye on. The loop for static problems finds only `inverted`."""

    inverted: int  # the first such cell, or −1
    compression: float  # the largest −J
    expansion: float  # the largest J
    shape: float  # the largest I₁³ / J²
    rate: float  # the largest −r
    dissipation: float


@inline
def rotation_of(cells: Cells, tile: int) -> Tensor:
    return load(as_lanes(cells.rotation)[min(tile, len(cells.rotation) - 1)])


@inline
def gather(cells: Cells, tile: int, u: Array, U: Tile) -> None:
    dofs, dimension = cells.dofs[tile], cells.dofs.shape[2]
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
    return shift(product(reference_gradient(U, cells.gradients[q]), transpose(load(mapping))), 1.0)


@kernel
def measure(cells: Cells, volume: Array, jacobian: Array, steepness: Array) -> None:
    """Each point's volume, det ∂X/∂ξ and |∂ξ/∂X|², as (tiles, points, LANES)."""
    mapping = empty(4, 3)
    for tile in range(len(cells.dofs)):
        for q in range(len(cells.weights)):
            as_lanes(volume)[tile, q] = locate(cells, tile, q, mapping)
            as_lanes(jacobian)[tile, q] = mapping[3, 0]
            as_lanes(steepness)[tile, q] = inner(load(mapping), load(mapping))


@kernel
def deformation_gradients(cells: Cells, u: Array, F: Array) -> None:
    """F in the crystal frame, as (tiles, points, LANES, 3, 3)."""
    U, mapping, tensor = empty(cells.dofs.shape[1], 3), empty(4, 3), empty(3, 3)
    for tile in range(len(cells.dofs)):
        gather(cells, tile, u, U)
        for q in range(len(cells.weights)):
            locate(cells, tile, q, mapping)
            store(deformation(cells, q, U, mapping), tensor)
            for lane in range(LANES):
                write_square(tensor, 3, lane, F[tile, q, lane])


@inline
def _viscous_stress(viscosity: Viscosity, tile: int, q: int, F: Tensor, volume: Lanes, watch: Tile) -> Tensor:
    J, I1 = determinant(F), inner(F, F)
    old_J, old_tension = as_lanes(viscosity.J)[tile], as_lanes(viscosity.tension)[tile]
    change, inverse = J - old_J[q], 1.0 / J
    rate = as_lanes(viscosity.length)[tile] * change * inverse * (1.0 / viscosity.dt)
    tension = (viscosity.linear + viscosity.quadratic * larger(-rate, 0.0)) * rate
    watch[0], watch[1] = smaller(J, watch[0]), larger(J, watch[1])
    watch[2], watch[3] = larger(I1 * I1 * I1 * inverse * inverse, watch[2]), smaller(rate, watch[3])
    watch[4] += volume * change * (tension + old_tension[q]) * 0.5
    old_J[q], old_tension[q] = J, tension
    return scale(tension, cofactor(F))


@kernel
def add_internal_force(law: Law, cells: Cells, u: Array, viscosity: Viscosity | None, force: Array) -> tuple[Any, ...]:
    """force += ∫ P : ∇v, from gather to scatter.

    It returns a `Watch` as a plain tuple: numba crashes if an interrupt arrives while it builds a named one.
    """
    _, nodes, dimension, _ = cells.dofs.shape
    points, inverted = len(cells.weights), -1
    U, f, mapping, watch, valid = empty(nodes, 3), empty(nodes, 3), empty(4, 3), empty(5), empty(1)
    watch[0], watch[1], watch[2], watch[3], watch[4] = 1.0, 1.0, 27.0, 0.0, 0.0
    for tile in range(len(cells.dofs)):
        gather(cells, tile, u, U)
        valid[0] = 1.0
        for a in range(nodes):
            f[a, 0] = f[a, 1] = f[a, 2] = 0.0
        for q in range(points):
            volume = locate(cells, tile, q, mapping)
            F = deformation(cells, q, U, mapping)
            valid[0] *= positive(determinant(F))
            P = respond(law, tile * points + q, F, None, None)
            if viscosity is not None:
                P = add(P, 1.0, _viscous_stress(viscosity, tile, q, F, volume, watch))
            T, gradients = product(scale(volume, P), load(mapping)), cells.gradients[q]
            for a in range(nodes):
                x, y, z = apply(T, (gradients[a, 0], gradients[a, 1], gradients[a, 2]))
                f[a, 0], f[a, 1], f[a, 2] = f[a, 0] + x, f[a, 1] + y, f[a, 2] + z
        R, dofs = rotation_of(cells, tile), cells.dofs[tile]
        for a in range(nodes):
            f[a, 0], f[a, 1], f[a, 2] = apply(R, (f[a, 0], f[a, 1], f[a, 2]))
        for a in range(nodes):
            for i in range(dimension):
                for lane in range(LANES):
                    force[dofs[a, i, lane]] += as_floats(f)[a, i, lane]
        for lane in range(LANES):
            if inverted < 0 and as_floats(valid)[0, lane] == 0:
                inverted = tile * LANES + lane
    low, high, shape, rate, dissipation = 1.0, 1.0, 27.0, 0.0, 0.0
    for lane in range(LANES):
        seen = as_floats(watch)[:, lane]
        low, high, shape, rate = min(low, seen[0]), max(high, seen[1]), max(shape, seen[2]), min(rate, seen[3])
        dissipation += seen[4]
    return inverted, -low, high, shape, -rate, dissipation
