"""The next paths to run, where an ensemble of fits disagrees most: python -m training.choose_paths COUNT

It prints rows for training/md/campaign.toml. The test paths play no part.
"""

import sys
from pathlib import Path

import numpy as np

from hmx_material.learn.default.fit import fit_default
from hmx_material.md.path import predicted_cauchy
from hmx_material.md.recipe import DefaultNetwork, Recipe
from hmx_material.mechanics.tensors import log_strain
from hmx_material.model import Description, NetworkModel, Range

MEMBERS, CANDIDATES = 4, 1500


def main() -> None:
    recipe = Recipe.read(Path(__file__).with_name("beta-hmx.toml"))
    datasets = [source.load() for source in recipe.data]
    known = sum(path.name.startswith("mixed") for data in datasets for path in data.training)
    rng = np.random.default_rng(known)
    ends = np.eye(3) * rng.uniform(0.88, 1.06, (CANDIDATES, 3, 1)) + np.triu(
        rng.uniform(-0.12, 0.12, (CANDIDATES, 3, 3)), 1
    )
    F = np.eye(3) + np.array([0.4, 0.6, 0.8])[:, None, None, None] * (ends - np.eye(3))  # beyond that, many yield

    stresses = []
    for seed in range(MEMBERS):
        member = recipe.model_copy(update={"seed": seed, "network": DefaultNetwork(iterations=50, rounds=0)})
        network = fit_default(member, datasets, Range(), lambda *_: None)
        stresses.append(predicted_cauchy(NetworkModel(network, Range(), Description("", "", 1.0)), F))
    spread = np.sqrt(np.var(stresses, axis=0).mean(axis=(0, 2, 3)))

    half_turn, strains = np.diag([-1, 1, -1]), log_strain(ends)
    for number in range(known + 1, known + int(sys.argv[1]) + 1):
        best = spread.argmax()
        print(f'  {{ name = "mixed_{number:02d}", seed = {99 + number}, F = {ends[best].round(4).tolist()} }},')
        for image in (strains[best], half_turn @ strains[best] @ half_turn):  # one path informs its neighbours too
            spread *= 1 - np.exp(-((np.linalg.norm(strains - image, axis=(1, 2)) / 0.12) ** 2))


if __name__ == "__main__":
    main()
