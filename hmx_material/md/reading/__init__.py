"""From a LAMMPS log or a table of numbers to a load path.

Of `md` it imports `path`.
"""
