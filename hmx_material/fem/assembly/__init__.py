"""Residual vectors and Jacobian matrices, from the compiled loops and from UFL.

Of `fem` it imports `material`.
"""
