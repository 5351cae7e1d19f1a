"""What explicit and implicit dynamics share: mass, initial state, loads, and the energy ledger."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import ufl
from dolfinx import fem, la

from hmx_material.arrays import Array
from hmx_material.errors import InputError, SolveError
from hmx_material.fem.assembly.constraints import Constraints
from hmx_material.fem.assembly.forms import compilable
from hmx_material.fem.assembly.system import check_linear_form
from hmx_material.fem.material.material import Material, check_cover, check_materials
from hmx_material.fem.parallel import one_thread_each, together, total
from hmx_material.kernel.loops.survey import Survey

EXTERNAL, CONTACT, VISCOUS, ALGORITHMIC = range(4)
DRIFT = 0.05  # of the largest energy so far
MAX_STEPS = 10**8


@dataclass(frozen=True)
class Ledger:
    """The energies of the whole body. Work and losses are sums since the start."""

    time: float
    kinetic: float
    stored: float
    external_work: float  # by loads, prescribed motion and moving walls
    contact: float  # lost by the nodes that walls stop; it vanishes as the mesh is refined
    viscous: float
    algorithmic: float  # taken by the time integrator; in the explicit scheme a small term of either sign
    imbalance: float  # what the others leave unexplained
    momentum: Array
    angular_momentum: Array  # about the origin


class Loads:
    """The nodal forces of a linear form, assembled again only when something in it may have changed."""

    def __init__(self, form: ufl.Form, u: fem.Function) -> None:
        check_linear_form(form, u, "loads")
        self._constants, self._varies = form.constants(), bool(form.coefficients())
        self._forms, self.last = fem.form(compilable(form.integrals())), np.zeros_like(u.x.array)
        self._seen: list[bytes] | None = None

    def __call__(self) -> Array:
        """This rank's own part, still to be summed over the ranks that share a node."""
        values = [constant.value.tobytes() for constant in self._constants]
        if self._varies or values != self._seen:
            self.last[:], self._seen = 0, values
            for form in self._forms:
                fem.assemble_vector(self.last, form)
        return self.last


