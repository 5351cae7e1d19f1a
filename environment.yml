# The development environment; `make` builds it into .conda/.
name: hmx-material
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - fenics-dolfinx=0.11
  - mpich
  - petsc4py
  - libblas=*=*openblas
  - h5py=*=mpi_mpich*
  - numba<0.69
  - scipy
  - pandas
  - pytorch-cpu
  - matplotlib-base
  - pillow
  - python-gmsh
  - pyvista
  - mesalib
  - pydantic
  - pint
  - pooch
  - typer
  - rich
  - safetensors
  - threadpoolctl
  - filelock
  - jinja2
  - pip
  - hatchling
  - meshio
  - netcdf4
  - pyyaml
  - uv  # builds the environment of the oldest supported releases
  - pytest
  - hypothesis
  - ruff
  - mypy
