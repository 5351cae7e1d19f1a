"""A material's stiffness matrix, added straight into compressed rows."""

from typing import NamedTuple

from hmx_material.arrays import Array, Indices
from hmx_material.kernel.cells import Cells, deformation, gather, locate, rotation_of
from hmx_material.kernel.compiler import inline, kernel
from hmx_material.kernel.laws import Law, respond
from hmx_material.kernel.simd import LANES, Tile, as_floats, empty
from hmx_material.kernel.tensors import apply, load, product, store, transpose


class Slots(NamedTuple):
    """Entry (i, k) of the block that joins nodes a and b of a cell is at start[a, b] + i · stride[a] + k."""

    start: Indices  # (tiles, nodes, nodes, LANES)
    stride: Indices  # (tiles, nodes, LANES)


@kernel
def find_slots(nodes: Indices, row_starts: Indices, neighbours: Indices, dimension: int, slots: Slots) -> None:
    """From each cell's nodes (tiles, nodes, LANES) and the sorted graph of nodes that share a cell."""
    for tile in range(len(nodes)):
        for lane in range(LANES):
            for a in range(nodes.shape[1]):
                first, last = row_starts[nodes[tile, a, lane]], row_starts[nodes[tile, a, lane] + 1]
                slots.stride[tile, a, lane] = dimension * (last - first)
                for b in range(nodes.shape[1]):
                    before = 0
                    for neighbour in neighbours[first:last]:
                        before += neighbour < nodes[tile, b, lane]
                    slots.start[tile, a, b, lane] = dimension * (dimension * first + before)


@inline
def _scatter(slots: Slots, tile: int, a: int, b: int, dimension: int, block: Tile, values: Array) -> None:
    entries = as_floats(block)
    for lane in range(LANES):
        for i in range(dimension):
            row = values[slots.start[tile, a, b, lane] + i * slots.stride[tile, a, lane] :]
            row[0] += entries[i, 0, lane]
            row[1] += entries[i, 1, lane]
            if dimension == 3:
                row[2] += entries[i, 2, lane]


@kernel
def add_stiffness(law: Law, cells: Cells, u: Array, slots: Slots, values: Array) -> None:
    """values += ∫ ∇v : A : ∇w."""
    _, nodes, dimension, _ = cells.dofs.shape
    points = len(cells.weights)
    U, mapping, volume, tangent = empty(nodes, 3), empty(4, 3), empty(points), empty(9, 9)
    A, G, GA = empty(points, 9, 9), empty(nodes, points, 3), empty(points, 3, 9)
    total, block = empty(3, 3), empty(3, 3)
    for tile in range(len(cells.dofs)):
        gather(cells, tile, u, U)
        for q in range(points):
            volume[q] = locate(cells, tile, q, mapping)
            respond(law, tile * points + q, deformation(cells, q, U, mapping), None, tangent)
            for row in range(9):
                for column in range(9):
                    A[q, row, column] = volume[q] * tangent[row, column]
            for a in range(nodes):
                reference = cells.gradients[q, a, 0], cells.gradients[q, a, 1], cells.gradients[q, a, 2]
                G[a, q, 0], G[a, q, 1], G[a, q, 2] = apply(load(mapping), reference)
        R = rotation_of(cells, tile)
        for a in range(nodes):
            for q in range(points):
                x, y, z = G[a, q, 0], G[a, q, 1], G[a, q, 2]
                for i in range(3):
                    for kL in range(9):
                        GA[q, i, kL] = x * A[q, 3 * i, kL] + y * A[q, 3 * i + 1, kL] + z * A[q, 3 * i + 2, kL]
            for b in range(a + 1):
                for i in range(3):
                    total[i, 0] = total[i, 1] = total[i, 2] = 0.0
                for q in range(points):
                    for L in range(3):
                        for i in range(3):
                            for k in range(3):
                                total[i, k] += GA[q, i, 3 * k + L] * G[b, q, L]
                in_mesh_frame = product(product(R, load(total)), transpose(R))
                store(in_mesh_frame, block)
                _scatter(slots, tile, a, b, dimension, block, values)
                if b < a:
                    store(transpose(in_mesh_frame), block)
                    _scatter(slots, tile, b, a, dimension, block, values)
