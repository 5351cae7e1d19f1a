"""Explicit dynamics: central differences with a lumped mass, bulk viscosity and rigid walls."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import ufl
from dolfinx import fem, la

from hmx_material.arrays import Array
from hmx_material.errors import DeformationError, InputError, SolveError
from hmx_material.fem.contact.walls import Contact, Wall
from hmx_material.fem.dynamics.scheme import ALGORITHMIC, CONTACT, EXTERNAL, VISCOUS, Dynamics, Loads
from hmx_material.fem.dynamics.stable_step import StableStep
from hmx_material.fem.material.material import Material
from hmx_material.fem.parallel import largest, together
from hmx_material.kernel.loops import nodes
from hmx_material.kernel.loops.cells import Viscosity
from hmx_material.mechanics.acoustics import hemisphere, wave_speeds

_AUDIT_STEPS = 100  # at most, between two audits
_AUDIT_STRAIN = 0.01  # an audit also follows when the extremes of J or of the distortion have grown by this much


class ExplicitDynamics(Dynamics):
    """Central differences, whose step follows the material's stiffness.

    Args:
        velocity: at the start: a vector, a function, or a callable of x. Prescribed motion overrides it.
        bcs: prescribed motion.
        loads: a linear form for the external forces, such as `ufl.dot(traction, v) * ds`. It may depend on u.
        on_time: called with each new time, to set the `fem.Constant`s in `bcs` and `loads`.
        viscosity: the linear and quadratic coefficients of the bulk viscosity that spreads a steep front.
        dt: a fixed time step, in place of the stable one.
        allow_out_of_range: go on with more than 1% of a material outside its model's range.
    """

    _ARRAYS = Dynamics._ARRAYS | {"midway": "_midway"}
    _NUMBERS = Dynamics._NUMBERS | {key: f"_{key}" for key in ("last_dt", "audited_strains", "audited_step", "moduli")}

    def __init__(
        self,
        u: fem.Function,
        materials: Sequence[Material],
        *,
        velocity: Any = None,
        bcs: Sequence[fem.DirichletBC] | None = None,
        loads: ufl.Form | None = None,
        walls: Sequence[Wall] = (),
        on_time: Callable[[float], None] | None = None,
        viscosity: tuple[float, float] = (0.06, 1.2),
        dt: float | None = None,
        allow_out_of_range: bool = False,
    ) -> None:
        super().__init__(u, materials, velocity, bcs, on_time, dt, allow_out_of_range)
        if np.shape(viscosity) != (2,) or not all(0 <= value < math.inf for value in viscosity):
            raise InputError("the viscosity is two coefficients, neither negative; (0, 0) turns it off")
        self._coefficients, self._fixed_dt = viscosity, dt
        self._loads = None if loads is None else Loads(loads, u)
        self._midway = np.zeros(self._owned)  # the velocity over the last step
        self._last_dt = math.inf
        u.x.scatter_forward()

        at_rest = [material.model.stress_and_tangent(np.eye(3))[1] for material in materials]
        self._speeds = np.array(
            [
                np.nanmax(wave_speeds(A, hemisphere(32), m.model.density))
                for m, A in zip(materials, at_rest, strict=True)
            ]
        )
        self._viscosities = [self._viscosity(m, speed) for m, speed in zip(materials, self._speeds, strict=True)]
        self._moduli = np.array([np.linalg.norm(A.reshape(9, 9), 2) for A in at_rest])
        self._stable_step = StableStep(materials, self._moduli, self.mass)
        self.dt = dt or self._stable_step(self._moduli, 0.0)
        self._impose_start()
        self._contacts = [Contact(wall, self._u, self.mass, self._constraints.dofs) for wall in walls]

        # A step must be short enough for a collision before any cell has felt it.
        velocities = np.vstack(
            [self._v.reshape(-1, self._u.dimension), *(contact.velocity for contact in self._contacts)]
        )
        ends = largest(self._comm, [(sign * velocities).max(axis=0, initial=-np.inf) for sign in (1, -1)])
        self._least_damping = float(np.linalg.norm(ends.sum(axis=0)) / self._speeds.min())

        self._audited_strains, self._audited_step, self._damping = self._assemble(math.inf)[:3].tolist(), 0, 0.0
        self._a[:] = -self._force.array[: self._owned] / self.mass
        self._sums[:] = 0
        self._open_ledger()
        self._audit_and_adapt()
        self._choose_step()

    def _viscosity(self, material: Material, speed: float) -> Viscosity:
        (linear, quadratic), density, elements = self._coefficients, material.model.density, material.elements
        history = elements.point_array(), elements.point_array()
        return Viscosity(float(density * linear * speed), density * quadratic**2.0, 1.0, elements.lengths(), *history)

    def _assemble(self, dt: float) -> Array:
        """Set the net force against the motion. Return the extremes of −J, J, distortion and compression rate."""
        force, extremes, error = self._force.array, np.full(5, -np.inf), None
        force[:] = 0
        try:
            for material, viscosity, speed in zip(self.materials, self._viscosities, self._speeds, strict=True):
                watch = material.elements.add_force(force, viscosity._replace(dt=dt))
                distortion = math.sqrt(max(watch.shape ** (1 / 3) - 3, 0) / 2)
                extremes = np.maximum(extremes, [watch.compression, watch.expansion, distortion, watch.rate / speed, 0])
                self._sums[VISCOUS] += watch.dissipation
            if self._loads:
                force -= self._loads()
        except Exception as caught:
            error, extremes[4] = caught, 1
        self._force.scatter_reverse(la.InsertMode.add)
        extremes = largest(self._comm, extremes)
        if extremes[4] > 0:  # one reduction serves both the step size and the errors
            with together(self._comm):
                if error:
                    raise error
        return extremes[:4]

    def _audit_and_adapt(self) -> None:
        surveys = self._surveys(stiffness=True)
        self._audit(surveys)
        self._moduli = largest(self._comm, [stiffest for _, stiffest in surveys])

    def _choose_step(self) -> None:
        linear, quadratic = self._coefficients
        damping = linear + 2 * quadratic**2 * max(self._damping, self._least_damping)
        self.dt = self._fixed_dt or self._stable_step(self._moduli, damping)

    def _advance(self, dt: float, end: float) -> None:
        u, v, midway, mass, sums, dofs = self._x, self._v, self._midway, self.mass, self._sums, self._constraints.dofs
        if self._loads:
            old_u, old_loads = self.u.x.array.copy(), self._loads.last.copy()
        target = self._loads_at(end)
        nodes.kick_and_drift(dt, self._a, v, midway, u)
        sums[[EXTERNAL, ALGORITHMIC]] += nodes.drive(dt, dofs, target, mass, v, midway, u)
        for contact in self._contacts:
            sums[[EXTERNAL, CONTACT]] += contact.stop(end, dt, u, v, midway)
        self.u.x.scatter_forward()
        self.time, self.steps, self._last_dt = end, self.steps + 1, dt
        try:
            *strains, self._damping = self._assemble(dt).tolist()
        except DeformationError as error:
            raise SolveError(f"at time {end:.6g}, {error}. Check the speed and its units, and the time step") from None
        sums[ALGORITHMIC] += nodes.kick(dt, self._force.array, mass, midway, self._a, v)
        sums[[EXTERNAL, ALGORITHMIC]] += nodes.hold(dofs, mass, midway, v)
        for contact in self._contacts:
            sums[[EXTERNAL, CONTACT]] += contact.hold(v, midway)
        if self._loads:
            sums[EXTERNAL] += np.einsum("i,i", old_loads + self._loads.last, self.u.x.array - old_u) / 2

        growth = max(now - then for now, then in zip(strains, self._audited_strains, strict=True))
        if growth > _AUDIT_STRAIN or self.steps >= self._audited_step + _AUDIT_STEPS:
            self._audited_strains, self._audited_step = strains, self.steps
            self._audit_and_adapt()
        self._choose_step()

    def restore(self, arrays: dict[str, Array], numbers: dict[str, Any]) -> None:
        # The viscosity remembers the last step, so play that step's two ends again.
        super().restore(arrays, numbers)
        for before in (self._last_dt if self.steps else 0.0, 0.0):
            self._x[:] = arrays["displacement"] - before * arrays["midway"]
            self.u.x.scatter_forward()
            self._assemble(self._last_dt)
        super().restore(arrays, numbers)
