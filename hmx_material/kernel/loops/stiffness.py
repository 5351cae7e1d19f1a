"""A material's stiffness matrix, added straight into compressed rows of blocks."""

from hmx_material.arrays import Array, Indices
from hmx_material.kernel.compiler import inline, kernel
from hmx_material.kernel.laws.dispatch import Law, respond
from hmx_material.kernel.loops.cells import Cells, deformation, gather, locate, rotation_of
from hmx_material.kernel.simd import LANES, Tile, as_floats, empty
from hmx_material.kernel.tensors import apply, load, product, store, transpose


@inline
def _scatter(slots: Indices, block: Tile, blocks: Array) -> None:
    for lane in range(LANES):
        target = blocks[slots[lane]]
        for i in range(3):
            for k in range(3):
                if max(i, k) < len(target):
                    target[i, k] += as_floats(block)[i, k, lane]


@kernel
def add_stiffness(law: Law, cells: Cells, u: Array, slots: Indices, is_symmetric: bool, blocks: Array) -> None:
    """blocks += ∫ ∇v : A : ∇w. If A `is_symmetric`, half of the blocks are worked out and the others mirrored."""
    nodes = cells.dofs.shape[1]
    points = len(cells.weights)
    U = empty(nodes, 3)
    mapping = empty(4, 3)
    volume = empty(points)
    tangent = empty(9, 9)
    A = empty(points, 9, 9)
    G = empty(nodes, points, 3)
    GA = empty(points, 3, 9)
    total = empty(3, 3)
    block = empty(3, 3)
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
            for b in range(a + 1 if is_symmetric else nodes):
                for i in range(3):
                    total[i, 0] = total[i, 1] = total[i, 2] = 0.0
                for q in range(points):
                    for L in range(3):
                        for i in range(3):
                            for k in range(3):
                                total[i, k] += GA[q, i, 3 * k + L] * G[b, q, L]
                in_mesh_frame = product(product(R, load(total)), transpose(R))
                store(in_mesh_frame, block)
                _scatter(slots[tile, a, b], block, blocks)
                if is_symmetric and b < a:
                    store(transpose(in_mesh_frame), block)
                    _scatter(slots[tile, b, a], block, blocks)
