"""Moving averages of a path's stress (section 2.4 of the paper)."""

import itertools
from dataclasses import replace

import numpy as np

from hmx_material.arrays import Array
from hmx_material.errors import InputError
from hmx_material.md.path import LoadPath
from hmx_material.mechanics.tensors import from_spectrum


def moving_average(series: Array, window: int) -> Array:
    """A centred mean over `window` rows. Near an end, the line fitted to the last window, so that a trend survives."""
    if window < 1:
        raise InputError(f"a filter's window is at least 1 row, not {window}")
    half = min(window // 2, (len(series) - 1) // 2)
    if half < 1:
        return series.copy()
    span = 2 * half + 1
    rows = series.reshape(len(series), -1)
    sums = np.concatenate([np.zeros_like(rows[:1]), np.cumsum(rows, axis=0)])
    middle = sums[span:] - sums[:-span]
    if span == window + 1:  # an even window stays centred if its two outer rows count half
        middle = (middle - (rows[: len(middle)] + rows[span - 1 :]) / 2) * span / window
    offsets = np.arange(-half, half + 1)
    first_slope, last_slope = (offsets @ end / (offsets @ offsets) for end in (rows[:span], rows[-span:]))
    middle = middle / span
    head = middle[0] + offsets[:half, None] * first_slope
    tail = middle[-1] + offsets[half + 1 :, None] * last_slope
    return np.concatenate([head, middle, tail]).reshape(series.shape)


def linear_filter(path: LoadPath, window: int = 300) -> LoadPath:
    """Average each component. Being linear, this gives the same tensor in every frame."""
    return replace(path, cauchy=moving_average(path.cauchy, window))


def _matching(axes: Array, guide: Array) -> tuple[Array, np.ndarray]:
    """Each frame of `axes`, reordered and with signs chosen to lie closest to `guide`; and the order."""
    orders = np.array(list(itertools.permutations(range(3))))
    overlap = guide.mT @ axes
    order = orders[(overlap[:, range(3), orders] ** 2).sum(axis=-1).argmax(axis=-1)]
    axes = np.take_along_axis(axes, order[:, None, :], axis=2)
    return axes * np.where((axes * guide).sum(axis=1, keepdims=True) < 0, -1, 1), order


def _guide_axes(smooth: Array) -> Array:
    """The principal axes of a smooth series, followed through crossing eigenvalues and flips."""
    axes = np.linalg.eigh(smooth)[1]
    matched, _ = _matching(axes[1:], axes[:-1])
    steps = (axes[1:].mT @ matched).round()  # signed permutations, mostly the identity
    changes = np.flatnonzero((steps != np.eye(3)).any(axis=(1, 2))) + 1
    basis = np.eye(3)
    for start, stop in zip(changes, [*changes[1:], len(axes)], strict=False):
        basis = steps[start - 1] @ basis
        axes[start:stop] = axes[start:stop] @ basis
    return axes


def spectral_filter(path: LoadPath, window: int = 300) -> LoadPath:
    """Average the principal stresses and their axes (Eq. 1).

    Each row's axes are matched to those of the linearly filtered stress, so that crossing eigenvalues, flipped axes
    and the noise near zero stress cannot scramble them. They are averaged as matrices and projected back onto the
    rotations, where Euler angles would wrap and lock.
    """
    values, axes = np.linalg.eigh(path.cauchy)
    axes, order = _matching(axes, _guide_axes(moving_average(path.cauchy, window)))
    left, _, right = np.linalg.svd(moving_average(axes, window))
    values = moving_average(np.take_along_axis(values, order, axis=1), window)
    return replace(path, cauchy=from_spectrum(values, left @ right))
