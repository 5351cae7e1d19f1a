"""Checking the deformation gradients that users pass."""

import numpy as np
from numpy.typing import ArrayLike

from hmx_material.arrays import Array
from hmx_material.errors import DeformationError, InputError


def as_points(F: ArrayLike) -> tuple[Array, tuple[int, ...]]:
    """F as one contiguous list of points, and its batch shape."""
    if np.iscomplexobj(F):
        raise InputError("F must be real")
    array = np.asarray(F, dtype=np.float64)
    if array.shape[-2:] != (3, 3):
        raise InputError(f"F must have shape (..., 3, 3), not {array.shape}")
    return np.ascontiguousarray(array).reshape(-1, 3, 3), array.shape[:-2]


def bad_point(points: Array, batch: tuple[int, ...], point: int) -> DeformationError:
    """The error for a point whose F cannot be used."""
    name = f"F[{', '.join(map(str, np.unravel_index(point, batch)))}]" if batch else "F"
    F = points[point]
    cause = f"has det F = {np.linalg.det(F):.3g}, which must be positive" if np.isfinite(F).all() else "is not finite"
    return DeformationError(f"{name} {cause}: {F.tolist()}", point)


def check_points(points: Array, batch: tuple[int, ...]) -> None:
    """Raise a `DeformationError` for the first F that is not finite, or whose determinant is not positive."""
    with np.errstate(all="ignore"):
        J = np.linalg.det(points)
    if len(bad := np.flatnonzero(~(np.isfinite(points).all(axis=(1, 2)) & (J > 0)))):
        raise bad_point(points, batch, int(bad[0]))
