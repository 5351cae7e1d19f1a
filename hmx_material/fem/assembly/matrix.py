"""A sparse matrix that the compiled loops and dolfinx both add to, and that PETSc solves with."""

import numpy as np
import scipy.sparse
from dolfinx import fem
from numpy.lib.stride_tricks import as_strided
from petsc4py import PETSc

from hmx_material.arrays import Array, Indices, Mask
from hmx_material.errors import InputError
from hmx_material.fem.assembly.blocks import Blocks, block_rows
from hmx_material.fem.material.elements import Elements, tiled
from hmx_material.fem.parallel import largest
from hmx_material.kernel.loops.stiffness import add_stiffness, copy_blocks, find_slots


class BlockMatrix:
    """Assembly goes into dolfinx's compressed rows of blocks. Multigrid needs scalar rows, so PETSc's matrix is a
    copy, over arrays that we fill directly: inserting through PETSc would cost more than computing the entries.
    """

    def __init__(self, pattern: fem.Form) -> None:
        self.blocks = blocks = fem.create_matrix(pattern)
        rows, size, comm = blocks.index_map(0), blocks.block_size[0], pattern.mesh.comm
        if largest(comm, len(blocks.data)) >= 2**31:
            raise InputError("a rank holds more than 2³¹ matrix entries (some 10⁷ unknowns); use more ranks")
        self._entries, starts = blocks.data.reshape(-1, size, size), blocks.indptr[: rows.size_local + 1]
        self._slots: dict[Elements, Indices] = {}
        self.columns, columns = blocks.index_map(1), blocks.indices[: starts[-1]]

        def part(chosen: Mask, numbers: Indices, width: int) -> tuple[np.ndarray, ...]:
            """Where its rows of blocks start, which blocks they hold, and PETSc's three arrays."""
            part_starts = np.concatenate([[0], np.cumsum(chosen)])[starts]
            order = scipy.sparse.csr_array((np.flatnonzero(chosen), numbers, part_starts), (rows.size_local, width))
            order.sort_indices()
            row_starts = np.concatenate([[0], np.cumsum(size * np.diff(part_starts).repeat(size))])
            in_a_row = size * order.indices.astype(PETSc.IntType)[:, None] + np.arange(size, dtype=PETSc.IntType)
            # No copy. `np.broadcast_to` would be read-only, which `copy_blocks` does not compile for.
            repeated = as_strided(in_a_row, (order.nnz, size, size), np.insert(in_a_row.strides, 1, 0))
            scalar_columns = np.empty(row_starts[-1], PETSc.IntType)
            copy_blocks(part_starts, np.arange(order.nnz, dtype=np.int32), repeated, scalar_columns, False)
            return part_starts, order.data, row_starts.astype(PETSc.IntType), scalar_columns, np.zeros(row_starts[-1])

        own = columns < rows.size_local
        self._parts = [part(own, columns[own], rows.size_local)]
        if comm.size > 1:  # PETSc keeps the columns of other ranks apart
            self._parts.append(part(~own, self.columns.local_to_global(columns[~own]), rows.size_global))
        arrays, shape = [arrays[2:] for arrays in self._parts], (size * rows.size_local, size * rows.size_global)
        self.petsc = PETSc.Mat().createAIJWithArrays((shape, shape), arrays if comm.size > 1 else arrays[0], size, comm)
        self.petsc.setBlockSize(size)

    def add_stiffness(self, elements: Elements) -> None:
        if elements not in self._slots:
            nodes = tiled(elements.nodes)
            self._slots[elements] = np.empty((len(nodes), nodes.shape[1], *nodes.shape[1:]), np.int32)
            find_slots(nodes, self.blocks.indptr, self.blocks.indices, self._slots[elements])
        add_stiffness(
            elements.law(tangent=True), elements.data, elements.u.values, self._slots[elements], self._entries
        )

    def finish(self) -> None:
        """Sum over the ranks, and hand the result to PETSc."""
        self.blocks.scatter_reverse()
        for starts, order, _, _, values in self._parts:
            copy_blocks(starts, order, self._entries, values, False)
        self.petsc.assemble()
        self.petsc.getDiagonalBlock().stateIncrease()  # or a smoother would keep the old diagonal

    def copy_to(self, blocks: Array) -> None:
        """The blocks of PETSc's matrix as it now stands, constraints included."""
        for starts, order, _, _, values in self._parts:
            copy_blocks(starts, order, blocks, values, True)

    def as_blocks(self) -> Blocks:
        """The same as a matrix, over the local `columns`. It lasts until the next assembly."""
        self.copy_to(self._entries)
        starts = self.blocks.indptr[: self.columns.size_local + 1].astype(np.int32)
        width = self.columns.size_local + self.columns.num_ghosts
        return block_rows(self._entries[: starts[-1]], self.blocks.indices[: starts[-1]], starts, width)
