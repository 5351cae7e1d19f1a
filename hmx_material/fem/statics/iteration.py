"""Newton's method for one load step, in PETSc's SNES."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from petsc4py import PETSc

from hmx_material.arrays import Array, Indices
from hmx_material.errors import DeformationError
from hmx_material.fem.assembly.system import System
from hmx_material.fem.linear.rigid import check_held
from hmx_material.fem.linear.solver import LinearSolver, applied
from hmx_material.fem.material.displacement import Displacement
from hmx_material.fem.parallel import largest, total

_NUDGE = 1e-4  # of a step's prescribed motion


@dataclass
class Step:
    """One attempt at a load step."""

    fraction: float  # of this solve's load
    residuals: list[float] = field(default_factory=list)  # the norm before the first iteration, and after each
    linear_iterations: int = 0
    failure: str | None = None

    def __str__(self) -> str:
        outcome = f"; cut back, since {self.failure}" if self.failure else ""
        return f"load {self.fraction:<6.4g} residuals {' '.join(f'{norm:.1e}' for norm in self.residuals)}{outcome}"


class Iteration:
    """Solves  residual(u) + inertia · (u − anchor) + offset = 0  with u prescribed at `dofs`.

    The prescribed dofs are not among SNES's unknowns. Their motion enters the first residual through the Jacobian,
    so that it spreads into the body and does not crush the cells beside the boundary.
    """

    def __init__(
        self, system: System, u: Displacement, dofs: Indices, rtol: float, max_iterations: int, options: dict[str, Any]
    ) -> None:
        self.system, self.u, self.dofs = system, u, dofs
        self.rtol, self._atol = float(options.get("snes_rtol", rtol)), float(options.get("snes_atol", 0))
        self.inertia: Array | None = None
        self.anchor = self.offset = np.zeros(system.owned)
        linear_options = {key: value for key, value in options.items() if not key.startswith("snes_")}
        self.linear = LinearSolver(system.assembled, u, system.is_symmetric, linear_options)
        self._max_iterations, self._snes_options = (
            max_iterations,
            {k: options[k] for k in options.keys() - linear_options},
        )
        self._x, self._work = system.matrix.createVecs()
        self._stiffness = 0.0  # of a typical dof: the geometric mean, which a few penalty springs do not sway
        self._is_held = False

    @property
    def _owned(self) -> Array:
        return self.u.values[: self.system.owned]

    def move_to(self, values: Array) -> None:
        self._owned[:] = values
        self.u.function.x.scatter_forward()

    def imbalance(self) -> Array:
        """The equation's left side, at the prescribed dofs too."""
        residual = self.system.residual() + self.offset
        return residual if self.inertia is None else residual + self.inertia * (self._owned - self.anchor)

    def _norm(self, values: Array) -> float:
        return float(np.sqrt(total(self.u.comm, values @ values)))

    def _assemble(self) -> None:
        self.system.assemble_jacobian()
        if self.inertia is not None:
            self._work.array[:] = self.inertia
            self.system.matrix.setDiagonal(self._work, PETSc.InsertMode.ADD)

    def _constrain(self) -> None:
        matrix = self.system.matrix
        diagonal = np.abs(matrix.getDiagonal(self._work).array_r[self.u.node_dofs[: self.u.owned_nodes].ravel()])
        diagonal = diagonal[diagonal > 0]
        scale = float(largest(self.u.comm, diagonal.max(initial=0))) or 1.0
        matrix.zeroRowsColumns(matrix.owner_range[0] + self.dofs, scale)
        logarithms, count = total(self.u.comm, [np.log(diagonal).sum(), len(diagonal)])
        self._stiffness = float(np.exp(logarithms / max(count, 1)))

    def _free(self, residual: Array) -> Array:
        residual[self.dofs] = 0
        return residual

    def check_held(self) -> None:
        """Raise if a static body is free to move rigidly."""
        self.imbalance()
        self._assemble()
        self._constrain()
        self._check_held_once()

    def _check_held_once(self) -> None:
        if not self._is_held and self.inertia is None:
            check_held(self.system.matrix, self.u)
            self._is_held = True

    def _start(self, prescribed: Array, guess: Array | None) -> tuple[Array, float, bool]:
        """Assemble at the better of the present state and the guess.

        Returns the residual there, the present state's norm, and whether the prescribed dofs have yet to move.
        """
        start, motion = self._owned.copy(), np.zeros(self.system.owned)
        motion[self.dofs] = prescribed - start[self.dofs]
        moves = self._norm(motion) > 0
        if guess is not None:
            residual = self.imbalance()
            if moves:  # only a norm is wanted, for which a difference is as good as the Jacobian
                self.move_to(start + _NUDGE * motion)
                residual += (self.imbalance() - residual) / _NUDGE
            first = self._norm(self._free(residual))
            guess[self.dofs] = prescribed
            self.move_to(guess)
            with suppress(DeformationError):
                if self._norm(residual := self._free(self.imbalance())) < first:
                    self._assemble()
                    return residual, first, False
            self.move_to(start)
        residual = self.imbalance()
        self._assemble()
        self._x.array[:] = motion
        self.system.matrix.mult(self._x, self._work)
        residual = self._free(residual + self._work.array_r)
        return residual, self._norm(residual), moves

    def run(self, fraction: float, prescribed: Array, guess: Array | None) -> Step:
        """Iterate from the present u. After a failure, u is wherever the iteration stopped."""
        step, spent = Step(fraction), self.linear.iterations
        try:
            residual, first, moves = self._start(prescribed, guess)
        except DeformationError as error:
            step.failure = str(error)
            return step
        self._constrain()
        self._check_held_once()
        # The displacement's round-off: F = I + ∇u rounds on the scale of a cell, and u on its own.
        nodes = self.u.space.dofmap.index_map.size_global
        reach = self.u.size / nodes ** (1 / self.u.dimension)
        reach += largest(self.u.comm, np.abs(self.u.values[self.u.node_dofs]).max(initial=0))
        round_off = 4 * np.finfo(float).eps * reach * np.sqrt(nodes * self.u.dimension)
        tolerance = max(self.rtol * first, self._atol, self._stiffness * round_off)
        pending = [residual]

        def evaluate(snes: PETSc.SNES, x: PETSc.Vec, b: PETSc.Vec) -> None:
            if not pending:
                state = x.array_r.copy()
                state[self.dofs] = prescribed
                self.move_to(state)
            try:
                b.array[:] = pending.pop() if pending else self._free(self.imbalance())
            except DeformationError as error:
                step.failure = str(error)
                b.set(np.inf)

        def linearise(snes: PETSc.SNES, *_: Any) -> None:
            # A linear tolerance that shrinks with the residual keeps the convergence quadratic, and wastes no digits.
            norm = max(step.residuals[-1], tolerance)
            self.linear.rtol = min(max(min(1e-3, 0.1 * norm / (first or 1)), 0.2 * tolerance / norm), 0.1)
            if snes.getIterationNumber():
                self._assemble()
                self._constrain()

        def converged(snes: PETSc.SNES, iteration: int, norms: tuple[float, float, float]) -> int:
            step.residuals.append(norms[2])
            if norms[2] <= tolerance and (iteration or not moves):
                return PETSc.SNES.ConvergedReason.CONVERGED_FNORM_RELATIVE
            in_another_field = norms[1] <= 1e-14 * norms[0] and norms[2] < 1e-4 * first
            if iteration and (norms[1] <= 10 * round_off or in_another_field):  # the step is down to round-off
                return PETSc.SNES.ConvergedReason.CONVERGED_SNORM_RELATIVE
            return PETSc.SNES.ConvergedReason.DIVERGED_MAX_IT if iteration >= snes.max_it else 0

        snes = PETSc.SNES().create(self.u.comm)
        snes.setOptionsPrefix("hmx_newton_")
        snes.setFunction(evaluate, self._x.duplicate())
        snes.setJacobian(linearise, self.system.matrix)
        snes.setConvergenceTest(converged)
        snes.getKSP().setType("preonly")
        snes.getKSP().getPC().setType("python")
        snes.getKSP().getPC().setPythonContext(self.linear)
        defaults = {"snes_linesearch_type": "none", "snes_max_it": self._max_iterations}
        with applied(defaults | self._snes_options, snes.getOptionsPrefix()):
            snes.setFromOptions()
        x = self._x.duplicate()
        x.array[:] = self._owned
        try:
            snes.solve(None, x)
        except PETSc.Error as error:  # petsc4py wraps what our callbacks raise, an interrupt included
            cause: BaseException = error
            while isinstance(cause, PETSc.Error) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None
        reason = snes.getConvergedReason()
        snes.destroy()
        PETSc.garbage_cleanup(self.system.matrix.comm)  # in parallel, petsc4py frees nothing until asked

        step.linear_iterations = self.linear.iterations - spent
        if reason <= 0:
            self.linear.forget()
            if len(step.residuals) > self._max_iterations:
                step.failure = f"Newton's method did not converge in {self._max_iterations} iterations"
            step.failure = step.failure or "the residual is not finite or the tangent is singular"
        else:
            step.failure = None  # a line search may have backed away from an inverted cell
        return step
