"""Opening a file of numbers, whichever kind it is."""

from pathlib import Path

from hmx_material.errors import InputError
from hmx_material.files import PathLike
from hmx_material.md.reading.delimited import read_delimited
from hmx_material.md.reading.lammps_dump import read_dump
from hmx_material.md.reading.lammps_log import is_log, read_log
from hmx_material.md.reading.table import Table

MAX_BYTES = 2**31  # some ten million rows


def read_tables(path: PathLike) -> list[Table]:
    """The tables in a LAMMPS log (one for each run), a dump, a `fix` output or a CSV file."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError("it is larger than 2 GiB; average it first, as `fix ave/time` does")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in text[:4096]:
            raise InputError("it is not UTF-8 text; save it as plain text or 'CSV UTF-8'")
        if text.startswith("ITEM:"):
            return [read_dump(text)]
        tables = list(read_log(text)) if is_log(text) else []
        if not tables and text.startswith("LAMMPS ("):
            raise InputError("this log holds no thermo output")
        return tables or list(read_delimited(text))
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None
