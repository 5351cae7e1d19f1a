"""Fit the default network: Levenberg–Marquardt on the stress, and ellipticity by cutting planes."""

import numpy as np
import torch
from torch import Tensor
from torch.func import vjp

from hmx_material.arrays import Array
from hmx_material.console import Progress
from hmx_material.errors import InputError
from hmx_material.learn.default.cutting_planes import BoxRegion, RangeRegion, Region
from hmx_material.learn.default.network import ShallowNetwork
from hmx_material.learn.samples import Samples, stiffness_of
from hmx_material.md.recipe import Recipe
from hmx_material.md.sources import Dataset
from hmx_material.mechanics.symmetry import rotations
from hmx_material.model import Description, Network, NetworkModel, Range

MAX_ROWS = 200_000
_EARLY_STEPS, _LATE_STEPS = 4, 2  # in a round
_MAX_CUTS = 4000
_INNER_STEPS = 6
_SHARES = 0.5 ** torch.arange(10, dtype=torch.float64)  # of an inner step, among which its line search chooses


class _Objective:
    """The sum of squares of the stress misfit, of the weights, and of each cut's shortfall under the floor."""

    def __init__(self, network: ShallowNetwork, samples: Samples, floor: float, weight_decay: float) -> None:
        self.network, self.samples, self.floor = network, samples, floor
        self.data = network.probes(samples.F, samples.directions, order=1)
        self.mean = samples.stress.numel() ** -0.5
        self.decay = weight_decay / network.layer_size
        self.cut_states, self.cut_waves = samples.F[:1], samples.F[:1]  # a place holder, until there is a penalty
        self.cuts = network.probes(self.cut_states, self.cut_waves[:, None], order=2)
        self.penalty = 0.0

    def add_cuts(self, parameters: Tensor, F: Array, waves: Array) -> None:
        """Add constraints, and forget those that are furthest from binding."""
        states = torch.cat([self.cut_states, torch.tensor(F)])
        directions = torch.cat([self.cut_waves, torch.tensor(waves)])
        cuts = self.network.probes(states, directions[:, None], order=2)
        tightest = self.network.evaluate(parameters, cuts)[:, 0].argsort()[:_MAX_CUTS]
        self.cut_states, self.cut_waves, self.cuts = states[tightest], directions[tightest], cuts[tightest]

    def misfit(self, parameters: Tensor) -> Tensor:
        return self.mean * self.samples.misfit(self.network.stiffness * self.network.evaluate(parameters, self.data))

    def margins(self, parameters: Tensor) -> Tensor:
        """Of each cut over the floor, times the penalty."""
        return self.penalty * (self.network.evaluate(parameters, self.cuts)[:, 0] - self.floor)

    def cost(self, parameters: Tensor, misfit: Tensor, margins: Tensor) -> float:
        return float(torch.cat([misfit.flatten(), self.decay**0.5 * parameters, margins.clamp(max=0)]).square().sum())

    def linearise(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """JᵀJ of the misfit, and the Jacobian of the margins."""
        matrix, weights = np.zeros((len(parameters),) * 2), self.mean * self.network.stiffness / self.samples.noise
        for rows, part in self.network.jacobians(parameters, self.data):
            J = part.mul_(weights[rows, None, None]).flatten(0, 1).numpy()
            matrix += J.T @ J  # NumPy sees the symmetry, and does half the work
        slopes = torch.cat([part[:, 0] for _, part in self.network.jacobians(parameters, self.cuts)])
        return torch.from_numpy(matrix), self.penalty * slopes


def _best_step(matrix: Tensor, gradient: Tensor, slopes: Tensor, margins: Tensor, step: Tensor) -> Tensor:
    """Minimise ½ s · matrix s + gradient · s + ½ |min(margins + slopes s, 0)|² by Newton's method, from `step`.

    The cuts that the step would break are thus foreseen, and do not make it fail.
    """
    for _ in range(_INNER_STEPS):
        now = margins + slopes @ step
        G, descent = slopes[now < 0], -(matrix @ step + gradient + slopes.T @ now.clamp(max=0))
        change = torch.cholesky_solve(descent[:, None], torch.linalg.cholesky_ex(matrix + G.T @ G)[0])[:, 0]
        ahead = now + _SHARES[:, None] * (slopes @ change)
        smooth = _SHARES * (change @ (matrix @ step + gradient)) + _SHARES**2 / 2 * (change @ matrix @ change)
        best = (smooth + ahead.clamp(max=0).square().sum(1) / 2).argmin()
        step = step + _SHARES[best] * change
        if best == 0 and torch.equal(ahead[0] < 0, now < 0):
            break
    return step


def _descend(objective: _Objective, parameters: Tensor, damping: float) -> tuple[Tensor, float]:
    """One Levenberg–Marquardt step, bent to follow a curved valley. Returns the new parameters and damping."""
    (misfit, pull_back), margins = vjp(objective.misfit, parameters)[:2], objective.margins(parameters)
    cost, (matrix, slopes) = objective.cost(parameters, misfit, margins), objective.linearise(parameters)
    for _ in range(20):
        damped = matrix + (objective.decay + damping) * torch.eye(len(parameters), dtype=torch.float64)
        step, reached = torch.zeros_like(parameters), (misfit, margins)
        for _ in range(2):  # the second time, with what the linear model missed at the end of the first step
            gradient = pull_back(reached[0])[0] - matrix @ step + objective.decay * parameters
            step = _best_step(damped, gradient, slopes, reached[1] - slopes @ step, step)
            reached = objective.misfit(parameters + step), objective.margins(parameters + step)
        if objective.cost(parameters + step, *reached) < cost:
            return parameters + step, max(damping / 3, 1e-12)
        damping *= 4
    return parameters, 1.0


def fit_default(recipe: Recipe, datasets: list[Dataset], domain: Range, progress: Progress) -> Network:
    options, group, stiffness = recipe.network, rotations(recipe.crystal.symmetry), stiffness_of(datasets)
    rms = float(np.sqrt(np.mean(np.concatenate([path.cauchy for data in datasets for path in data.training]) ** 2)))
    samples = Samples.of(datasets, "cauchy", default_noise=0.02 * rms)
    if len(samples) > MAX_ROWS:
        raise InputError(f"the fit takes {MAX_ROWS} rows at most, not {len(samples)}; average them with `bin`")
    units = options.units or (16 if len(group) <= 8 else 8)
    network = ShallowNetwork(options.inputs, units, group, stiffness, samples.F)
    objective = _Objective(network, samples, options.floor, options.weight_decay)
    parameters, damping = network.initial(torch.Generator().manual_seed(recipe.seed)), 1e3
    network.export(parameters)  # refuses a network that is too large before any time is spent on it

    rng = np.random.default_rng(recipe.seed)
    regions: list[Region] = [RangeRegion(domain, rng), *([BoxRegion(options.guard, rng)] if options.guard else [])]
    early = (options.rounds + 1) // 2
    schedule = [options.iterations] + [_EARLY_STEPS] * early + [_LATE_STEPS] * (options.rounds - early)
    done, total, status = 0, sum(schedule), ""
    clean = 0
    for round_, steps in enumerate(schedule):
        if round_:
            model = NetworkModel(network.export(parameters), domain, Description("", "", 1.0))
            found = [region.search(model, cloud=6000 if round_ <= early else 40_000) for region in regions]
            F, waves, modulus = map(np.concatenate, zip(*found, strict=True))
            softest = modulus.min()
            status = f", softest wave {softest:.3g} GPa"
            clean = clean + 1 if softest > 0.5 * options.floor * stiffness else 0
            if clean >= 5 and round_ > early:  # one search can miss a small pocket
                break
            objective.add_cuts(parameters, F, waves)
            # The penalty starts gently, so that early cuts do not wrench the fit out of its basin.
            objective.penalty = 0.01 / options.floor * min(1.4**round_, 30)
        # The late rounds take ever shorter steps, so that the fit closes its pockets and opens no new one.
        least_damping = 0.1 * 1.4 ** min(round_ - early, 15) if round_ > early else 0.0
        for _ in range(steps):
            parameters, damping = _descend(objective, parameters, max(damping, least_damping))
            error = (objective.misfit(parameters) * samples.noise[:, None]).norm()
            progress(done := done + 1, total, f"stress error {error:.3g} GPa{status}")
    return network.export(parameters)
