"""Finding where a path stops being elastic (section 2.3.1 of the paper)."""

import numpy as np

from hmx_material.arrays import Array
from hmx_material.md.path import LoadPath
from hmx_material.mechanics.tensors import I, pressure, symmetric_part

_BINS = 48  # a slope is taken over 7 of the path's 48 parts
_WINDOW = 7
_LOST = 0.1  # of the initial slope


def _travel(path: LoadPath) -> tuple[Array, Array]:
    """The direction in F from the first row to the furthest, and the strain reached along it by each row."""
    change = path.F - path.F[0]
    direction = change[np.linalg.norm(change, axis=(1, 2)).argmax()]
    direction = direction / (np.linalg.norm(direction) or 1)
    return direction, np.maximum.accumulate((change * direction).sum(axis=(1, 2)))


def _first_loss(strain: Array, stress: Array) -> float:
    """Where the stress peaks before it first drops, or its slope falls under a tenth of the first, beyond noise."""
    bins = np.unique((strain / strain[-1] * _BINS).astype(int).clip(max=_BINS - 1), return_inverse=True)[1]
    x, y = (np.bincount(bins, values) / np.bincount(bins) for values in (strain, stress))
    if len(x) < 2 * _WINDOW:
        return np.inf
    noise = np.median(np.abs(np.diff(y, 2))) / (0.6745 * np.sqrt(6))
    xs, ys = (np.lib.stride_tricks.sliding_window_view(values, _WINDOW) for values in (x, y))
    offsets = xs - xs.mean(axis=1, keepdims=True)
    spread = (offsets**2).sum(axis=1)
    slopes = (offsets * ys).sum(axis=1) / spread
    errors = noise / np.sqrt(spread)
    initial = slopes[:_WINDOW].max()
    if initial < 5 * errors[0]:
        return np.inf
    peaks = np.maximum.accumulate(y)
    ends = [*np.flatnonzero(slopes + errors < _LOST * initial)[:1] + _WINDOW]  # of a window that has lost its slope
    ends += [*np.flatnonzero(y < peaks - 5 * noise - 1e-9 * initial)[:1] + 1]  # of a drop too short to fill one
    return float(x[(y >= peaks[min(ends) - 1] - 2 * noise - 1e-9 * initial).argmax()]) if ends else np.inf


def find_yield(path: LoadPath) -> int | None:
    """The first row at which the path has yielded or lost its stiffness, or None.

    It watches the stress that works along the path. Where a compression is mostly shear it watches the deviator too,
    since a rising pressure can hide a slip.
    """
    direction, strain = _travel(path)
    if strain[-1] <= 0:
        return None
    stresses = [(path.piola * direction).sum(axis=(1, 2))]
    shear = symmetric_part(direction) - np.trace(direction) / 3 * I
    if np.trace(direction) < 0 and np.linalg.norm(shear) > 0.5 * np.linalg.norm(symmetric_part(direction)):
        stresses.append(((path.cauchy + pressure(path.cauchy)[:, None, None] * I) * shear).sum(axis=(1, 2)))
    at = min(_first_loss(strain, stress) for stress in stresses)
    return int(np.searchsorted(strain, at)) if np.isfinite(at) else None


def cut_before_yield(path: LoadPath, margin: float = 0.01) -> LoadPath:
    """The path up to a strain `margin` before it yields. The paper's 10 ps are a strain of 0.01."""
    if len(path) < 2 * _WINDOW:
        return path.noted(f"it has under {2 * _WINDOW} rows, too few to look for a yield")
    if (row := find_yield(path)) is None:
        return path
    strain = _travel(path)[1]
    kept = int(np.searchsorted(strain, strain[row] - margin))
    return path[:kept].noted(
        f"yields at a strain of {strain[row]:.3f}, so the first {kept} of {len(path)} rows are kept"
    )
