"""Tensors, symmetry groups, orientations and waves, in plain NumPy. It imports no other folder."""
