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
  - numba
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
  - meshio  # writes meshes for the tests
  - pytest
  - hypothesis
  - ruff
  - mypy
