"""The loops of multigrid's finest level: grouping nodes, the coarse matrix, and Gauss–Seidel."""

from typing import Any, NamedTuple

import numpy as np

from hmx_material.arrays import Array, Indices
from hmx_material.kernel.compiler import inline_in_order, kernel
from hmx_material.kernel.simd import LANES, as_lanes
from hmx_material.kernel.tensors import inverse_transpose, load, store, transpose


class Rows(NamedTuple):
    """Compressed rows of blocks."""

    starts: Indices
    columns: Indices
    blocks: Array


class Smoother(NamedTuple):
    """A matrix in compressed rows of blocks. Reading it is the whole cost, and a preconditioner needs few digits."""

    axes: tuple[int, ...]  # a tuple, so that the size of a block is known when compiling
    row_starts: np.ndarray  # unsigned, like the columns, which spares a test for negative indices
    columns: np.ndarray
    blocks: np.ndarray  # flat, in single precision
    inverse_diagonal: Array  # (nodes, 3, 3)


@kernel
def aggregate(row_starts: Indices, neighbours: Indices, groups: Indices) -> None:
    """Number the groups: each is a node with all its neighbours, joined by the nodes that are left over.

    Neighbours beyond the last row belong to other ranks, and are passed over.
    """
    nodes = len(groups)
    count = 0
    groups[:] = -1
    for node in range(nodes):
        around = neighbours[row_starts[node] : row_starts[node + 1]]
        is_free = True
        for other in around:
            is_free &= other >= nodes or groups[other] < 0
        if is_free:
            for other in around:
                if other < nodes:
                    groups[other] = count
            count += 1
    for node in range(nodes):  # written as −2 − group, so that no other node joins through it
        for other in neighbours[row_starts[node] : row_starts[node + 1]]:
            if groups[node] == -1 and other < nodes and groups[other] >= 0:
                groups[node] = -2 - groups[other]
    for node in range(nodes):
        groups[node] = max(groups[node], -2 - groups[node])


@kernel
def add_coarse_matrix(
    axes: tuple[int, ...], parts: tuple[int, ...], A: Rows, P: Rows, AP: Rows, C: Rows, row: Array
) -> None:
    """C += Pᵀ A P, one row of A P at a time. AP is only a pattern, and `row` is room for a block in each column.

    A block's row of coarse dofs is padded to (parts, LANES).
    """
    size = len(axes)
    interpolation = as_lanes(P.blocks)
    product = as_lanes(row)
    coarse = as_lanes(C.blocks)
    for node in range(len(A.starts) - 1):
        reached = AP.columns[AP.starts[node] : AP.starts[node + 1]]
        for column in reached:
            for i in range(size):
                for part in range(len(parts)):
                    product[column, i, part] = 0.0
        for a in range(A.starts[node], A.starts[node + 1]):
            for p in range(P.starts[A.columns[a]], P.starts[A.columns[a] + 1]):
                for i in range(size):
                    for part in range(len(parts)):
                        total = product[P.columns[p], i, part]
                        for k in range(size):
                            total += A.blocks[a, i, k] * interpolation[p, k, part]
                        product[P.columns[p], i, part] = total
        for p in range(P.starts[node], P.starts[node + 1]):
            c = C.starts[P.columns[p]]
            for column in reached:
                while C.columns[c] != column:  # both are sorted
                    c += 1
                for j in range(coarse.shape[1]):
                    for part in range(len(parts)):
                        total = coarse[c, j, part]
                        for i in range(size):
                            total += P.blocks[p, i, j // LANES, j % LANES] * product[column, i, part]
                        coarse[c, j, part] = total


@kernel
def invert(matrices: Array) -> None:
    """In place, (count, 3, 3). A singular one gives infinities, which the solver reports on every rank."""
    for matrix in matrices:
        store(transpose(inverse_transpose(load(matrix))), matrix)


@inline_in_order
def _dot(axes: tuple[int, ...], a: Any, a_start: Any, b: Any, b_start: int) -> float:
    total = a[a_start] * b[b_start]
    for k in range(1, len(axes)):
        total += a[a_start + k] * b[b_start + k]
    return total


@inline_in_order
def _residual(A: Smoother, b: Array, x: Array, node: int, back: bool) -> tuple[float, float, float]:
    """b − A x at one node. In a plane, the last component repeats the second."""
    size = len(A.axes)
    last = len(A.axes) - 1
    first = second = third = 0.0
    start = np.int64(A.row_starts[node])
    end = np.int64(A.row_starts[node + 1])
    for step in range(end - start):
        entry = end - 1 - step if back else start + step  # memory streams only if it is read in one direction
        block = size * size * np.uint32(entry)
        column = size * A.columns[entry]
        first += _dot(A.axes, A.blocks, block, x, column)
        second += _dot(A.axes, A.blocks, block + size, x, column)
        third += _dot(A.axes, A.blocks, block + size * last, x, column)
    return b[size * node] - first, b[size * node + 1] - second, b[size * node + last] - third


@kernel
def find_residual(A: Smoother, b: Array, x: Array, out: Array) -> None:
    """out = b − A x, at this rank's nodes."""
    size = len(A.axes)
    for node in range(len(A.inverse_diagonal)):
        out[size * node], out[size * node + 1], out[size * node + size - 1] = _residual(A, b, x, node, False)


@kernel
def smooth(A: Smoother, b: Array, x: Array) -> None:
    """A sweep through this rank's nodes, and one back."""
    size = len(A.axes)
    nodes = len(A.inverse_diagonal)
    for step in range(2 * nodes):
        node = min(step, 2 * nodes - 1 - step)
        residual = _residual(A, b, x, node, step >= nodes)
        for i in range(size):
            x[size * node + i] += _dot(A.axes, A.inverse_diagonal[node, i], 0, residual, 0)
