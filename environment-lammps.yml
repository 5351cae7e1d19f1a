# LAMMPS lives apart: beside it, conda resolves dolfinx to an old release.
name: hmx-lammps
channels:
  - conda-forge
  - nodefaults
dependencies:
  - lammps=*=cpu_*
