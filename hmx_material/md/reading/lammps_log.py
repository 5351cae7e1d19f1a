"""The thermo output in a LAMMPS log or screen file, run by run, and the box in a dump."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from hmx_material.md.reading.table import Table
from hmx_material.mechanics.tensors import to_voigt

_NUMBER = r"[-+]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+|nan|inf)"
_MEMORY = r"(?:Per MPI rank memory|Memory usage per processor)"
_MULTI = r"-+ Step +(\d+) -+ CPU"
_ROW = r"(?:WARNING[^\n]*\n)*+ *\d[-+.\deE]* +[-+\d]"
_NOT_A_ROW = r"(?:WARNING|ERROR|Loop time|keywords:|---)"
# The line that opens a run: a YAML header, a header of one-line output, or the first banner of `multi` output.
_OPENING = re.compile(
    rf"\n(?:keywords: *\[(?P<yaml>[^\n]*)\]|(?P<step> *Step(?: +[^\s=:]+)+ *)(?=\n{_ROW})|(?P<multi>{_MULTI})"
    rf"|{_MEMORY}[^\n]*(?:\nWARNING[^\n]*)*+\n(?!{_NOT_A_ROW})(?P<custom> *[A-Za-z][^\n]*))"
)
_CLOSING = re.compile(r"\n(?:Loop time|\.\.\.|LAMMPS \()")
_MINIMISED = re.compile(r"(?:\n\.\.\.)?\nLoop time[^\n]*(?:\n[^\n]*){0,4}?\nMinimization stats")
_UNITS = re.compile(r"\n[ \t]*(?:units[ \t]+|Unit style *: *)([a-z]+)\b")
_BOX = re.compile(r"(orthogonal|triclinic) box|change_box[^\n#]*(triclinic)")
_COMPUTE = re.compile(r"\n[ \t]*compute[ \t]+(\w+)[ \t]+all[ \t]+pressure[ \t]+(?!NULL)\w+[ \t]*(?=[\n#])")


def is_log(text: str) -> bool:
    marks = ("LAMMPS (", "Loop time of", "Per MPI rank", "Memory usage per", "keywords: [", "----- CPU")
    return any(mark in text for mark in marks)


def _table(names: list[str], rows: list[str], dropped: int) -> Table:
    values = np.loadtxt(rows, ndmin=2, comments=None) if rows else np.empty((0, len(names)))
    return Table(names, pd.DataFrame(values), from_lammps=True, dropped=dropped)


def _one_line(names: list[str], body: str) -> Table:
    whole = re.compile(rf"[ \t]*+{_NUMBER}(?:[ \t]++{_NUMBER}){{{len(names) - 1}}}[ \t]*+", re.ASCII).fullmatch
    lines = [line for line in body.split("\n") if line.lstrip()[:1].isdigit() or whole(line)]
    for ending in (0, 1):  # mostly every row is whole, or all but a crashed run's last
        with suppress(ValueError):
            if (table := _table(names, lines[: len(lines) - ending], ending)).cells.shape[1] == len(names):
                return table
        if not lines or whole(lines[-1]):
            break
    rows = list(filter(whole, lines))
    return _table(names, rows, len(lines) - len(rows))


def _multi(body: str) -> Table:
    _, *parts = re.split(rf"{_MULTI}[^\n]*", body)
    pair = re.compile(rf"(?<!\S)([^\s=]++) *= *({_NUMBER})(?!\S)", re.ASCII)
    records = [
        {"Step": step} | dict(pair.findall(re.sub(r"\n(?:WARNING|ERROR)[^\n]*", "", text)))
        for step, text in zip(parts[::2], parts[1::2], strict=True)
    ]
    names = list(records[0])
    rows = [" ".join(record[name] for name in names) for record in records if record.keys() >= set(names)]
    return _table(names, rows, len(records) - len(rows))


def _run(opening: re.Match[str], body: str) -> Table:
    if opening["multi"]:
        return _multi(opening["multi"] + body)
    if opening["yaml"] is None:
        return _one_line((opening["step"] or opening["custom"]).split(), body)
    rows = re.findall(r"\n *- \[([^\n]*)", body)
    whole = [row.rstrip()[:-1].replace(",", " ") for row in rows if row.rstrip().endswith("]")]
    table = _one_line(re.findall(r"[^\s,'\"]+", opening["yaml"]) or ["Step"], "\n".join(whole))
    return replace(table, dropped=len(rows) - len(table))


def read_log(text: str) -> Iterator[Table]:
    """One table for each run. A run that crashed keeps its whole rows."""
    text, _, unfinished = ("\n" + text).rpartition("\n")  # a last line with no end may stop inside a number
    text += "\n"
    units, orthogonal, computes, position = None, False, ["thermo_press"], 0
    while opening := _OPENING.search(text, position):
        commands = text[position : opening.start()]
        units = [units, *_UNITS.findall(commands)][-1]
        computes += _COMPUTE.findall(commands)
        for box in _BOX.finditer(commands):
            orthogonal = box[1] == "orthogonal"
        closing = _CLOSING.search(text, opening.end())
        position = closing.start() if closing else len(text)
        later = _OPENING.finditer(text, opening.end(), position)
        position = next((match.start() for match in later if not (match["multi"] and opening["multi"])), position)
        table = _run(opening, text[opening.end() : position])
        yield replace(
            table,
            unit_style=units,
            orthogonal=orthogonal,
            pressure_computes=(*computes,),
            dropped=table.dropped + (position == len(text) and unfinished.lstrip(" -[")[:1].isdigit()),
            minimisation=bool(_MINIMISED.match(text, position)),
        )


def read_dump(text: str) -> Table:
    """The cell of each frame. A dump gives the cell's bounding box, from which the tilts must be taken off."""
    rows = []
    frame = r"ITEM: TIMESTEP\n(\d+)\n.*\n.*\nITEM: BOX BOUNDS(.*)\n((?:.*\n){3})"
    for step, style, bounds in re.findall(frame, text):
        numbers = np.array([[*line.split(), 0][:3] for line in bounds.splitlines()], dtype=float)
        if "abc" in style:  # a general triclinic box gives its edges, which the log's frame turns onto the axes
            rows.append([int(step), *to_voigt(np.linalg.cholesky(numbers @ numbers.T).T, "lammps")])
        else:
            low, high, (xy, xz, yz) = numbers.T
            overhang = np.array([np.ptp([0, xy, xz, xy + xz]), abs(yz), 0])
            rows.append([int(step), *(high - low - overhang), xy, xz, yz])
    names = ["Step", "Lx", "Ly", "Lz", "Xy", "Xz", "Yz"]
    return Table(names, pd.DataFrame(np.reshape(rows, (-1, 7))), from_lammps=True)
