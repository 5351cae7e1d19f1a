"""Whether cells are sound at rest."""

from hmx_material.arrays import Array, Indices, Mask
from hmx_material.kernel.compiler import inline, kernel
from hmx_material.kernel.tensors import Tensor, determinant

_FLAT = 1e-12  # of the cell's size to the power of the dimension
_ROUNDED = 1e-3  # of det ∂X/∂ξ inside: how far below zero it may be at a node, as in a rounded quarter-point cell


@inline
def _row(x: Array, nodes: Indices, i: int, gradients: Array) -> tuple[float, float, float]:
    along = across = up = 0.0
    for a in range(len(nodes)):
        offset = x[nodes[a], i] - x[nodes[0], i]
        along += offset * gradients[a, 0]
        across += offset * gradients[a, 1]
        up += offset * gradients[a, 2]
    return along, across, up


@inline
def _jacobian(x: Array, nodes: Indices, gradients: Array, dimension: int) -> Tensor:
    third = _row(x, nodes, 2, gradients) if dimension == 3 else (0.0, 0.0, 1.0)
    return _row(x, nodes, 0, gradients), _row(x, nodes, 1, gradients), third


@kernel
def mark_folded(x: Array, cells: Indices, inside: Array, at_nodes: Array, dimension: int, out: Mask) -> None:
    """Mark the cells whose det ∂X/∂ξ vanishes or changes sign. The order of their nodes, and so that sign, is free.

    `inside` and `at_nodes` are the reference gradients (points, nodes, 3) at points within a cell and on its outside.
    """
    for cell in range(len(cells)):
        nodes = cells[cell]
        size = 0.0
        for a in range(len(nodes)):
            for i in range(dimension):
                size = max(size, abs(x[nodes[a], i] - x[nodes[0], i]))
        first = determinant(_jacobian(x, nodes, inside[0], dimension))
        sign = 1.0 if first > 0 else -1.0
        is_sound = True
        for gradients in inside:
            is_sound &= sign * determinant(_jacobian(x, nodes, gradients, dimension)) > _FLAT * size**dimension
        for gradients in at_nodes:
            is_sound &= sign * determinant(_jacobian(x, nodes, gradients, dimension)) > -_ROUNDED * abs(first)
        out[cell] = not is_sound
