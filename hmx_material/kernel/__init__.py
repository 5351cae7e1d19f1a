"""Compiled energy, stress and tangent, and the loops over points, cells and nodes that use them.

All that imports numba is here. It imports `mechanics`.
"""
