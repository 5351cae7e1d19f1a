"""From a table's columns to F and the Cauchy stress."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np

from hmx_material.arrays import Array
from hmx_material.errors import InputError
from hmx_material.files import PathLike
from hmx_material.md.path import LoadPath
from hmx_material.md.reading.columns import Column, ColumnMap, find_columns, in_gpa, standard_name
from hmx_material.md.reading.flips import averaged_over_a_flip, without_flips
from hmx_material.md.reading.formats import read_tables
from hmx_material.md.reading.table import Table
from hmx_material.mechanics.tensors import ORDERS, I, cauchy_from_piola, from_spectrum, from_voigt, symmetric_part

StressKind: TypeAlias = Literal["cauchy", "pressure", "first-piola", "second-piola"]

_FULL, _SYMMETRIC = [i + j for i in "123" for j in "123"], ORDERS["voigt"]
_BOX = ["lx", "ly", "lz", "yz", "xz", "xy"]
_AUTHORS = ["case", "Temp", "Pressure"]  # the paper's files, whose e is F − I and whose s is the Cauchy stress


class _Reader:
    """One table's deformation and stress, as recorded."""

    def __init__(
        self, table: Table, mapping: ColumnMap | None, zero: Sequence[str], stress: StressKind | None, units: str | None
    ) -> None:
        self.table, self.columns = table, find_columns(table, mapping)
        self.zero = {standard_name(name) for name in zero} | set(_BOX[3:] if table.orthogonal else ())
        authors = mapping is None and table.names[1:4] == _AUTHORS
        self.kind, strain_names = self._strain_columns()
        symbol = self._stress_symbol(stress, mapping)
        self.stress = stress or self._stress_kind(symbol, authors)
        stress_names = self._names(symbol, _FULL if self.stress == "first-piola" else _SYMMETRIC)
        if missing := [name for name in strain_names + stress_names if name not in self.columns.keys() | self.zero]:
            hint = '; if these six are a pressure, give stress="pressure"' if missing == ["p21", "p31", "p32"] else ""
            raise InputError(f"the columns {', '.join(map(self._as_usually_written, missing))} are missing{hint}")
        for name in strain_names if self.kind != "box" else ():
            if name in self.columns and self.columns[name].unit == "%":
                raise InputError(f"{name.upper()} is in per cent; give it as a plain number")
        is_run = table.unit_style and "Step" in table.names and not table.minimisation
        if is_run and (np.diff(table["Step"]) == 0).any():
            raise InputError("a step repeats within a run, so `fix print` rows lie among its own; add `screen no`")
        if self.stress is None:
            raise InputError('s11 … may be either stress: give stress="cauchy" or stress="second-piola"')
        if self.kind == "E" and self.stress != "second-piola" and not authors:
            raise InputError("E does not fix the rotation, so it needs the second Piola stress, in columns S11 …")
        if authors and self.kind == "E":
            self.kind = "F - I"
        values = self._values(strain_names + stress_names)
        factors = [self._factor(name, "GPa" if authors else units) for name in stress_names]
        self.strains, self.stresses = values[:, : len(strain_names)], values[:, len(strain_names) :] * factors

    def _names(self, symbol: str, components: Sequence[str] = _SYMMETRIC) -> list[str]:
        """A symmetric tensor may come as either triangle."""
        mirror = components is _SYMMETRIC
        names = [(symbol + ij, symbol + ij[::-1]) for ij in components]
        return [b if mirror and a not in self.columns and b in self.columns else a for a, b in names]

    def _strain_columns(self) -> tuple[str, list[str]]:
        """The set of columns that is most complete."""
        sets = {"F": self._names("f", _FULL), "box": _BOX, "E": self._names("e")}
        shares = {kind: np.mean([name in self.columns for name in names]) for kind, names in sets.items()}
        kind = max(shares, key=lambda kind: shares[kind])
        kind = "box" if self.table.from_lammps and not shares[kind] else kind
        return kind, sets[kind]

    def _stress_symbol(self, stress: StressKind | None, mapping: ColumnMap | None) -> str:
        """Of several whole sets of columns: one that the user mapped, that suits `stress`, or that has units."""
        usual = {"cauchy": "sigma", "second-piola": "s"}.get(stress or "", "p" if stress else None)
        mapped = {standard_name(name) for name in mapping or ()}

        def merit(symbol: str) -> tuple[int, bool, bool, bool]:
            found = [name for name in self._names(symbol) if name in self.columns]
            has_unit = any(self.columns[name].unit for name in found)
            return len(found), bool(mapped.intersection(found)), symbol == usual, has_unit

        return max(("p", "sigma", "s") if self.kind == "box" else ("sigma", "p", "s"), key=merit)

    def _stress_kind(self, symbol: str, authors: bool) -> StressKind | None:
        if symbol == "p":
            is_full = all(f"p{ij}" in self.columns for ij in _FULL)
            return "pressure" if self.kind == "box" or (self.table.from_lammps and not is_full) else "first-piola"
        if symbol == "sigma" or authors:
            return "cauchy"
        # In MD scripts, exx and sxx are mostly an engineering strain and the Cauchy stress.
        is_numbered = not any(re.search("[xyz]{2}", name.lower()) for name in self.table.names)
        return "second-piola" if self.kind == "E" and is_numbered else None

    def _as_usually_written(self, name: str) -> str:
        if self.stress == "pressure" and name[0] == "p":
            name = name.translate(str.maketrans("123", "xyz"))
        return name if name.startswith("sigma") else name.capitalize()

    def _values(self, names: list[str]) -> Array:
        present = [name in self.columns for name in names]
        if repeated := [name for name in names if name in self.columns and self.columns[name].repeated]:
            raise InputError(f"more than one column could be {repeated[0]}; choose one by position, with `columns`")
        values = np.zeros((len(self.table), len(names)))
        values[:, present] = self.table.numbers([self.columns[name].index for name in names if name in self.columns])
        return values

    def _factor(self, name: str, units: str | None) -> float:
        stated = self.columns.get(name, Column(0, units or "GPa")).unit
        if stated and units and in_gpa(stated) != in_gpa(units):
            raise InputError(f"the file gives its units as '{stated}', which is not '{units}'")
        if not (unit := stated or units):
            raise InputError('it does not state the units of its stress: give them, as in units="GPa" or units="metal"')
        return in_gpa(unit)


