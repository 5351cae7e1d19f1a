"""A table with one row a line: CSV as spreadsheets save it, or the output of `fix ave/time` and `fix print`."""

import csv
import io
import re
import warnings

import pandas as pd

from hmx_material.errors import InputError
from hmx_material.md.reading.table import Table

_SEPARATORS = (";", "\t", "|", ",", " ")  # on a tie the earlier wins: "1,5;2,5" has decimal commas
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_COMMENT = r"[ \t]*#(?![A-Z/0]+[!?,;\t])"  # but a spreadsheet's #N/A or #DIV/0! is a cell
_PREAMBLE = 500  # lines in which the data must start


def _fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [name.strip('"') for name in re.findall(r"\S+(?:\s+[\[(][^\s\])]+[\])])?", line)]
    return [field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _count_numbers(line: str, separator: str) -> int:
    return 0 if re.match(_COMMENT, line) else sum(bool(_NUMBER.fullmatch(f)) for f in _fields(line, separator))


def _header(lines: list[str], separator: str, width: int) -> list[str]:
    """The column names in the lines above the data, each with its unit if a row of units follows it."""
    rows = [_fields(line.lstrip("# "), separator) for line in lines]
    least = width if separator == " " else width / 2  # with no mark for a gap, a short header cannot be placed
    rows = [(row + [""] * width)[:width] for row in rows if least <= sum(map(bool, row)) <= width]
    if not rows:
        return [str(column + 1) for column in range(width)]
    if len(rows) > 1 and len(set(rows[-1])) <= width / 2:  # units repeat, and names do not
        units = [unit.strip("[]()-") for unit in rows[-1]]
        return [
            f"{name} [{unit}]" if unit and name[-1:] not in "])" else name
            for name, unit in zip(rows[-2], units, strict=True)
        ]
    return rows[-1]


def read_delimited(text: str) -> Table:
    from_lammps = text.startswith(("# Time-averaged data", "# Fix print output"))
    cut_short = text[-1:] != "\n" and (from_lammps or bool(re.match(r"#.*\n# *step ", text)))
    if cut_short:
        text = text.rpartition("\n")[0]
    lines = [line[:20_000] for line in text.split("\n", _PREAMBLE)[:_PREAMBLE]]
    counts = {separator: [_count_numbers(line, separator) for line in lines] for separator in _SEPARATORS}
    separator = max(_SEPARATORS, key=lambda separator: sum(counts[separator]))
    if not (most := max(counts[separator])):
        raise InputError("it holds no rows of numbers")
    start = next(index for index, count in enumerate(counts[separator]) if count > most / 2)
    width = max(len(_fields(line, separator)) for line, n in zip(lines, counts[separator], strict=True) if n > most / 2)
    if separator == "\t" and any(
        " " in field for field in _fields(lines[start], "\t") if not re.search("[a-z:]", field)
    ):
        separator, width = " ", len(lines[start].split())
    body = "\n" * start + re.sub(rf"\n{_COMMENT}[^\n]*", "\n", text.split("\n", start)[-1])
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(
                io.BytesIO(body.encode()),  # a quarter of the size of a StringIO
                sep=r"\s+" if separator == " " else separator,
                names=range(width),
                index_col=False,
                skipinitialspace=separator != "\t",
                float_precision="round_trip",
                decimal="," if separator != "," and not re.search(r"\.\d", body) else ".",
            ).dropna(how="all")
    except pd.errors.ParserError as error:
        raise InputError(str(error).strip().removeprefix("Error tokenizing data. C error: ")) from None
    unusable = cells.iloc[:, -1].isna() & (separator == " ")  # which of its columns is missing cannot be told
    labels = cells.iloc[:, 0]
    if labels.dtype.kind not in "fiu" and _NUMBER.fullmatch(str(labels.iloc[0]).strip()):
        unusable |= labels.astype(str).str.fullmatch(r"\s*(?!nan|inf)[^\W\d]{3}.*", case=False)  # such as "Average"
    names = _header(lines[:start], separator, width)
    return Table(names, cells[~unusable], from_lammps=from_lammps, dropped=int(unusable.sum()) + cut_short)
