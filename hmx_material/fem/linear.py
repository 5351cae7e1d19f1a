"""Choosing a linear solver that suits the system, and keeping its preconditioner for as long as that pays."""

from typing import Any

import numpy as np
from petsc4py import PETSc

from hmx_material.arrays import Array
from hmx_material.fem.displacement import Displacement
from hmx_material.fem.parallel import largest

_DIRECT_FRONT = 500  # dofs in a cut across the body, below which factorising beats multigrid
_DIRECT_FALLBACK = 300_000  # dofs, up to which a factorisation is tried when the iterations fail
_MULTIGRID: dict[str, Any] = {"pc_type": "gamg"}


def configure(solver: Any, options: dict[str, Any]) -> None:
    """Apply options to a PETSc object, and leave none behind in the global database."""
    database = PETSc.Options(solver.getOptionsPrefix())
    for key, value in options.items():
        database[key] = value
    try:
        solver.setFromOptions()
        if isinstance(solver, PETSc.KSP):
            solver.setUp()  # inner solvers read their options only now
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


def _cut_size(u: Displacement) -> float:
    """Roughly the dofs that a cut across the body's longest axis separates, from the cells that it passes through."""
    low, high = u.extent
    axis, cells = (high - low).argmax(), u.mesh.topology.index_map(u.dimension)
    x = u.mesh.geometry.x[:, axis][u.mesh.geometry.dofmaps[0][: cells.size_local]]
    planes = low[axis] + (high - low)[axis] * np.array([0.2513, 0.5013, 0.7513])
    crossed = ((x.min(axis=1) < planes[:, None]) & (x.max(axis=1) >= planes[:, None])).sum(axis=1)
    nodes = u.space.dofmap.index_map.size_global
    share = largest(u.comm, u.comm.allreduce(crossed).max()) / cells.size_global
    return float(share * nodes * u.dimension / u.space.ufl_element().degree)


class LinearSolver:
    """CG with multigrid where the matrix is symmetric and definite, and GMRES where it is not. A slender, small or
    mixed system is factorised. As the shell of a PETSc preconditioner, it does SNES's whole linear solve.
    """

    def __init__(self, matrix: PETSc.Mat, u: Displacement, is_symmetric: bool, options: dict[str, Any]) -> None:
        self.matrix, self.options, self._known_symmetric = matrix, options, is_symmetric
        self.direct = u.part is not None or _cut_size(u) < _DIRECT_FRONT
        self._definite = u.part is None
        self.rtol, self.iterations = 1e-8, 0
        self.ksp: PETSc.KSP | None = None
        self._method: dict[str, Any] = {}
        self._fresh_rate: float | None = None  # iterations for each digit, with a new preconditioner

    def set_rigid_modes(self, modes: Array) -> None:
        vectors = [self.matrix.createVecRight() for _ in modes]
        for vector, mode in zip(vectors, modes, strict=True):
            vector.array[:] = mode
        self.matrix.setNearNullSpace(PETSc.NullSpace().create(vectors=vectors, comm=self.matrix.comm))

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
        symmetric = self._definite and (self._known_symmetric or _is_symmetric(self.matrix))
        if self.direct:
            methods = [cg | {"pc_type": "cholesky", "ksp_max_it": 12, **factor}] * symmetric + lu
        else:
            methods = [cg | _MULTIGRID] * symmetric + [gmres | _MULTIGRID] + lu * (self.matrix.size[0] <= _DIRECT_FALLBACK)
        return [method | self.options for method in methods]

    def _attempt(self, method: dict[str, Any], b: PETSc.Vec, x: PETSc.Vec) -> bool:
        if self.ksp is None or method != self._method:
            if self.ksp:
                self.ksp.destroy()
            self.ksp, self._method, self._fresh_rate = PETSc.KSP().create(self.matrix.comm), method, None
            self.ksp.setOptionsPrefix("hmx_")
            self.ksp.setOperators(self.matrix)
            configure(self.ksp, method)
        reuse = self._fresh_rate is not None and self.ksp.getType() != "preonly" and method is not self.options
        self.ksp.getPC().setReusePreconditioner(reuse)
        if "ksp_rtol" not in method:
            self.ksp.setTolerances(rtol=self.rtol)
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
