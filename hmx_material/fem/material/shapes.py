"""The reference gradients of an element, and the test that a mesh's cells are sound."""

from typing import Any

import basix
import numpy as np

from hmx_material.arrays import Array, Indices, Mask
from hmx_material.kernel.loops.shapes import mark_folded


def reference_gradients(element: Any, points: Array) -> Array:
    """Of a scalar basix element, (points, nodes, 3), with zeros along a plane cell's thickness."""
    table = np.moveaxis(element.tabulate(1, points)[1:, :, :, 0], 0, -1)
    return np.ascontiguousarray(np.pad(table, [(0, 0), (0, 0), (0, 3 - table.shape[-1])]))


def folded_cells(element: Any, x: Array, cells: Indices) -> Mask:
    """Which `cells` are flat, or inverted somewhere: at a corner too. `element` is that of their nodes in `x`."""
    dimension = element.points.shape[1]
    is_affine = element.dim == dimension + 1
    inside = basix.make_quadrature(element.cell_type, 1 if is_affine else 2 * element.degree)[0]
    at_nodes = reference_gradients(element, element.points)[: 0 if is_affine else None]
    folded = np.empty(len(cells), bool)
    nodes = np.ascontiguousarray(cells, dtype=np.int64)
    mark_folded(np.array(x, order="C"), nodes, reference_gradients(element, inside), at_nodes, dimension, folded)
    return folded