class Dynamics:
    """A body in motion. `time`, `velocity` (a function like u) and u are current after every step."""

    dt: float
    # The keys of a checkpoint, and the attributes that they hold.
    _ARRAYS = {"displacement": "_x", "velocity": "_v", "acceleration": "_a"}
    _NUMBERS = {"time": "time", "steps": "steps", "dt": "dt"} | {
        key: f"_{key}" for key in ("initial_energy", "peak_energy", "peak_work")
    }

    def __init__(
        self,
        u: fem.Function,
        materials: Sequence[Material],
        velocity: Any,
        bcs: Sequence[fem.DirichletBC] | None,
        on_time: Callable[[float], None] | None,
        dt: float | None,
        allow_out_of_range: bool,
    ) -> None:
        check_materials(u, materials)
        self.u, self.materials, self.allow_out_of_range = u, materials, allow_out_of_range
        self.time, self.steps = 0.0, 0
        self._u, self._comm, self._on_time = materials[0].u, materials[0].u.comm, on_time
        if self._u.part is not None:
            raise InputError("dynamics takes a displacement alone, not a mixed function")
        if dt is not None and not 0 < dt < math.inf:
            raise InputError(f"the time step must be positive, not {dt}")
        self._owned = self._u.owned_nodes * self._u.dimension
        self._force = fem.Function(u.function_space).x
        self._constraints, self.mass = Constraints(u, bcs), self._lump_mass()
        self.velocity = fem.Function(u.function_space, name="velocity")
        with together(self._comm):
            self._set_velocity(velocity)
        self._x, self._v = u.x.array[: self._owned], self.velocity.x.array[: self._owned]
        self._a = np.zeros(self._owned)
        self._sums = np.zeros(4)  # this rank's share of EXTERNAL and the losses
        self._initial_energy = self._peak_energy = self._peak_work = 0.0

    def _lump_mass(self) -> Array:
        check_cover(self.materials)
        mass = self._force.array
        mass[:] = np.sum([m.elements.nodal_mass() for m in self.materials], axis=0).repeat(self._u.dimension)
        self._force.scatter_reverse(la.InsertMode.add)
        return mass[: self._owned].copy()

    def _set_velocity(self, velocity: Any) -> None:
        if isinstance(velocity, fem.Function) or callable(velocity):
            self.velocity.interpolate(velocity)
        elif np.shape(velocity) == (self._u.dimension,):
            self.velocity.x.array.reshape(-1, self._u.dimension)[:] = velocity
        elif velocity is not None:
            raise InputError(
                f"the velocity is a vector of {self._u.dimension} components, a fem.Function or a callable"
            )
        if not np.isfinite(self.velocity.x.array).all():
            raise InputError("the initial velocity is not finite")

    def _loads_at(self, time: float) -> Array:
        """Let the user set the loads for `time`, and return the prescribed displacements."""
        if self._on_time:
            with together(self._comm):
                self._on_time(time)
        return self._constraints.target()

    def _impose_start(self) -> None:
        """Prescribed motion overrides the initial state."""
        dofs, instant = self._constraints.dofs, 1e-3 * self.dt
        later = self._loads_at(instant)[dofs]
        self._x[dofs] = self._loads_at(0.0)[dofs]
        self._v[dofs] = (later - self._x[dofs]) / instant
        self.u.x.scatter_forward()
        self.velocity.x.scatter_forward()

    def _open_ledger(self) -> None:
        ledger = self.ledger()
        self._initial_energy, self._peak_energy = ledger.kinetic + ledger.stored, 0.0
        rest = (np.abs(m.model.stress_and_tangent(np.eye(3))[1]).max() / m.model.density for m in self.materials)
        self._round_off = 1e-12 * max(rest) * float(total(self._comm, self.mass.sum()))

    def _surveys(self, *, stiffness: bool = False) -> list[tuple[Survey, float]]:
        with together(self._comm):
            return [material.elements.survey(stiffness=stiffness) for material in self.materials]

    def ledger(self, surveys: list[tuple[Survey, float]] | None = None) -> Ledger:
        d, stored = self._u.dimension, sum(survey.energy.sum() for survey, _ in surveys or self._surveys())
        momenta, moment = (self.mass * self._v).reshape(-1, d), np.zeros((3, 3))
        moment[:d, :d] = np.einsum("ni,nj->ij", self._u.coordinates + self._x.reshape(-1, d), momenta)
        spin = (moment - moment.T)[[1, 2, 0], [2, 0, 1]]
        kinetic = np.einsum("i,i", momenta.ravel(), self._v) / 2
        sums = total(self._comm, [kinetic, stored, *self._sums, *spin, *np.einsum("ni->i", momenta)])
        imbalance = sums[:6] @ [1, 1, -1, 1, 1, 1] - self._initial_energy
        return Ledger(self.time, *sums[:6].tolist(), float(imbalance), sums[9:], sums[6:9])  # type: ignore[call-arg]

    def _audit(self, surveys: list[tuple[Survey, float]]) -> Ledger:
        """Raise if the energy has drifted or a material has left its range."""
        ledger = self.ledger(surveys)
        self._peak_energy = max(self._peak_energy, ledger.kinetic + abs(ledger.stored))
        self._peak_work = max(self._peak_work, abs(ledger.external_work))
        supplied = abs(self._initial_energy) + self._peak_work + self._round_off
        # An unstable step balances its books too, but only by drawing on the integrator for more than was supplied.
        drift = abs(ledger.imbalance) / (self._peak_energy + supplied), -ledger.algorithmic / supplied
        if not (drift[0] <= DRIFT and drift[1] <= 1):
            raise SolveError(
                f"at time {self.time:.6g} the energy ledger has drifted: {supplied:.3g} was supplied, and the body "
                f"holds {ledger.kinetic + ledger.stored:.3g}, most densely in "
                f"{self.materials[0].most_strained_cell(surveys[0][0])}. The time step ({self.dt:.3g}) is too long, "
                "or the model's stress is not the derivative of its energy"
            )
        for material, (survey, _) in zip(() if self.allow_out_of_range else self.materials, surveys, strict=False):
            try:
                material.check_range(survey)
            except SolveError as error:
                raise type(error)(f"at time {self.time:.6g}, {error}") from None
        return ledger

    def _advance(self, dt: float, end: float) -> None:
        raise NotImplementedError

    def _publish(self) -> None:
        self.velocity.x.scatter_forward()
        for material in self.materials:
            material.update()

    def step(self) -> None:
        """Advance by `dt`."""
        with one_thread_each():
            self._advance(self.dt, self.time + self.dt)
        self._publish()

    def check_reachable(self, time: float) -> None:
        if not self.time - 1e-9 * self.dt <= time <= self.time + MAX_STEPS * self.dt:
            raise InputError(
                f"cannot advance from time {self.time:.6g} to {time:.6g}: that is backwards, or over {MAX_STEPS:.0e} "
                f"steps of {self.dt:.3g}. Check the units"
            )

    def advance_to(self, time: float, *, monitor: Callable[[], None] | None = None) -> Ledger:
        """Advance to exactly `time`, in even steps no longer than `dt`, and return the ledger there.

        `monitor` is called after each step. A run that cannot go on raises `SolveError` on every rank.
        """
        self.check_reachable(time)
        with one_thread_each():
            while (count := math.ceil((time - self.time) / self.dt - 1e-9)) > 0:
                dt = (time - self.time) / count
                self._advance(dt, time if count == 1 else self.time + dt)
                if monitor:
                    self._publish()
                    monitor()
        self._publish()
        return self._audit(self._surveys())

    def state(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """All that a run needs to go on: arrays over this rank's dofs, and numbers that every rank shares."""
        numbers = {key: np.asarray(getattr(self, name)).tolist() for key, name in self._NUMBERS.items()}
        arrays = {key: getattr(self, name) for key, name in self._ARRAYS.items()}
        return arrays, numbers | {"sums": total(self._comm, self._sums).tolist()}

    def restore(self, arrays: dict[str, Array], numbers: dict[str, Any]) -> None:
        for key, name in self._ARRAYS.items():
            getattr(self, name)[:] = arrays[key]
        for key, name in self._NUMBERS.items():
            setattr(self, name, numbers[key])
        self._sums[:] = numbers["sums"] if self._comm.rank == 0 else 0
        self.u.x.scatter_forward()
        self._loads_at(self.time)
        self._publish()
