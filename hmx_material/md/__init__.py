"""Load paths: reading them, preparing them for training, and making them with LAMMPS.

It imports `mechanics` and `model`.
"""

from hmx_material.md.authors import authors_paths
from hmx_material.md.filters import linear_filter, spectral_filter
from hmx_material.md.path import LoadPath
from hmx_material.md.reading.formats import read_tables
from hmx_material.md.reading.load_path import read_path
from hmx_material.md.yielding import cut_before_yield, find_yield

__all__ = [
    "LoadPath",
    "authors_paths",
    "cut_before_yield",
    "find_yield",
    "linear_filter",
    "read_path",
    "read_tables",
    "spectral_filter",
]
