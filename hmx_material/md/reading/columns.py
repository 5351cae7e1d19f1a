"""What a table's columns mean: their standard names, and the unit of their stress."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from hmx_material.errors import InputError
from hmx_material.md.reading.table import Table
from hmx_material.mechanics.tensors import ORDERS

ColumnMap: TypeAlias = Mapping[str, str | int] | Sequence[str]

STRESS_UNITS = {"GPa": 1.0, "MPa": 1e-3, "kPa": 1e-6, "Pa": 1e-9, "bar": 1e-4, "kbar": 0.1, "atm": 1.01325e-4}
UNIT_STYLES = {
    "real": 1.01325e-4,
    "metal": 1e-4,
    "si": 1e-9,
    "cgs": 1e-10,
    "electron": 1e-9,
    "micro": 1e-6,
    "nano": 1e-3,
}
_IN_GPA = {name.lower(): value for name, value in (STRESS_UNITS | UNIT_STYLES).items()}
_IN_GPA |= {"bars": 1e-4, "atmospheres": 1.01325e-4}
_WITH_UNIT = re.compile(rf"(.+?)\s*(?:[\[(]\s*([^\d\s\])][^\])]*?)\s*[\])]|[_/ ]\s*({'|'.join(STRESS_UNITS)}))", re.I)
_SYMBOLS = {"cauchy": "sigma", "sig": "sigma", "σ": "sigma"}


def in_gpa(unit: str) -> float:
    """One stress unit, or the pressure unit of one LAMMPS unit style, in GPa."""
    if unit.lower() not in _IN_GPA:
        choices = ", ".join(STRESS_UNITS | UNIT_STYLES)
        raise InputError(f"'{unit}' is no stress unit that can be turned into GPa; the choices are {choices}")
    return _IN_GPA[unit.lower()]


def standard_name(name: str) -> str:
    """'Pxy', 'v_P_12' and 'p 12' are all 'p12'."""
    name = re.sub(r"[\s_-]", "", re.sub(r"^[vc]_|^f_(?!\d\d$|[xyz]{2}$)", "", name.strip().lower()))
    if tensor := re.fullmatch(r"([fpes]|sigma|sig|cauchy|σ)([xyz]{2}|[123]{2})", name):
        return _SYMBOLS.get(tensor[1], tensor[1]) + tensor[2].translate(str.maketrans("xyz", "123"))
    return name


@dataclass(frozen=True)
class Column:
    index: int
    unit: str | None  # from the header, or from the log for LAMMPS's own pressure
    repeated: bool = False


def _describe(table: Table, index: int, header: str) -> tuple[str, Column]:
    compute = re.fullmatch(r"c_(\w+)\[([1-6])\]", header)
    if compute and compute[1] in ("thermo_press", *table.pressure_computes):
        return "p" + ORDERS["lammps"][int(compute[2]) - 1], Column(index, table.unit_style)
    if labelled := _WITH_UNIT.fullmatch(header.strip()):
        return standard_name(labelled[1]), Column(index, labelled[2] or labelled[3])
    # A variable may hold anything, so the log's units apply to LAMMPS's own keywords alone.
    return standard_name(header), Column(index, table.unit_style if re.fullmatch("P[xyz]{2}", header) else None)


def find_columns(table: Table, mapping: ColumnMap | None) -> dict[str, Column]:
    """The columns by standard name. `mapping` lists every column's name, or maps names to headers or positions."""
    headers = table.names
    if mapping is not None and not isinstance(mapping, Mapping):
        may_be_fewer = not (table.has_header or table.from_lammps)  # LAMMPS may have put the step first
        if len(mapping) > len(headers) or (len(mapping) < len(headers) and not may_be_fewer):
            raise InputError(f"{len(mapping)} columns are named, but the table has {len(headers)}")
        headers, mapping = list(mapping), None
    columns: dict[str, Column] = {}
    for index, header in sorted(enumerate(headers), key=lambda item: item[1].startswith(("v_", "c_", "f_"))):
        name, column = _describe(table, index, header)
        if name not in columns:
            columns[name] = column
        elif not header.startswith(("v_", "c_", "f_")):  # LAMMPS's own keyword outranks a variable of that name
            columns[name] = Column(index, column.unit, repeated=True)
    folded = [header.lower() for header in headers]
    for name, source in (mapping or {}).items():
        index = (
            source - 1 if isinstance(source, int) else folded.index(source.lower()) if source.lower() in folded else -1
        )
        if 0 <= index < len(headers):
            columns[standard_name(name)] = _describe(table, index, headers[index])[1]
        else:
            raise InputError(f"the column {source!r}, given for {name}, is missing")
    return columns
