"""Finding and copying the blocks of a matrix in compressed rows."""

from hmx_material.arrays import Array, Indices
from hmx_material.kernel.compiler import kernel
from hmx_material.kernel.simd import LANES


@kernel
def find_slots(nodes: Indices, row_starts: Indices, columns: Indices, slots: Indices) -> None:
    """For each cell's nodes (tiles, nodes, LANES), the block that joins each pair: (tiles, nodes, nodes, LANES)."""
    for tile in range(len(nodes)):
        for lane in range(LANES):
            for a in range(nodes.shape[1]):
                first = row_starts[nodes[tile, a, lane]]
                row = columns[first : row_starts[nodes[tile, a, lane] + 1]]
                for b in range(nodes.shape[1]):
                    before = 0
                    for entry in range(len(row)):
                        before += row[entry] < nodes[tile, b, lane]
                    slots[tile, a, b, lane] = first + before


@kernel
def copy_blocks(row_starts: Indices, order: Indices, blocks: Array, scalars: Array, back: bool) -> None:
    """Lay rows of blocks out as scalar rows, or copy those `back`. `order` lists each row's blocks."""
    size = blocks.shape[1]
    for row in range(len(row_starts) - 1):
        chosen = order[row_starts[row] : row_starts[row + 1]]
        target = scalars[size * size * row_starts[row] :]
        for entry in range(len(chosen)):
            block = blocks[chosen[entry]]
            for i in range(size):
                part = target[(i * len(chosen) + entry) * size :]
                for k in range(3):  # a fixed count, so that it unrolls
                    if k < size and back:
                        block[i, k] = part[k]
                    elif k < size:
                        part[k] = block[i, k]
