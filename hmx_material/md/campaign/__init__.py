"""Making MD data: what to run, and running it in LAMMPS.

It imports nothing else of `md`.
"""
