"""The default network, and its fit by Levenberg–Marquardt under ellipticity constraints.

Of `learn` it imports `calculus` and `samples`.
"""
