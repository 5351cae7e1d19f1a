"""Implicit dynamics: the generalised-α method on `NewtonProblem`, with the explicit scheme's lumped mass."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import ufl
from dolfinx import fem

from hmx_material.arrays import Array
from hmx_material.errors import InputError, SolveError
from hmx_material.fem.dynamics.scheme import ALGORITHMIC, EXTERNAL, Dynamics, Loads
from hmx_material.fem.material.material import Material
from hmx_material.fem.statics.newton import NewtonProblem


class ImplicitDynamics(Dynamics):
    """Second order and stable for long steps. It takes the loads of `ExplicitDynamics`, but no walls.

    Args:
        spectral_radius: what one step leaves of a vibration too fast to resolve; 1 damps nothing.
    """

    def __init__(
        self,
        u: fem.Function,
        materials: Sequence[Material],
        *,
        dt: float,
        velocity: Any = None,
        bcs: Sequence[fem.DirichletBC] | None = None,
        loads: ufl.Form | None = None,
        on_time: Callable[[float], None] | None = None,
        spectral_radius: float = 0.8,
        allow_out_of_range: bool = False,
        petsc_options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(u, materials, velocity, bcs, on_time, dt, allow_out_of_range)
        if not 0 <= spectral_radius <= 1:
            raise InputError(f"the spectral radius lies between 0 and 1, not {spectral_radius}")
        self.dt, self._radius = dt, spectral_radius
        self._loads = None if loads is None else Loads(loads, u)
        v = ufl.TestFunction(u.function_space)
        residual = sum(ufl.inner(material.P, ufl.grad(v)) * material.dx for material in materials)
        self.problem = NewtonProblem(
            residual if loads is None else residual - loads,
            u,
            materials,
            bcs=bcs,
            allow_out_of_range=True,  # the audit checks it
            petsc_options=petsc_options,
        )
        self._impose_start()
        self._residual, self._load_values = self._forces()
        self._a[:] = -self._residual / self.mass
        self._open_ledger()

    def _forces(self) -> tuple[Array, Array | float]:
        return self.problem.system.residual(), self._loads().copy() if self._loads else 0.0

    def _advance(self, dt: float, end: float) -> None:
        alpha_m, alpha_f = (2 * self._radius - 1) / (self._radius + 1), self._radius / (self._radius + 1)
        gamma, beta = 0.5 - alpha_m + alpha_f, (1 - alpha_m + alpha_f) ** 2 / 4
        mass, dofs, iteration = self.mass, self._constraints.dofs, self.problem.iteration
        old_u, old_v, old_a = self.u.x.array.copy(), self._v.copy(), self._a.copy()

        # M ((1 − αm) a + αm a_old) + (1 − αf) r(u) + αf r_old = 0, where a = (u − anchor) / (β dt²).
        iteration.anchor = self._x + dt * old_v + (0.5 - beta) * dt**2 * old_a
        iteration.inertia = (1 - alpha_m) / ((1 - alpha_f) * beta * dt**2) * mass
        iteration.offset = (alpha_m * mass * old_a + alpha_f * self._residual) / (1 - alpha_f)
        self._loads_at(end)
        try:
            self.problem.solve()
        except SolveError as error:
            iteration.move_to(old_u[: self._owned])
            self._publish()
            raise SolveError(f"in the step from time {self.time:.6g}, {error}") from None
        motion = self.u.x.array - old_u
        self._a[:] = (self._x - iteration.anchor) / (beta * dt**2)
        self._v += dt * ((1 - gamma) * old_a + gamma * self._a)
        self._v[dofs], self._a[dofs] = motion[dofs] / dt, 0

        residual, load_values = self._forces()
        gained = mass * (self._v**2 - old_v**2) / 2 + motion[: self._owned] * (residual + self._residual) / 2
        self._sums[EXTERNAL] += gained[dofs].sum() + (motion * (load_values + self._load_values)).sum() / 2
        self._sums[ALGORITHMIC] -= np.delete(gained, dofs).sum()
        self._residual, self._load_values = residual, load_values
        self.time, self.steps = end, self.steps + 1
        self._audit(self._surveys())

    def restore(self, arrays: dict[str, Array], numbers: dict[str, Any]) -> None:
        super().restore(arrays, numbers)
        self._residual, self._load_values = self._forces()
