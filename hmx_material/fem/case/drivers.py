"""Static and dynamic runs behind one face: advance, report, save and restore."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import ufl

from hmx_material.arrays import Array
from hmx_material.fem.case.build import Body, under
from hmx_material.fem.case.schema import Dynamic, Static
from hmx_material.fem.dynamics.explicit import ExplicitDynamics
from hmx_material.fem.dynamics.implicit import ImplicitDynamics
from hmx_material.fem.dynamics.scheme import Dynamics
from hmx_material.fem.statics.newton import NewtonProblem

Row: TypeAlias = dict[str, float]
State: TypeAlias = tuple[dict[str, Array], dict[str, Any]]


def _units(body: Body) -> tuple[str, str, str]:
    """GPa mm³, GPa mm² and their impulse over a µs; for each mm of thickness in a plane."""
    return ("J", "kN", "mN s") if body.dimension == 3 else ("J/mm", "kN/mm", "mN s/mm")


class StaticDriver:
    """Its time is the share of the load."""

    clock, velocity = "load [-]", None

    def __init__(self, body: Body, table: Static, note: Callable[[str], None]) -> None:
        self.body, self.note, self.steps = body, note, 0
        self.times = np.linspace(0, 1, table.steps + 1).tolist()
        residual = sum(ufl.inner(material.P, ufl.grad(body.v)) * material.dx for material in body.materials)
        self.problem = NewtonProblem(
            residual - body.loads if body.loads else residual,
            body.u,
            body.materials,
            bcs=body.bcs,
            allow_out_of_range=body.case.allow_out_of_range,
        )
        with under("fix"):
            self.problem.iteration.check_held()

    def label(self, time: float) -> str:
        return f"{time:.0%} of the load"

    def advance_to(self, time: float) -> Row:
        self.body.set_time(time)
        if time > 0:
            self.note(f"to {self.label(time)}:")
            self.problem.solve(monitor=lambda step: self.note(f"  {step}"))
            self.steps += len(self.problem.history)
        energy, force, _ = _units(self.body)
        row = {f"stored [{energy}]": sum(material.energy() for material in self.body.materials)}
        for number, bcs in enumerate(self.body.fixes, start=1):
            reaction = self.problem.reaction(*bcs)
            row |= {
                f"reaction fix{number} {axis} [{force}]": value for axis, value in zip("xyz", reaction, strict=False)
            }
        return row

    def state(self) -> State:
        return {"displacement": self.body.u.x.array}, {"steps": self.steps}

    def restore(self, arrays: dict[str, Array], numbers: dict[str, Any]) -> None:
        self.problem.iteration.move_to(arrays["displacement"])
        self.steps = numbers["steps"]


class DynamicDriver:
    clock = "time [us]"

    def __init__(self, body: Body, table: Dynamic) -> None:
        self.body, self.end, output = body, table.duration, body.case.output
        shared: dict[str, Any] = {"velocity": body.initial_velocity(), "bcs": body.bcs, "loads": body.loads}
        shared |= {"on_time": body.set_time, "dt": table.time_step, "allow_out_of_range": body.case.allow_out_of_range}
        shared |= table.model_dump(include={"viscosity", "spectral_radius"}, exclude_none=True)
        with under("dynamic"):
            self.run: Dynamics = (
                ExplicitDynamics(body.u, body.materials, walls=body.walls, **shared)
                if table.scheme == "explicit"
                else ImplicitDynamics(body.u, body.materials, **shared)
            )
            self.run.check_reachable(self.end)
        if table.time_step:  # sample after whole steps, so that they are as long as was asked
            stride = table.time_step * math.ceil(self.end / table.time_step / output.samples - 1e-9)
            self.times = [*(stride * n for n in range(math.ceil(self.end / stride - 1e-9))), self.end]
        else:  # a whole number of samples to each frame
            per_frame = max(min(output.samples, int(self.end / self.run.dt)) // output.frames, 1)
            self.times = np.linspace(0, self.end, per_frame * output.frames + 1).tolist()
        self.velocity, self.state, self.restore = self.run.velocity, self.run.state, self.run.restore

    @property
    def steps(self) -> int:
        return self.run.steps

    def label(self, time: float) -> str:
        return f"t = {time:.4g} us"

    def advance_to(self, time: float) -> Row:
        ledger, (energy, _, impulse) = dict(vars(self.run.advance_to(time))), _units(self.body)
        _, momentum, spin = (ledger.pop(name) for name in ("time", "momentum", "angular_momentum"))
        row = {f"{name} [{energy}]": value for name, value in ledger.items()}
        row |= {f"momentum {axis} [{impulse}]": value for axis, value in zip("xyz", momentum, strict=False)}
        return row | {f"angular momentum {axis} [mm {impulse}]": value for axis, value in zip("xyz", spin, strict=True)}
