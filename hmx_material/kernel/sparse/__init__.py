"""Loops over sparse matrices of small blocks, and those of multigrid.

It imports the modules at the top of `kernel`.
"""
