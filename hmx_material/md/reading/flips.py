"""The changes of basis by which LAMMPS keeps each tilt under half a box length. Boxes are (rows, 3, 3)."""

import numpy as np

from hmx_material.arrays import Array, Indices
from hmx_material.mechanics.tensors import I


def _shape(box: Array) -> Array:
    """Each tilt in box lengths."""
    return box / np.diagonal(box, axis1=1, axis2=2)[:, :, None]


def _fraction(change: Array) -> Array:
    return np.abs(change - change.round())


def _two_rows_on(before: Array, now: Array) -> Array:
    """The shape that a steady shear leads to, flipped if it passes a half."""
    later = now + 2 * (now - before)
    return later - np.sign(later) * ((np.abs(now) <= 0.5) & (np.abs(later) > 0.5))


def averaged_over_a_flip(box: Array) -> Indices:
    """The rows that hold a mixture of the tilts before and after a flip, and so lie near neither neighbour."""
    if len(shape := _shape(box)) < 3:
        return np.empty(0, int)
    shape = np.concatenate([shape, [_two_rows_on(shape[-3], shape[-2])]])  # so that the last row has two neighbours
    flips = np.abs(shape[2:] - shape[:-2]) > 0.5  # between each row's neighbours
    rows = 1 + np.flatnonzero(flips.any(axis=(1, 2)))
    first = shape[rows] - shape[rows - 1]
    second = shape[rows + 1] - shape[rows]
    is_apart = np.minimum(_fraction(first), _fraction(second)) > _fraction(first + second) + 1e-3
    return rows[(is_apart & flips[rows - 1]).any(axis=(1, 2))]


def without_flips(box: Array) -> Array:
    """The boxes that the cell would have had if LAMMPS had never flipped it."""
    shape = _shape(box)
    flips = np.flatnonzero((np.abs(np.diff(shape, axis=0)) > 0.5).any(axis=(1, 2))) + 1
    box = box.copy()
    basis = I
    for start, stop in zip(flips, [*flips[1:], len(box)], strict=False):
        basis = np.linalg.solve(shape[start], shape[start - 1]).round() @ basis
        box[start:stop] = box[start:stop] @ basis
    return box
