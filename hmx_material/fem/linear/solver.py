"""Choosing a linear solver that suits the system, and keeping its preconditioner for as long as that pays."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from petsc4py import PETSc

from hmx_material.fem.assembly.matrix import BlockMatrix
from hmx_material.fem.linear.multigrid import Multigrid
from hmx_material.fem.linear.rigid import rigid_modes, set_soft_modes
from hmx_material.fem.material.displacement import Displacement
from hmx_material.fem.parallel import total

_DIRECT_COST = 2700  # below which factorising beats multigrid: a cube of 14 nodes a side
_DIRECT_FALLBACK = 300_000  # dofs, up to which a factorisation is tried when the iterations fail
# Symmetric Gauss–Seidel on GAMG's finest level alone: a small aggregate can give a coarser one a singular block.
_MULTIGRID = {"pc_type": "gamg", "mg_fine_ksp_type": "richardson", "mg_fine_pc_type": "sor", "mg_fine_ksp_max_it": 1}
_MULTIGRID |= {"pc_gamg_aggressive_square_graph": False}  # the same iterations, for half of its set-up


@contextmanager
def applied(options: dict[str, Any], prefix: str) -> Iterator[None]:
    """Put options into PETSc's global database, and leave none behind."""
    database = PETSc.Options(prefix)
    for key, value in options.items():
        database[key] = value
    try:
        yield
    finally:
        for key in options:
            del database[key]


def _is_symmetric(matrix: PETSc.Mat) -> bool:
    x, forward = matrix.createVecs()
    x.array[:] = np.random.default_rng(0).normal(size=x.local_size)
    backward = x.duplicate()
    matrix.mult(x, forward)
    matrix.multTranspose(x, backward)
    return bool((forward - backward).norm() <= 1e-11 * forward.norm())


def _factorisation_cost(u: Displacement) -> float:
    """The work for each dof, up to a constant: b c² for a block of a ≥ b ≥ c nodes, and so small if it is thin.

    The sides come from the number of nodes that a cut across each axis separates.
    """
    (low, high), cells = u.extent, u.mesh.topology.index_map(u.dimension)
    nodes, cuts = u.space.dofmap.index_map.size_global, []
    for axis in range(u.dimension):
        x = u.mesh.geometry.x[:, axis][u.mesh.geometry.dofmaps[0][: cells.size_local]]
        planes = low[axis] + (high - low)[axis] * np.array([[0.2513], [0.5013], [0.7513]])
        crossed = total(u.comm, ((x.min(axis=1) < planes) & (x.max(axis=1) >= planes)).sum(axis=1)).max()
        cuts.append(crossed / cells.size_global * nodes / u.space.ufl_element().degree)
    least, next_least = sorted(cuts)[:2]
    return float(least**2 * next_least / nodes)


class LinearSolver:
    """CG with multigrid where the matrix is symmetric and definite, and GMRES where it is not. A slender, small or
    mixed system is factorised. As the shell of a PETSc preconditioner, it does SNES's whole linear solve.
    """

    def __init__(self, matrix: BlockMatrix, u: Displacement, is_symmetric: bool, options: dict[str, Any]) -> None:
        self._blocks, self.matrix, self.options, self._known_symmetric = matrix, matrix.petsc, options, is_symmetric
        self.direct = u.part is not None or _factorisation_cost(u) < _DIRECT_COST
        self._u = u
        self.rtol, self.iterations = 1e-8, 0
        self.ksp: PETSc.KSP | None = None
        self._method: dict[str, Any] = {}
        self._fresh_rate: float | None = None  # iterations for each digit, with a new preconditioner

    def forget(self) -> None:
        """Build a new preconditioner for the next solve."""
        self._fresh_rate = None

    def _methods(self) -> list[dict[str, Any]]:
        """What to try, in order."""
        if {"ksp_type", "pc_type"} & self.options.keys():
            return [self.options]
        factor = {"pc_factor_mat_solver_type": "mumps"} if PETSc.Sys.hasExternalPackage("mumps") else {}
        residual = {"ksp_norm_type": "unpreconditioned", "ksp_max_it": 500}
        cg, gmres = {"ksp_type": "cg", **residual}, {"ksp_type": "gmres", "ksp_gmres_restart": 100, **residual}
        lu = [{"ksp_type": "preonly", "pc_type": "lu", **factor}]
        symmetric = self._u.part is None and (self._known_symmetric or _is_symmetric(self.matrix))
        if self.direct:
            methods = [cg | {"pc_type": "cholesky", "ksp_max_it": 12, **factor}] * symmetric + lu
        else:
            affordable = self.matrix.size[0] <= _DIRECT_FALLBACK
            methods = [cg | _MULTIGRID] * symmetric + [gmres | _MULTIGRID] + lu * affordable
        return [method | self.options for method in methods]

    def _is_multigrid(self, method: dict[str, Any]) -> bool:
        return method is not self.options and method["pc_type"] == "gamg"

    def _build(self, method: dict[str, Any]) -> PETSc.KSP:
        """A solver with a new preconditioner."""
        ksp = self.ksp
        if is_new := ksp is None or method != self._method:
            if ksp is not None:
                ksp.destroy()
            ksp = PETSc.KSP().create(self.matrix.comm)
            ksp.setOptionsPrefix("hmx_")
            if method is self.options and self._u.part is None:
                set_soft_modes(self.matrix, rigid_modes(self._u))
        ksp.setOperators(self.matrix)
        pc = ksp.getPC()
        with applied(method, ksp.getOptionsPrefix()):
            if is_new:
                ksp.setFromOptions()
            if self._is_multigrid(method):
                pc.setType("python")
                pc.setPythonContext(None)  # so that the old and the new are never in memory together
                PETSc.garbage_cleanup(self.matrix.comm)
                pc.setPythonContext(Multigrid(self._u, self._blocks, ksp.getOptionsPrefix()))
            pc.setReusePreconditioner(False)
            ksp.setUp()
            pc.setUpOnBlocks()
        pc.setReusePreconditioner(True)
        self._method = method
        return ksp

    def _attempt(self, method: dict[str, Any], b: PETSc.Vec, x: PETSc.Vec) -> bool:
        reuse = self._fresh_rate is not None and method == self._method and method is not self.options
        if not (reuse := reuse and method["ksp_type"] != "preonly") or self.ksp is None:
            try:
                self.ksp = self._build(method)
            except PETSc.Error:
                if not self._is_multigrid(method):
                    raise
                self.ksp = self._fresh_rate = None  # GAMG refuses a singular matrix, which is for the next method
                return False
        if "ksp_rtol" not in method:
            self.ksp.setTolerances(rtol=self.rtol)
        if self._is_multigrid(method):
            self.ksp.getPC().getPythonContext().refresh()
        self.ksp.solve(b, x)
        count, digits = self.ksp.getIterationNumber(), -np.log10(self.rtol)
        self.iterations += count
        converged = self.ksp.getConvergedReason() > 0
        if not reuse:
            self._fresh_rate = count / digits if converged else None
        elif not converged:
            self.forget()
            return self._attempt(method, b, x)
        elif count > 1.5 * (self._fresh_rate or 0) * digits + 5:
            self.forget()
        return converged

    def apply(self, pc: PETSc.PC, b: PETSc.Vec, x: PETSc.Vec) -> None:
        if not any(self._attempt(method, b, x) for method in self._methods()):
            x.set(np.inf)
