"""The stiffness of the materials, from the compiled loop into a PETSc matrix."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse
from petsc4py import PETSc

from hmx_material.errors import InputError
from hmx_material.fem.elements import Elements, tiled
from hmx_material.kernel.stiffness import Slots, add_stiffness, find_slots


class Stiffness:
    """Cells are summed into compressed rows of this rank's nodes, so that PETSc inserts each entry only once."""

    def __init__(self, parts: Sequence[Elements]) -> None:
        self.parts, u = parts, parts[0].u
        d, cells = u.dimension, np.concatenate([part.nodes for part in parts])
        starts = np.arange(len(cells) + 1) * cells.shape[1]
        incidence = scipy.sparse.csr_array(
            (np.ones(cells.size, dtype=bool), cells.ravel(), starts), shape=(len(cells), len(u.node_dofs))
        )
        graph = incidence.T.tocsr() @ incidence
        graph.sort_indices()
        if graph.nnz * d * d >= 2**31:
            raise InputError("a rank holds more than 2³¹ matrix entries (some 10⁷ unknowns); use more ranks")
        row_starts, neighbours = graph.indptr.astype(np.int32), graph.indices.astype(np.int32)
        self.slots = []
        for part in parts:
            nodes = tiled(part.nodes)
            tiles, count, lanes = nodes.shape
            self.slots.append(Slots(np.empty((tiles, count, count, lanes), np.int32), np.empty_like(nodes)))
            find_slots(nodes, row_starts, neighbours, d, self.slots[-1])

        node_rows = scipy.sparse.csr_array(
            (np.empty(graph.nnz * d, dtype=bool), u.node_dofs[neighbours].ravel(), d * row_starts),
            shape=(len(u.node_dofs), len(u.values)),
        )
        dof_rows = node_rows[np.arange(len(u.node_dofs)).repeat(d)]
        self.rows = u.node_dofs.ravel().astype(PETSc.IntType)
        self.starts, self.columns = dof_rows.indptr.astype(PETSc.IntType), dof_rows.indices.astype(PETSc.IntType, copy=False)
        self.values = np.empty(len(self.columns))

    def add_to(self, matrix: PETSc.Mat) -> None:
        self.values[:] = 0
        for part, slots in zip(self.parts, self.slots, strict=True):
            add_stiffness(part.law(tangent=True), part.data, part.u.values, slots, self.values)
        if len(self.rows):
            matrix.setValuesLocalIJV(self.starts, self.columns, self.values, PETSc.InsertMode.ADD, self.rows)
