"""Whether an equilibrium is stable.

A symmetric tangent K is stable if it is positive definite. Conjugate gradients on K x = noise, with a definite
preconditioner, cannot converge on an eigenvector of a negative eigenvalue without meeting negative curvature. So a
few iterations with the preconditioner that Newton's method already has will settle it.

Any other tangent, as of a follower load or a mixed form, is compared with one that is known to be stable, M. It has
lost stability if M⁻¹ K has a negative eigenvalue, for then a singular matrix lies between the two. Flutter, which is
a loss of dynamic stability alone, is not seen.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from enum import Enum, auto

import numpy as np
from petsc4py import PETSc

from hmx_material.fem.linear.krylov import Krylov
from hmx_material.fem.linear.methods import Kind
from hmx_material.fem.linear.solver import LinearSolver, random_vector

_CG_TOLERANCE = 1e-3  # an unstable mode is missed only if less than this share of the noise lies along it
_GMRES_TOLERANCES = (1e-5, 1e-11)  # the second confirms a negative eigenvalue, which early estimates can feign
_ITERATIONS = 200
_ITERATIONS_WITH_A_FACTOR = 20  # beyond which a new factorisation tells sooner
_REASONS = PETSc.KSP.ConvergedReason


class Verdict(Enum):
    """Of one test."""

    STABLE = auto()
    UNSTABLE = auto()
    UNKNOWN = auto()  # the preconditioner was too poor to tell


def _solver(krylov: Krylov, kind: str, iterations: int) -> PETSc.KSP:
    """Another Krylov method around the same preconditioner."""
    ksp = PETSc.KSP().create(krylov.ksp.comm)
    ksp.setType(kind)
    ksp.setPC(krylov.ksp.getPC())
    ksp.setTolerances(max_it=iterations, divtol=1e300)
    return ksp


def _by_eigenvalues(krylov: Krylov, matrix: PETSc.Mat) -> Verdict:
    noise = random_vector(matrix)
    for tolerance in _GMRES_TOLERANCES:
        ksp = _solver(krylov, "gmres", _ITERATIONS)
        ksp.setGMRESRestart(_ITERATIONS)
        ksp.setTolerances(rtol=tolerance)
        ksp.setComputeEigenvalues(True)
        ksp.solve(noise, noise.duplicate())
        converged = ksp.getConvergedReason() > 0
        eigenvalues = ksp.computeEigenvalues()
        ksp.destroy()
        if not (np.abs(eigenvalues.imag) < -0.5 * eigenvalues.real).any():
            return Verdict.STABLE if converged else Verdict.UNKNOWN
    return Verdict.UNSTABLE


class Stability:
    """The test of each equilibrium along a load path."""

    def __init__(self, linear: LinearSolver) -> None:
        self._linear = linear
        self._matrix = linear.system.matrix
        self._reference: Krylov | None = None  # set up at an earlier, stable state
        self._responses: list[PETSc.Vec] = []  # to the noise, at the last two stable states

    def _by_curvature(self, krylov: Krylov) -> Verdict:
        """It starts from the last tests' solutions. An eigenvalue that has changed sign since leaves all its noise."""
        noise = random_vector(self._matrix)
        ksp = _solver(krylov, "cg", max(krylov.ksp.max_it, _ITERATIONS_WITH_A_FACTOR))
        ksp.setNormType(PETSc.KSP.NormType.NATURAL)
        x = noise.duplicate()
        if self._responses:
            guess = self._responses[-1] * 2 - self._responses[0]
            ksp.setTolerances(rtol=0, atol=_CG_TOLERANCE * self._responses[-1].dot(noise) ** 0.5)
            ksp.solve(noise - self._matrix @ guess, x)
            x += guess
        else:
            ksp.setTolerances(rtol=_CG_TOLERANCE)
            ksp.solve(noise, x)
        reason = ksp.getConvergedReason()
        ksp.destroy()
        if reason > 0 and x.dot(noise) > 0:
            self._responses = [*self._responses[-1:], x]
            return Verdict.STABLE
        return Verdict.UNSTABLE if reason > 0 or reason == _REASONS.DIVERGED_INDEFINITE_MAT else Verdict.UNKNOWN

    def _by_definiteness(self) -> Verdict:
        linear = self._linear
        is_symmetric = linear.is_symmetric()

        def test(krylov: Krylov | None) -> Verdict:
            if krylov is None or not krylov.is_definite:
                return Verdict.UNKNOWN
            if is_symmetric:
                return self._by_curvature(krylov)
            return _by_eigenvalues(krylov, self._matrix)

        verdict = test(linear.krylov)
        for method in linear.methods.defaults(is_symmetric):
            if verdict is not Verdict.UNKNOWN or method.kind not in (Kind.MULTIGRID, Kind.CHOLESKY):
                break
            krylov = linear.set_up(method)
            if krylov:
                krylov.refresh()
            verdict = Verdict.UNSTABLE if krylov and krylov.negative_pivots() else test(krylov)
        return verdict

    def _by_comparison(self, at_last_state: Callable[[], AbstractContextManager[None]]) -> Verdict:
        if self._reference and _by_eigenvalues(self._reference, self._matrix) is Verdict.STABLE:
            return Verdict.STABLE
        linear = self._linear
        method = next((m for m in linear.methods.defaults(is_symmetric=False) if m.kind is Kind.LU), None)
        if method is None:
            return Verdict.UNKNOWN
        reference = self._reference or Krylov(method, linear.system.assembled, linear.u)
        with at_last_state():
            self._reference = reference if reference.set_up() else None
        return _by_eigenvalues(reference, self._matrix) if self._reference else Verdict.UNKNOWN

    def judge(self, at_last_state: Callable[[], AbstractContextManager[None]]) -> Verdict:
        """Of the matrix as it is assembled and constrained.

        Args:
            at_last_state: makes a context in which the matrix is that of the last stable equilibrium.
        """
        verdict = self._by_definiteness()
        return self._by_comparison(at_last_state) if verdict is Verdict.UNKNOWN else verdict
