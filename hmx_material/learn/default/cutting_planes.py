"""Finding the states and waves at which a network comes closest to losing ellipticity."""

import numpy as np

from hmx_material.arrays import Array
from hmx_material.mechanics.acoustics import softest_wave
from hmx_material.mechanics.tensors import I, log_strain
from hmx_material.model import Model, Range


class Region:
    """A set of states in which a model should be elliptic, with a memory of its weakest ones."""

    walk = np.geomspace(0.25, 0.03, 12)  # the sizes of the steps downhill

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.weakest = np.empty((0, 3, 3))

    def sample(self, count: int) -> Array:
        raise NotImplementedError

    def nudge(self, F: Array, step: float) -> Array:
        """Random neighbours in the region; `step` is a share of its size."""
        raise NotImplementedError

    def search(self, model: Model, *, cloud: int, keep: int = 300) -> tuple[Array, Array, Array]:
        """The weakest states of a fresh cloud, each walked further downhill: their F, m ⊗ N and modulus."""

        def softest(F: Array, sweeps: int = 1) -> tuple[Array, Array, Array]:
            return softest_wave(model.stress_and_tangent(F)[1], directions=48, sweeps=sweeps)

        F = np.concatenate([self.weakest, self.sample(cloud)])
        modulus = softest(F, sweeps=0)[0]
        lowest = np.argsort(modulus)[:keep]
        F = F[lowest]
        modulus = softest(F)[0]
        for step in self.walk:
            trial = self.nudge(F, step)
            trial_modulus = softest(trial)[0]
            better = trial_modulus < modulus
            F[better], modulus[better] = trial[better], trial_modulus[better]
        self.weakest = F[self.rng.permutation(len(F))[: keep // 2]]
        modulus, m, N = softest(F, sweeps=4)
        return F, m[:, :, None] * N[:, None, :], modulus


class RangeRegion(Region):
    def __init__(self, range: Range, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.range = range

    def sample(self, count: int) -> Array:
        return self.range.sample(count, self.rng)

    def nudge(self, F: Array, step: float) -> Array:
        size = np.log(self.range.stretch[1] / self.range.stretch[0]) / 2
        return self.range.nearest(log_strain(F) + self.rng.normal(0, step * size, F.shape))


class BoxRegion(Region):
    """Random F = I + U(−size, size), such as Newton iterates may visit outside the range."""

    walk = np.full(2, 0.1)  # a long one ends in the box's corners, which chance never reaches and which cost accuracy

    def __init__(self, size: float, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.size = size

    def sample(self, count: int) -> Array:
        return I + self.rng.uniform(-self.size, self.size, (count, 3, 3))

    def nudge(self, F: Array, step: float) -> Array:
        return I + np.clip(F - I + self.rng.normal(0, step * self.size, F.shape), -self.size, self.size)
