"""A user's own torch energy as a `Model`."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike

from hmx_material.arrays import Array, Mask
from hmx_material.errors import InputError
from hmx_material.learn import calculus
from hmx_material.model import Range
from hmx_material.model.deformation import as_points, check_points

_CHUNK = 1024  # points at a time, which bounds the memory of the graph


class TorchModel:
    """Stress and tangent by autograd, in float64, from a module or function that maps F (n, 3, 3) to ψ (n,).

    A module is copied, so later changes to the original do not reach the model.

    >>> model = TorchModel(lambda F: ((F.mT @ F - torch.eye(3)) ** 2).sum((1, 2)) / 4, density=1.0)
    >>> float(model.stress(2 * np.eye(3))[0, 0])
    6.0
    """

    def __init__(self, energy: calculus.Energy, *, density: float, range: Range | None = None) -> None:
        if not 0 < density < np.inf:
            raise InputError(f"the density must be positive, not {density}")
        if isinstance(energy, torch.nn.Module):
            energy = copy.deepcopy(energy).to("cpu", torch.float64).eval().requires_grad_(False)
        self._module = energy
        self.density = float(density)
        self.range = range or Range()

    def _energy(self, F: torch.Tensor) -> torch.Tensor:
        psi = self._module(F)
        if psi.numel() != len(F):
            raise InputError(f"an energy must give one number a point, but {tuple(F.shape)} gave {tuple(psi.shape)}")
        return psi.reshape(-1)

    def _map(self, F: ArrayLike, function: Callable[..., tuple[torch.Tensor, ...]], *orders: int) -> list[Array]:
        points, batch = as_points(F)
        check_points(points, batch)
        results = [np.empty((len(points), *[3] * order)) for order in orders]
        for start in range(0, len(points), _CHUNK):
            rows = slice(start, start + _CHUNK)
            for result, values in zip(results, function(self._energy, torch.tensor(points[rows])), strict=True):
                result[rows] = values.detach().numpy()
        return [result.reshape(batch + result.shape[1:])[()] for result in results]

    def energy(self, F: ArrayLike) -> Array:
        """ψ per unit of reference volume, (...), for F of shape (..., 3, 3)."""
        return self._map(F, lambda energy, points: (energy(points),), 0)[0]

    def stress(self, F: ArrayLike) -> Array:
        """The first Piola stress P = ∂ψ/∂F, (..., 3, 3)."""
        return self._map(F, calculus.energy_and_stress, 0, 2)[1]

    def stress_and_tangent(self, F: ArrayLike) -> tuple[Array, Array]:
        """P, and A[..., i, J, k, L] = ∂P_iJ/∂F_kL."""
        P, A = self._map(F, calculus.stress_and_tangent, 2, 4)
        return P, A

    def in_range(self, F: ArrayLike) -> Mask:
        """Whether each state lies in the model's range, (...)."""
        return self.range.contains(F)
