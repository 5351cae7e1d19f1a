"""The states that a model answers for."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hmx_material.arrays import Array, Mask
from hmx_material.errors import InputError
from hmx_material.kernel.laws.bounds import Bounds
from hmx_material.kernel.loops.points import mark_inside
from hmx_material.mechanics.tensors import distortion_of_shape, from_spectrum, symmetric_part
from hmx_material.model.deformation import as_points

_MARGIN = 1e-4  # keeps the data's own extremes inside, round-off included


def _distortion(stretches: Array) -> Array:
    return distortion_of_shape((stretches**2).sum(axis=-1) / stretches.prod(axis=-1) ** (2 / 3))


@dataclass(frozen=True)
class Range:
    """Bounds on J, the principal stretches, the distortion and the rotation. The defaults admit any det F > 0.

    The distortion is √((J^(-2/3) tr C − 3) / 2), which for a small strain is the norm of its deviator.
    The rotation is the angle in degrees of Q in F = Q U, where U is upper triangular like an MD box.
    Only a model that is not objective by construction bounds it.
    """

    J: tuple[float, float] = (0.0, math.inf)
    stretch: tuple[float, float] = (0.0, math.inf)
    distortion: float = math.inf
    rotation: float | None = None

    def __post_init__(self) -> None:
        if not (0 <= self.J[0] < 1 < self.J[1] and 0 <= self.stretch[0] < 1 < self.stretch[1] and self.distortion > 0):
            raise InputError(f"a range must surround F = I, and this does not: {self}")

    @classmethod
    def around(cls, F: Array, *, rotation: float | None = None) -> "Range":
        """The range that just holds these states and F = I."""
        stretches = np.linalg.svd(F.reshape(-1, 3, 3), compute_uv=False)

        def span(values: Array) -> tuple[float, float]:
            return float(values.min(initial=1) * (1 - _MARGIN)), float(values.max(initial=1) * (1 + _MARGIN))

        distortion = float(_distortion(stretches).max() + _MARGIN)
        return cls(span(stretches.prod(axis=-1)), span(stretches), distortion, rotation)

    @property
    def is_bounded(self) -> bool:
        """Whether it bounds the stretches both ways, so that it can be searched."""
        return self.stretch[0] > 0 and self.stretch[1] < math.inf

    @property
    def bounds(self) -> Bounds:
        """For the kernel."""
        min_trace = -2.0 if self.rotation is None else 1 + 2 * math.cos(math.radians(self.rotation))
        return Bounds(
            min_J=float(self.J[0]),
            max_J=float(self.J[1]),
            min_C=float(self.stretch[0] ** 2),
            max_C=float(self.stretch[1] ** 2),
            max_shape=float((3 + 2 * self.distortion**2) ** 3),
            min_trace=min_trace,
        )

    def contains(self, F: ArrayLike) -> Mask:
        """Whether each F, (..., 3, 3), lies within it."""
        points, batch = as_points(F)
        inside = np.empty(len(points), dtype=bool)
        mark_inside(self.bounds, points, inside)
        return inside.reshape(batch)[()]

    def surely_holds(self, least_J: float, greatest_J: float, distortion: float) -> bool:
        """Whether every state within these extremes lies in the range. It costs nothing, and errs towards False."""
        if self.rotation is not None or not (
            self.J[0] < least_J and greatest_J < self.J[1] and distortion < self.distortion
        ):
            return False
        # The least distortion at which an isochoric stretch is s has the other two equal, at 1 / √s.
        low = self.stretch[0] / least_J ** (1 / 3)
        high = self.stretch[1] / greatest_J ** (1 / 3)
        reachable = [s for s in (low, high) if 0 < s < math.inf and distortion >= distortion_of_shape(s * s + 2 / s)]
        return low < 1 < high and not reachable

    def nearest(self, strain: Array) -> Array:
        """F for each logarithmic strain, scaled back to the boundary if it lies outside. F is upper triangular."""
        values, axes = np.linalg.eigh(symmetric_part(strain))
        with np.errstate(divide="ignore"):
            limits = np.log([self.stretch] * 3 + [self.J])
            logs = np.concatenate([values, values.sum(axis=-1, keepdims=True)], axis=-1)
            share = np.abs(np.where(logs < 0, limits[:, 0], limits[:, 1]) / logs).min(axis=-1, initial=1)
        values = values * share[..., None]
        for _ in range(8):  # the distortion is nearly linear along a ray, so this settles fast
            excess = np.maximum(_distortion(np.exp(values)) / self.distortion, 1)
            values = values / excess[..., None]
        return np.linalg.cholesky(from_spectrum(np.exp(2 * (1 - 1e-6) * values), axes)).mT

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Random states that fill the range. Many lie on its boundary, where a model is weakest."""
        from scipy.spatial.transform import Rotation  # here, since loading a model should not pay for it

        values = rng.uniform(math.log(self.stretch[0]), math.log(self.stretch[1]), (count, 3))
        return self.nearest(from_spectrum(values, Rotation.random(count, rng=rng).as_matrix()))

    def __str__(self) -> str:
        rotation = "" if self.rotation is None else f", rotation up to {self.rotation:.3g}°"
        return (
            f"J from {self.J[0]:.3f} to {self.J[1]:.3f}, stretches from {self.stretch[0]:.3f} to "
            f"{self.stretch[1]:.3f}, distortion up to {self.distortion:.3f}{rotation}"
        )
