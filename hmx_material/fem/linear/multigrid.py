"""A multigrid cycle whose finest level is ours. GAMG takes the levels below it.

docs/performance.md times it against GAMG on every level.
"""

import numpy as np
from dolfinx import la
from petsc4py import PETSc

from hmx_material.fem.assembly.matrix import BlockMatrix
from hmx_material.fem.linear.coarse import coarse_level
from hmx_material.fem.material.displacement import Displacement
from hmx_material.kernel.sparse.multigrid import Smoother, find_residual, invert, smooth


class Multigrid:
    """The shell of a PETSc preconditioner. GAMG reads its options at `prefix`. `refresh` it before a solve."""

    def __init__(self, u: Displacement, matrix: BlockMatrix, prefix: str) -> None:
        A = matrix.as_blocks()
        self._interpolation, coarse = coarse_level(u, matrix, A)
        self._coarse = PETSc.PC().create(u.comm)
        self._coarse.setOptionsPrefix(prefix)
        self._coarse.setOperators(coarse)
        self._coarse.setFromOptions()
        self._coarse.setUp()
        self._coarse.setUpOnBlocks()

        self._matrix = matrix
        self._blocks = np.empty(A.data.shape, np.float32)
        self._smoother = Smoother(
            axes=tuple(range(u.dimension)),
            row_starts=A.indptr.astype(np.uint32),
            columns=A.indices.astype(np.uint32),
            blocks=self._blocks.ravel(),
            inverse_diagonal=np.tile(np.eye(3), (u.owned_nodes, 1, 1)),
        )
        self._diagonal = np.flatnonzero(A.indices == np.arange(u.owned_nodes).repeat(np.diff(A.indptr)))
        self._x = la.vector(matrix.columns, u.dimension)
        self._work = matrix.petsc.createVecRight()
        self._coarse_x, self._coarse_b = coarse.createVecs()

    def refresh(self) -> None:
        """Bring the finest level up to date with the matrix. The coarse ones age well."""
        self._matrix.copy_to(self._blocks)
        size = len(self._smoother.axes)
        diagonal = self._smoother.inverse_diagonal
        diagonal[:, :size, :size] = self._blocks[self._diagonal]
        invert(diagonal)

    def apply(self, pc: PETSc.PC, b: PETSc.Vec, result: PETSc.Vec) -> None:
        """One cycle for A result = b, from zero: smooth, correct on the coarse level, and smooth again."""
        x = self._x.array
        owned = self._work.local_size
        x[:] = 0
        smooth(self._smoother, b.array_r, x)
        self._x.scatter_forward()
        find_residual(self._smoother, b.array_r, x, self._work.array_w)
        self._interpolation.multTranspose(self._work, self._coarse_b)
        self._coarse.apply(self._coarse_b, self._coarse_x)
        self._interpolation.mult(self._coarse_x, self._work)
        x[:owned] += self._work.array_r
        self._x.scatter_forward()
        smooth(self._smoother, b.array_r, x)
        result.array[:] = x[:owned]
