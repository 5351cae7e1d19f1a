"""A mesh as read from a file, on one rank, and the checks that it must pass."""

from dataclasses import dataclass, field, replace

import basix
import numpy as np

from hmx_material.arrays import Array, Indices, Mask
from hmx_material.errors import InputError


def row_keys(rows: Indices) -> np.ndarray:
    """One comparable value for each row of node numbers, whatever their order."""
    rows = np.ascontiguousarray(np.sort(rows, axis=1), dtype=np.int64)
    return rows.view(f"V{8 * rows.shape[1]}").ravel()


def renumber(labels: Indices, references: Indices, what: str = "node") -> Indices:
    """The position in `labels` of each reference."""
    order = np.argsort(labels)
    if (np.diff(labels[order]) == 0).any():
        raise InputError(f"two {what}s have the same number")
    found = np.searchsorted(labels, references, sorter=order)
    known = found < len(labels)
    known[known] = labels[order[found[known]]] == references[known]
    if not known.all():
        raise InputError(f"{what} {references[~known][0]} is used but never defined")
    return order[found]


def only_type(names: set[str]) -> str:
    if len(names) > 1:
        raise InputError(f"it mixes cell types ({', '.join(sorted(names))}); mesh it with one")
    if not names:
        raise InputError("it holds no triangles, quadrilaterals, tetrahedra or hexahedra")
    return names.pop()


@dataclass(frozen=True)
class RawMesh:
    """Nodes are numbered by their row in `points`, and cells by their row in `cells`."""

    points: Array
    cells: Indices  # each cell's nodes, in dolfinx's order
    shape: str  # a basix cell type
    degree: int
    cell_sets: dict[str, Indices] = field(default_factory=dict)
    boundaries: dict[str, Indices] = field(default_factory=dict)  # the vertices of each facet, edge or point
    node_sets: dict[str, Indices] = field(default_factory=dict)
    orientations: Array | None = None  # one for each cell

    @property
    def cell_type(self) -> basix.CellType:
        return basix.CellType[self.shape]

    @property
    def dimension(self) -> int:
        return len(basix.topology(self.cell_type)) - 1

    def _folded_over_a_neighbour(self) -> Mask:
        """Two cells that share a facet must lie on opposite sides of it."""
        d, topology = self.dimension, basix.topology(self.cell_type)
        facets = np.sort(self.cells[:, topology[d - 1]], axis=-1)
        corners = self.points[facets[..., :d], :d]
        centres = self.points[self.cells[:, : len(topology[0])], :d].mean(axis=1)
        sides = np.sign(np.linalg.det(corners - centres[:, None, None]))
        shared = np.unique(row_keys(facets.reshape(-1, facets.shape[-1])), return_inverse=True)[1]
        clashes = (np.abs(np.bincount(shared, sides.ravel())) > 1)[shared].reshape(sides.shape).sum(axis=1)
        return (clashes > 0) & (clashes == clashes.max())

    def checked(self) -> "RawMesh":
        """With one coordinate for each dimension, if every cell is sound."""
        d, used = self.dimension, self.points[np.unique(self.cells)]
        if not np.isfinite(used).all():
            raise InputError("a node's position is not finite")
        if d == 2 and np.ptp(used[:, 2:], axis=0).max(initial=0) > 1e-9 * np.ptp(used, axis=0).max():
            raise InputError("it holds only surface cells, and not in a plane z = constant. Was the volume meshed?")
        element = basix.create_element(
            basix.ElementFamily.P, self.cell_type, self.degree, basix.LagrangeVariant.equispaced
        )
        gradients = element.tabulate(1, basix.make_quadrature(self.cell_type, 2 * self.degree)[0])[1:, :, :, 0]
        x = self.points[self.cells, :d].mT
        signs = np.array([np.sign(np.linalg.det(x @ gradient.T)) for gradient in gradients.swapaxes(0, 1)])
        # The order of a cell's nodes is free, so the sign of its volume says nothing unless it changes inside.
        wrong = (signs != signs[0]).any(axis=0) | (signs[0] == 0) | self._folded_over_a_neighbour()
        if len(bad := np.flatnonzero(wrong)):
            centre = ", ".join(f"{value:.4g}" for value in x[bad[0]].mean(axis=1))
            raise InputError(f"{len(bad)} cell(s) are inverted or flat, the first at ({centre})")
        return replace(self, points=np.ascontiguousarray(self.points[:, :d]))
