"""Saying how to get an optional part that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

_DOLFINX = "dolfinx is not on PyPI; get it with `conda install -c conda-forge fenics-dolfinx=0.11 mpich petsc4py`"
_EXTRAS = {"torch": "train", "jinja2": "validate", "matplotlib": "validate"}
_EXTRAS |= dict.fromkeys(("gmsh", "h5py", "netCDF4", "pyvista", "vtkmodules", "yaml"), "fem")


@contextmanager
def explaining_missing_packages() -> Iterator[None]:
    """Turn a failed import of an optional package, within the block, into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in _EXTRAS:
            advice = f'run `pip install ".[{_EXTRAS[package]}]"` in a clone of hmx-material'
        elif package in ("dolfinx", "basix", "ufl", "mpi4py", "petsc4py"):
            advice = _DOLFINX
        else:
            raise
        raise ModuleNotFoundError(f"this needs {package}, which is not installed: {advice}", name=package) from None
