"""Tensors, symmetry groups, orientations and waves, in plain NumPy."""
