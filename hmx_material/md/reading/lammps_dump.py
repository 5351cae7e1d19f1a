"""The box in each frame of a LAMMPS dump."""

import re

import numpy as np
import pandas as pd

from hmx_material.arrays import Array
from hmx_material.md.reading.table import Table
from hmx_material.mechanics.tensors import to_voigt

_FRAME = re.compile(r"ITEM: TIMESTEP\n(\d+)\n.*\n.*\nITEM: BOX BOUNDS(.*)\n((?:.*\n){3})")
_NAMES = ["Step", "Lx", "Ly", "Lz", "Xy", "Xz", "Yz"]


def _box(style: str, bounds: str) -> Array:
    numbers = np.array([[*line.split(), 0][:3] for line in bounds.splitlines()], dtype=float)
    if "abc" in style:  # a general triclinic box gives its edges, which the log's frame turns onto the axes
        return to_voigt(np.linalg.cholesky(numbers @ numbers.T).T, "lammps")
    low, high, tilts = numbers.T
    xy, xz, yz = tilts
    overhang = np.array([np.ptp([0, xy, xz, xy + xz]), abs(yz), 0])  # of the bounding box, which is what a dump gives
    return np.concatenate([high - low - overhang, tilts])


def read_dump(text: str) -> Table:
    """One row for each frame, with the columns that a log would have."""
    rows = [[int(step), *_box(style, bounds)] for step, style, bounds in _FRAME.findall(text)]
    return Table(_NAMES, pd.DataFrame(np.reshape(rows, (-1, len(_NAMES)))), from_lammps=True)