def _deformation(kind: str, columns: Array, reference: Sequence[float] | None) -> Array:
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


def _cauchy(kind: StressKind | None, F: Array, columns: Array) -> Array:
    if kind == "first-piola":
        return symmetric_part(cauchy_from_piola(F, columns.reshape(-1, 3, 3)))
    tensor = from_voigt(columns, "voigt")
    return cauchy_from_piola(F, F @ tensor) if kind == "second-piola" else -tensor if kind == "pressure" else tensor


def _assemble(name: str, readers: list[_Reader], notes: list[str], reference: Sequence[float] | None) -> LoadPath:
    if len({(reader.kind, reader.stress) for reader in readers}) > 1:
        raise InputError("its runs record different quantities; choose among them with `runs`")
    strains, stresses = (np.concatenate([getattr(r, part) for r in readers]) for part in ("strains", "stresses"))
    finite = np.isfinite(strains).all(axis=1) & np.isfinite(stresses).all(axis=1)
    if dropped := sum(reader.table.dropped for reader in readers):
        notes.append(f"dropped {dropped} row(s) that were cut short, garbled or not data")
    if not finite.all():
        notes.append(f"dropped {(~finite).sum()} blank or non-finite row(s), first at data row {finite.argmin() + 1}")
    if not finite.any():
        raise InputError("it has no whole, finite row")
    if readers[0].kind == "box":
        if (strains[finite, :3] <= 0).any():
            raise InputError("a box length is not positive")
        if len(mixed := averaged_over_a_flip(np.triu(from_voigt(strains[finite], "voigt")))):
            notes.append(f"dropped {len(mixed)} row(s) that average the box over a tilt flip")
            finite[np.flatnonzero(finite)[mixed]] = False
    F = _deformation(readers[0].kind, strains[finite], reference)
    if len(bad := np.flatnonzero(np.linalg.det(F) <= 1e-6)):
        raise InputError(f"det F is not positive in data row {np.flatnonzero(finite)[bad[0]] + 1}; is it F − I?")
    return LoadPath(name, F, _cauchy(readers[0].stress, F, stresses[finite]), tuple(notes))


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
        runs: which runs of a log to join, counted from 1. By default, all that have the columns.
        reference: the stress-free box (lx, ly, lz, xy, xz, yz), if the first row is not that.
        relaxed_only: keep only the last row of each minimisation, as recipes do.
    """
    if stress not in (None, *get_args(StressKind)):
        raise InputError(f"stress is one of {', '.join(get_args(StressKind))}, not {stress!r}")
    tables = dict(enumerate(read_tables(path), start=1))
    runs = [runs] if isinstance(runs, int) else runs
    if reference is not None and not (len(reference) == 6 and min(reference[:3]) > 0):
        raise InputError("the reference box is lx, ly, lz, xy, xz, yz, with positive lengths")
    if relaxed_only:
        tables = {n: replace(t, cells=t.cells.tail(1)) if t.minimisation else t for n, t in tables.items()}
    if runs is not None and (not runs or not set(runs) <= tables.keys()):
        raise InputError(f"{path} has runs 1 to {len(tables)}, so runs={list(runs)} cannot be read")
    readers, faults = [], {}
    try:
        for number in runs or tables:
            try:
                readers.append(_Reader(tables[number], columns, zero, stress, units))
            except InputError as error:
                faults[number] = f"{error} (its columns are {', '.join(tables[number].names)})"
        by_position = columns and not (
            isinstance(columns, Mapping) and all(isinstance(c, str) for c in columns.values())
        )
        if by_position and len({tuple(reader.table.names) for reader in readers}) > 1:
            raise InputError("its runs have different columns, so positions are ambiguous; choose among the `runs`")
        if not readers or (runs and faults):
            raise InputError(min(faults.values(), key=lambda fault: fault.partition("(its")[0].count(",")))
        notes = [f"left out run {number}: {why}" for number, why in faults.items()]
        load_path = _assemble(Path(path).stem, readers, notes, reference)
    except InputError as error:
        raise InputError(f"cannot make a load path of {path}: {error}") from None
    for note in load_path.notes:
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return load_path
