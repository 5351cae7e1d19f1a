"""From a table's columns to F and the Cauchy stress."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from hmx_material.arrays import Array, Mask
from hmx_material.errors import InputError, under
from hmx_material.files import PathLike
from hmx_material.md.path import LoadPath
from hmx_material.md.reading.columns import ColumnMap
from hmx_material.md.reading.flips import averaged_over_a_flip, without_flips
from hmx_material.md.reading.formats import read_tables
from hmx_material.md.reading.recording import Hints, Recording, StrainKind, StressKind
from hmx_material.md.reading.runs import Runs, default_choice, record
from hmx_material.mechanics.tensors import I, cauchy_from_piola, from_spectrum, from_voigt, symmetric_part

_LEAST_LOAD = 0.005  # a strain that an equilibration can reach


def _deformation(kind: StrainKind, columns: Array, reference: Sequence[float] | None) -> Array:
    if kind == "F":
        return columns.reshape(-1, 3, 3)
    tensor = from_voigt(columns, "voigt")
    if kind == "F - I":
        return I + np.triu(tensor)
    if kind == "E":
        values, axes = np.linalg.eigh(I + 2 * tensor)
        return from_spectrum(np.sqrt(np.maximum(values, 0)), axes)
    box = without_flips(np.triu(tensor))
    if (np.abs(np.diff(np.log(columns[:, :3]), axis=0)) > np.log(1.9)).any():
        raise InputError("the box doubles or halves between two rows, as after `replicate`; choose among the `runs`")
    return box @ np.linalg.inv(box[0] if reference is None else np.triu(from_voigt(reference, "lammps")))


def _cauchy(kind: StressKind, F: Array, columns: Array) -> Array:
    if kind == "first-piola":
        return symmetric_part(cauchy_from_piola(F, columns.reshape(-1, 3, 3)))
    tensor = from_voigt(columns, "voigt")
    if kind == "second-piola":
        return cauchy_from_piola(F, F @ tensor)
    return -tensor if kind == "pressure" else tensor


def _joined(recordings: list[Recording]) -> Recording:
    if len({(recording.strain_kind, recording.stress_kind) for recording in recordings}) > 1:
        raise InputError("its runs record different quantities; choose among them with `runs`")
    return replace(
        recordings[0],
        strains=np.concatenate([recording.strains for recording in recordings]),
        stresses=np.concatenate([recording.stresses for recording in recordings]),
        notes=tuple(note for recording in recordings for note in recording.notes),
    )


def _usable_rows(recording: Recording, notes: list[str]) -> Mask:
    """Adds to the `notes` why the others are not."""
    usable = np.isfinite(recording.strains).all(axis=1) & np.isfinite(recording.stresses).all(axis=1)
    if not usable.all():
        notes.append(f"dropped {(~usable).sum()} blank or non-finite row(s), first at data row {usable.argmin() + 1}")
    if not usable.any():
        raise InputError("it has no whole, finite row")
    if recording.strain_kind == "box":
        boxes = recording.strains[usable]
        if (boxes[:, :3] <= 0).any():
            raise InputError("a box length is not positive")
        mixed = averaged_over_a_flip(np.triu(from_voigt(boxes, "voigt")))
        if len(mixed):
            notes.append(f"dropped {len(mixed)} row(s) that average the box over a tilt flip")
            usable[np.flatnonzero(usable)[mixed]] = False
    return usable


def _load_path(name: str, recording: Recording, notes: list[str], reference: Sequence[float] | None) -> LoadPath:
    usable = _usable_rows(recording, notes)
    F = _deformation(recording.strain_kind, recording.strains[usable], reference)
    inverted = np.flatnonzero(usable)[np.linalg.det(F) <= 1e-6]
    if len(inverted):
        raise InputError(f"det F is not positive in data row {inverted[0] + 1}; is it F − I?")
    cauchy = _cauchy(recording.stress_kind, F, recording.stresses[usable])
    return LoadPath(name, F, cauchy, (*notes, *recording.notes))


def _check_is_loaded(path: LoadPath, runs: Runs) -> None:
    """Where no commands are echoed, only the numbers can show that what was read led up to a run that was not."""
    later = [number for number in runs.faults if number > max(runs.recordings)]
    if later and not any(table.script.loads for table in runs.tables.values()):
        first, last = np.linalg.norm(path.cauchy[[0, -1]], axis=(1, 2))
        if last <= first or np.abs(path.F - I).max() < _LEAST_LOAD:
            raise InputError(f"it seems to equilibrate up to run {later[0] - 1}, and {runs.refusal(later)}")


def read_path(
    path: PathLike,
    *,
    units: str | None = None,
    columns: ColumnMap | None = None,
    zero: Sequence[str] = (),
    stress: StressKind | None = None,
    runs: int | Sequence[int] | None = None,
    reference: Sequence[float] | None = None,
    relaxed_only: bool = False,
) -> LoadPath:
    """Read a LAMMPS log, a `fix ave/time` or `fix print` table, or a CSV file, row for row.

    F comes from the box (Lx Ly Lz Xy Xz Yz), relative to its first row, or as it stands from F11 … or E11 ….
    Stress comes from the pressure (Pxx …), or from sigma11 …, P11 … or S11 …. Rows that cannot be used are left out,
    with a warning that also stands in the result's `notes`.

    Args:
        units: of the stress, or a LAMMPS unit style. Needed unless the log or the header states them.
        columns: the names of all columns in order, or a map from standard names to headers or positions (from 1).
        zero: names of columns that are absent because they are zero throughout.
        stress: what the stress columns hold, if their names do not settle it.
        runs: which runs of a log to join, counted from 1. By default, all that have the columns, from the
            first that deforms the box.
        reference: the stress-free box (lx, ly, lz, xy, xz, yz), if the first row is not that.
        relaxed_only: keep only the last row of each minimisation, as recipes do.
    """
    if stress not in (None, *get_args(StressKind)):
        raise InputError(f"stress is one of {', '.join(get_args(StressKind))}, not {stress!r}")
    if reference is not None and not (len(reference) == 6 and min(reference[:3]) > 0):
        raise InputError("the reference box is lx, ly, lz, xy, xz, yz, with positive lengths")
    tables = dict(enumerate(read_tables(path), start=1))
    if relaxed_only:
        tables = {n: replace(t, cells=t.cells.tail(1)) if t.minimisation else t for n, t in tables.items()}
    numbers = list(tables) if runs is None else np.atleast_1d(runs).tolist()
    if not numbers or not set(numbers) <= tables.keys():
        raise InputError(f"{path} has runs 1 to {len(tables)}, so runs={numbers} cannot be read")

    hints = Hints(units, columns, zero, stress)
    notes: list[str] = []
    with under(f"cannot make a load path of {path}"):
        found = record({number: tables[number] for number in numbers}, hints)
        if runs is not None and found.faults:
            raise found.refusal(list(found.faults))
        chosen = default_choice(found, notes, has_reference=reference is not None) if runs is None else found.recordings
        if hints.by_position and len({tuple(tables[number].names) for number in chosen}) > 1:
            raise InputError("its runs have different columns, so positions are ambiguous; choose among the `runs`")
        if dropped := sum(tables[number].dropped for number in chosen):
            notes.append(f"dropped {dropped} row(s) that were cut short, garbled or not data")
        load_path = _load_path(Path(path).stem, _joined(list(chosen.values())), notes, reference)
        _check_is_loaded(load_path, found)
    for note in load_path.notes:
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return load_path
