"""Fit the default network: first to the stress alone, and then in rounds that each add cuts for ellipticity."""

from typing import NamedTuple

import numpy as np
import torch

from hmx_material.console import Progress
from hmx_material.errors import InputError
from hmx_material.learn.default.cutting_planes import BoxRegion, RangeRegion, Region, find_cuts
from hmx_material.learn.default.network import ShallowNetwork
from hmx_material.learn.default.objective import Objective, descend
from hmx_material.learn.samples import Samples, stiffness_of
from hmx_material.md.recipe import DefaultNetwork, Recipe
from hmx_material.md.sources import Dataset
from hmx_material.mechanics.symmetry import rotations
from hmx_material.model import Description, Network, NetworkModel, Range

MAX_ROWS = 200_000
_CLEAN_SEARCHES = 5  # in a row, which end the fit; one search can miss a small pocket


class _Round(NamedTuple):
    steps: int
    cloud: int = 0  # states that are searched for cuts before the steps
    penalty: float = 0.0
    least_damping: float = 0.0
    may_be_last: bool = False


def _rounds(options: DefaultNetwork) -> list[_Round]:
    early = (options.rounds + 1) // 2
    rounds = [_Round(steps=options.iterations)]
    for number in range(1, options.rounds + 1):
        # The penalty starts gently, so that early cuts do not wrench the fit out of its basin.
        penalty = 0.01 / options.floor * min(1.4**number, 30)
        if number <= early:
            rounds.append(_Round(steps=4, cloud=6000, penalty=penalty))
        else:  # ever shorter steps, so that the fit closes its pockets and opens no new one
            damping = 0.1 * 1.4 ** min(number - early, 15)
            rounds.append(_Round(steps=2, cloud=40_000, penalty=penalty, least_damping=damping, may_be_last=True))
    return rounds


def _samples(datasets: list[Dataset]) -> Samples:
    stresses = np.concatenate([path.cauchy for data in datasets for path in data.training])
    samples = Samples.of(datasets, "cauchy", default_noise=0.02 * float(np.sqrt(np.mean(stresses**2))))
    if len(samples) > MAX_ROWS:
        raise InputError(f"the fit takes {MAX_ROWS} rows at most, not {len(samples)}; average them with `bin`")
    return samples


def fit_default(recipe: Recipe, datasets: list[Dataset], valid_range: Range, progress: Progress) -> Network:
    """The recipe's `[network]`, fitted to the training paths and kept elliptic in `valid_range`."""
    options = recipe.network
    group = rotations(recipe.crystal.symmetry)
    stiffness = stiffness_of(datasets)
    samples = _samples(datasets)
    units = options.units or (16 if len(group) <= 8 else 8)
    network = ShallowNetwork(options.inputs, units, group, stiffness, samples.F)
    objective = Objective(network, samples, options.floor, options.weight_decay)
    parameters = network.initial(torch.Generator().manual_seed(recipe.seed))
    network.export(parameters)  # refuses a network that is too large before any time is spent on it

    rng = np.random.default_rng(recipe.seed)
    regions: list[Region] = [RangeRegion(valid_range, rng)]
    if options.guard:
        regions.append(BoxRegion(options.guard, rng))
    rounds = _rounds(options)
    total = sum(round_.steps for round_ in rounds)
    damping = 1e3
    done = clean = 0
    status = ""
    for round_ in rounds:
        if round_.cloud:
            model = NetworkModel(network.export(parameters), valid_range, Description("", "", 1.0))
            cuts = find_cuts(model, regions, round_.cloud)
            softest = cuts.modulus.min()
            status = f", softest wave {softest:.3g} GPa"
            clean = clean + 1 if softest > 0.5 * options.floor * stiffness else 0
            if clean >= _CLEAN_SEARCHES and round_.may_be_last:
                break
            objective.add_cuts(parameters, cuts, round_.penalty)
        for _ in range(round_.steps):
            parameters, damping = descend(objective, parameters, max(damping, round_.least_damping))
            done += 1
            progress(done, total, f"stress error {objective.stress_error(parameters):.3g} GPa{status}")
    return network.export(parameters)
