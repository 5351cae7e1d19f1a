"""Named columns from a file, before anything is known of their meaning."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from hmx_material.arrays import Array
from hmx_material.errors import InputError
from hmx_material.md.reading.script import Script

_BLANKS = ["", "nan", "-nan", "n/a", "#n/a", "na", "-", "#div/0!", "#num!", "#value!", "#ref!"]


@dataclass(frozen=True)
class Table:
    """One run of a log, or a whole CSV file."""

    names: list[str]
    cells: pd.DataFrame
    from_lammps: bool = False
    is_a_run: bool = False
    script: Script = field(default_factory=Script)
    dropped: int = 0  # rows that were cut short or garbled, or that are not data
    minimisation: bool = False
    may_end_in_a_number: bool = False  # its very last cell may have lost digits

    @property
    def has_header(self) -> bool:
        """Without one, the names are the positions, from 1."""
        return not all(map(str.isdigit, self.names))

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, name: str) -> Array:
        return self.numbers([self.names.index(name)])[:, 0]

    def numbers(self, columns: list[int]) -> Array:
        """These columns as floats. Blank cells, and rows of nothing but text, are NaN; other text is an error."""
        cells = self.cells.iloc[:, columns]
        if all(kind.kind in "fiu" for kind in cells.dtypes):
            return cells.to_numpy(dtype=float)
        text = cells.fillna("").astype(str).apply(lambda column: column.str.strip().str.replace("−", "-"))
        commas, points = (
            text.apply(lambda c, mark=mark: c.str.contains(mark)).to_numpy() for mark in (r"\d,\d", r"\.\d")
        )
        values = text.apply(lambda c: pd.to_numeric(c.str.replace(",", "."), errors="coerce")).to_numpy(dtype=float)
        blank = text.apply(lambda column: column.str.lower().isin(_BLANKS)).to_numpy()
        in_data = np.isfinite(values).any(axis=1, keepdims=True)
        faults = {"is not a number": np.isnan(values) & ~blank & in_data}
        if (points & in_data & (values != values.round())).any():
            faults["is ambiguous beside decimal points; save the numbers without separators"] = commas & in_data
        for cause, where in faults.items():
            for row, column in np.argwhere(where)[:1]:
                name = self.names[columns[column]]
                raise InputError(f"'{text.iat[row, column]}' in column {name}, data row {row + 1}, {cause}")
        return values
