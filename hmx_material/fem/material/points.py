"""The state at the quadrature points, and the largest stresses that they have had."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from mpi4py import MPI

from hmx_material.arrays import Array, Indices, Mask
from hmx_material.fem.material.elements import Census, Elements, new_records
from hmx_material.fem.parallel import together
from hmx_material.kernel.loops.peaks import QUANTITIES, Records
from hmx_material.mechanics import tensors


@dataclass(frozen=True)
class Points:
    """The quadrature points of the cells that one rank owns, a row each. Tensors are 3 × 3, in the mesh frame."""

    cell: Indices  # this rank's index of the point's cell
    position: Array  # at rest, (points, dimension)
    volume: Array  # at rest: the weight of the point in an integral
    F: Array
    P: Array
    in_range: Mask

    @classmethod
    def of(cls, elements: Elements) -> "Points":
        """At the present displacement."""
        count = len(elements.cells)
        each = len(elements.points)
        F = elements.deformation().swapaxes(1, 2).reshape(-1, 3, 3)[: count * each]
        R = elements.rotations().repeat(each, axis=0)
        model = elements.model
        return cls(
            cell=elements.cells.repeat(each),
            position=elements.positions(elements.cells).reshape(-1, elements.u.dimension),
            volume=elements.volumes().ravel(),
            F=R @ F @ R.mT,
            P=R @ model.stress(F) @ R.mT if count else F,
            in_range=model.in_range(F) if count else np.empty(0, bool),
        )

    @property
    def cauchy_stress(self) -> Array:
        """σ = P Fᵀ / J."""
        return tensors.cauchy_from_piola(self.F, self.P)

    @property
    def pressure(self) -> Array:
        """−tr σ / 3."""
        return tensors.pressure(self.cauchy_stress)

    @property
    def von_mises(self) -> Array:
        """√(3/2) times the norm of σ's deviator."""
        return tensors.von_mises(self.cauchy_stress)


@dataclass(frozen=True)
class Peak:
    """The largest value that a stress has had at any quadrature point."""

    value: float
    time: float
    position: list[float]  # of the point, at rest
    cell: int  # in the order in which the mesh was given


def _best(elements: Elements, records: Records, quantity: int) -> Peak:
    value = records.value[quantity]
    cell = elements.cells[min(records.cell[quantity], len(elements.cells) - 1)]
    return Peak(
        value=float(np.sqrt(value) if QUANTITIES[quantity] == "von_mises" else value) + 0.0,
        time=float(records.time[quantity]),
        position=elements.positions(np.array([cell]))[0, records.point[quantity]].tolist(),
        cell=int(elements.u.mesh.topology.original_cell_index[cell]),
    )


class PeakTracker:
    """The peaks of the pressure, the tension (minus the pressure) and the von Mises stress, over some materials."""

    def __init__(self, parts: Sequence[Elements]) -> None:
        self._parts = parts
        self._comm = parts[0].u.comm
        self.restore({})

    def restore(self, peaks: dict[str, Any]) -> None:
        """Go back to a `state`."""
        self._earlier = {name: Peak(**peak) for name, peak in peaks.items()}
        self._records = [new_records() for _ in self._parts]

    def state(self) -> dict[str, Any]:
        """The `peaks`, fit for JSON. Collective."""
        return {name: asdict(peak) for name, peak in self.peaks().items()}

    def records_at(self, time: float) -> list[Records]:
        """For each material, what its compiled loops must update in a state at `time`."""
        for records in self._records:
            records.now[0] = time
        return self._records

    def observe(self, time: float) -> list[Census]:
        """Count the present state as that at `time`, and return each material's census of it. Collective."""
        with together(self._comm):
            pairs = zip(self._parts, self.records_at(time), strict=True)
            return [elements.census(records=records) for elements, records in pairs]

    def peaks(self) -> dict[str, Peak]:
        """Over every rank and every state so far. Collective."""
        found = [
            (name, _best(elements, records, quantity))
            for elements, records in zip(self._parts, self._records, strict=True)
            for quantity, name in enumerate(QUANTITIES)
            if np.isfinite(records.value[quantity])
        ]
        peaks = dict(self._earlier)
        for name, peak in self._comm.allreduce(found, MPI.SUM):
            if name not in peaks or peak.value > peaks[name].value:
                peaks[name] = peak
        return peaks
