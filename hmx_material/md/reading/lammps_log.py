"""The thermo output in a LAMMPS log or screen file, run by run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from hmx_material.md.reading.script import COMMANDS, Script
from hmx_material.md.reading.table import Table

_NUMBER = r"[-+]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+|nan|inf)"
_MEMORY = r"(?:Per MPI rank memory|Memory usage per processor)"
_MULTI = r"-+ Step +(\d+) -+ CPU"
_ROW = r"(?:WARNING[^\n]*\n)*+ *\d[-+.\deE]* +[-+\d]"
_NOT_A_ROW = r"(?:WARNING|ERROR|Loop time|keywords:|---)"
# The line that opens a run: a YAML header, a header of one-line output, or the first banner of `multi` output.
_OPENING = re.compile(
    rf"\n(?:keywords: *\[(?P<yaml>[^\n]*)\]|(?P<step> *Step(?: +[^\s=:]+)+ *)(?=\n{_ROW})|(?P<multi>{_MULTI})"
    rf"|{_MEMORY}[^\n]*(?:\nWARNING[^\n]*)*+\n(?!{_NOT_A_ROW})(?P<custom> *[A-Za-z][^\n]*)"
    r"|[ \t]*run[ \t][^\n]*pre[ \t]+no[^\n]*\n(?P<unprepared> *[A-Za-z][^\n]*)(?=\n *[-+\d]))"
)
_CLOSING = re.compile(r"\n(?:Loop time|\.\.\.|LAMMPS \()")
# Under `timer off` no line closes a run, so it lasts until the script is seen to go on.
_GOING_ON = re.compile(rf"\n(?:Minimization stats|Total wall time|[ \t]*(?:print|run|minimize|{COMMANDS})\s)")
_MINIMISED = re.compile(r"(?:\n\.\.\.)?(?:\nLoop time[^\n]*)?(?:\n[^\n]*){0,4}?\nMinimization stats")


def is_log(text: str) -> bool:
    """Whether it has any line that only LAMMPS's log or screen output has."""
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


def _yaml(keywords: str, body: str) -> Table:
    rows = re.findall(r"\n *- \[([^\n]*)", body)
    whole = [row.rstrip()[:-1].replace(",", " ") for row in rows if row.rstrip().endswith("]")]
    table = _one_line(re.findall(r"[^\s,'\"]+", keywords) or ["Step"], "\n".join(whole))
    return replace(table, dropped=len(rows) - len(table))


def _header(opening: re.Match[str]) -> str | None:
    """Of one-line output."""
    return opening["step"] or opening["custom"] or opening["unprepared"]


def _run(opening: re.Match[str], body: str) -> Table:
    if header := _header(opening):
        return _one_line(header.split(), body)
    return _multi(opening["multi"] + body) if opening["multi"] else _yaml(opening["yaml"], body)


def _openings(text: str) -> list[re.Match[str]]:
    """Every row of `multi` output has a banner, of which only the first opens a run."""
    openings: list[re.Match[str]] = []
    previous = None
    for opening in _OPENING.finditer(text):
        follows_a_banner = previous and previous["multi"] and opening["multi"]
        between = text[previous.end() : opening.start()] if previous and follows_a_banner else ""
        if not follows_a_banner or _CLOSING.search(between) or _GOING_ON.search(between):
            openings.append(opening)
        previous = opening
    return openings


def read_log(text: str) -> Iterator[Table]:
    """One table for each run. A run that crashed keeps its whole rows."""
    text, _, unfinished = ("\n" + text).rpartition("\n")  # a last line with no end may stop inside a number
    text += "\n"
    is_cut_in_a_row = unfinished.lstrip(" -[")[:1].isdigit()
    openings = _openings(text)
    ends = [*(opening.start() for opening in openings), len(text)]
    script = Script()
    commands = text[: ends[0]]
    for opening, end in zip(openings, ends[1:], strict=True):
        span = text[opening.end() : end] + "\n"
        header = _header(opening)
        # With `pre no`, nothing but its header again may announce a run.
        parts = re.split(rf"\n{re.escape(header)}(?=\n)", span) if header else [span]
        for part in parts:
            script = script.after(commands)
            closing = _CLOSING.search(part) or _GOING_ON.search(part)
            length = closing.start() if closing else len(part)
            commands = part[length:]
            table = _run(opening, part[:length])
            is_last = not closing and end == len(text) and part is parts[-1]
            yield replace(
                table,
                is_a_run=True,
                script=script,
                dropped=table.dropped + (is_last and is_cut_in_a_row),
                minimisation=bool(_MINIMISED.match(commands)),
            )
