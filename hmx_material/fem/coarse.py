"""The first-degree space inside a higher-degree one. As a multigrid level it beats any that GAMG finds by itself."""

import numpy as np
import scipy.sparse
from dolfinx import fem
from petsc4py import PETSc

from hmx_material.fem.displacement import Displacement
from hmx_material.fem.rigid import set_rigid_modes


class CoarseLevel:
    def __init__(self, u: Displacement) -> None:
        self._fine, d = u, u.dimension
        self._coarse = coarse = Displacement(fem.Function(fem.functionspace(u.mesh, ("Lagrange", 1, (d,)))))
        table = coarse.space.element.basix_element.tabulate(0, u.space.element.basix_element.points)[0, :, :, 0]
        # Any one cell of a node gives its row.
        nodes, first = np.unique(u.space.dofmap.list, return_index=True)
        cells, places = np.divmod(first[nodes < u.owned_nodes], len(table))
        vertices = coarse.space.dofmap.index_map
        columns = vertices.local_to_global(coarse.space.dofmap.list[cells].ravel())
        weights = scipy.sparse.csr_array(
            (table[places].round(12).ravel(), columns, np.arange(len(cells) + 1) * table.shape[1]),
            shape=(len(cells), vertices.size_global),
        )
        weights.eliminate_zeros()
        P = scipy.sparse.kron(weights, scipy.sparse.eye_array(d), format="csr")
        sizes = (d * u.owned_nodes, None), (d * coarse.owned_nodes, None)
        rows = P.indptr.astype(PETSc.IntType), P.indices.astype(PETSc.IntType), P.data
        self.interpolation = PETSc.Mat().createAIJ(sizes, bsize=d, csr=rows, comm=u.comm)
        self._matrix: PETSc.Mat | None = None

    def restrict(self, matrix: PETSc.Mat) -> PETSc.Mat:
        """Pᵀ A P."""
        self._matrix = matrix.ptap(self.interpolation, self._matrix)
        set_rigid_modes(self._matrix, self._coarse)
        return self._matrix
