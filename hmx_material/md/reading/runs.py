"""Which runs of a log make up its load path. Runs are numbered from 1."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hmx_material.arrays import Array
from hmx_material.errors import InputError
from hmx_material.md.reading.recording import Hints, MissingColumnsError, Recording, recording_of
from hmx_material.md.reading.table import Table

THERMO_STYLE = "thermo_style custom step lx ly lz xy xz yz pxx pyy pzz pxy pxz pyz"
_LEAST_RELAXATION = 1e-3  # a change of the box's lengths that would matter to F


@dataclass
class Runs:
    """Each run's `recordings` or, where it has none, its `faults`."""

    tables: dict[int, Table]
    recordings: dict[int, Recording] = field(default_factory=dict)
    faults: dict[int, InputError] = field(default_factory=dict)

    def why_not(self, number: int) -> str:
        """Why a run cannot be used."""
        return f"{self.faults[number]} (its columns are {', '.join(self.tables[number].names)})"

    def refusal(self, among: Sequence[int]) -> InputError:
        """For the one of these faulty runs that matters most: one that deforms, and then the nearest to usable."""

        def rank(number: int) -> tuple[bool, int]:
            fault = self.faults[number]
            missing = len(fault.names) if isinstance(fault, MissingColumnsError) else 0
            return not self.tables[number].script.loads, missing

        number = min(among, key=rank)
        table = self.tables[number]
        message = self.why_not(number)
        if table.script.loads:
            message = f"in run {number}, which deforms the box, {message}"
        elif len(self.tables) > 1:
            message = f"in run {number}, {message}"
        if table.is_a_run and isinstance(self.faults[number], MissingColumnsError):
            message += f". Run it again with\n    {THERMO_STYLE}"
        return InputError(message)


def record(tables: dict[int, Table], hints: Hints) -> Runs:
    """Try to read each of the `tables`."""
    runs = Runs(tables)
    for number, table in tables.items():
        try:
            runs.recordings[number] = recording_of(table, hints)
        except InputError as error:
            runs.faults[number] = error
    return runs


def _from_the_first_load(runs: Runs, first: int, notes: list[str]) -> dict[int, Recording]:
    chosen = {number: recording for number, recording in runs.recordings.items() if number >= first}
    earlier = [number for number in runs.recordings if number < first]
    if not earlier:
        return chosen
    notes.append(f"left out the equilibration before run {first}, which is the first to deform the box")
    table = runs.tables[first]
    if table.script.box_was_changed or table.minimisation:  # so its first row is already strained
        before = runs.recordings[earlier[-1]]
        return {earlier[-1]: replace(before, strains=before.strains[-1:], stresses=before.stresses[-1:])} | chosen
    return chosen


def _final_stress(recording: Recording) -> Array:
    return recording.stresses[len(recording.stresses) // 2 :].mean(axis=0)


def _check_first_box(runs: Runs, chosen: dict[int, Recording]) -> None:
    """F is measured from the first box. Where the commands leave it open whether that is at rest, the stress tells."""
    (number, first), *later = chosen.items()
    if not later or first.strain_kind != "box" or not len(first.stresses):
        return
    next_number, following = later[0]
    left = np.linalg.norm(_final_stress(first))
    if runs.tables[number].script.box_was_changed and runs.tables[next_number].script.box_was_changed:
        if len(following.stresses) and left > np.linalg.norm(_final_stress(following) - _final_stress(first)) / 2:
            raise InputError(
                f"`change_box` has already strained run {number}, the first with the columns. Give the unstrained box "
                "as `reference`"
            )
    elif not any(table.script.loads for table in runs.tables.values()):
        has_moved = np.abs(first.strains[-1, :3] - first.strains[0, :3]) > _LEAST_RELAXATION * first.strains[0, :3]
        if has_moved.any() and left < np.linalg.norm(first.stresses[0]) / 2:
            raise InputError(
                f"run {number} seems to be an equilibration, since its stress falls; choose among the `runs`"
            )


def default_choice(runs: Runs, notes: list[str], *, has_reference: bool) -> dict[int, Recording]:
    """All that have the columns, from the first that deforms the box. Adds to the `notes` what is left out."""
    loading = [number for number, table in runs.tables.items() if table.script.loads]
    usable = [number for number in loading if number in runs.recordings]
    if not runs.recordings or (loading and not usable):
        raise runs.refusal(list(runs.faults))
    if loading and min(runs.recordings) > loading[0] and not has_reference:
        is_relative = runs.recordings[usable[0]].strain_kind == "box"
        if is_relative and not runs.tables[loading[0]].script.box_was_changed:
            raise runs.refusal(loading[:1])  # without it, the unstrained box is not known
    notes += [f"left out run {number}: {runs.why_not(number)}" for number in runs.faults]
    chosen = _from_the_first_load(runs, loading[0], notes) if loading else runs.recordings

    scripts = {number: runs.tables[number].script for number in chosen}
    first = min(chosen)
    for number, script in scripts.items():
        if script.simulation != scripts[first].simulation:
            raise InputError(
                f"its runs {first} and {number} are separate simulations, as after `clear`; choose among the `runs`"
            )
    if all(script.only_equilibrates and chosen[number].strain_kind == "box" for number, script in scripts.items()):
        raise InputError("it is an equilibration: no run deforms the box. To read it all the same, name its `runs`")
    if not has_reference:
        _check_first_box(runs, chosen)
    return chosen
