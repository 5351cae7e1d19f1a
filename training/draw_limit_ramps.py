"""Print the campaign that looks for the elastic limit: python -m training.draw_limit_ramps > training/md/limit.toml

Each ramp starts on the isotherm, and distorts the cell at constant volume in a random direction until it yields.
"""

from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.linalg import expm

from hmx_material.arrays import Array
from hmx_material.md import read_path

COUNT = 180
BLIND_EVERY = 6  # these ramps are set aside before any fit
VOLUMES = (0.776, 1.02)  # J, from 12 GPa to slight tension
DISTORTION = 0.22  # at the end of a ramp that never yields


def random_deviator(rng: np.random.Generator) -> Array:
    """A symmetric, traceless tensor of unit norm, uniform over the directions."""
    matrix = rng.normal(size=(3, 3))
    strain = matrix + matrix.T
    strain -= np.trace(strain) / 3 * np.eye(3)
    return strain / np.linalg.norm(strain)


def main() -> None:
    """Print the campaign."""
    states = read_path(Path(__file__).parent / "md/paths/isotherm.csv").F[::-1]
    isotherm = make_interp_spline(np.linalg.det(states), states, k=1)
    rng = np.random.default_rng(0)
    print("# From training/draw_limit_ramps.py. Run it with `hmx md run training/md/limit.toml --out FOLDER`.")
    print("run = [")
    for number in range(1, COUNT + 1):
        start = isotherm(rng.uniform(*VOLUMES))
        C = start.T @ expm(2 * DISTORTION * random_deviator(rng)) @ start
        end = np.linalg.cholesky(C).T
        name = f"{'limit' if number % BLIND_EVERY else 'blind'}_{number:03d}"
        ends = f"start = {(start.round(4) + 0).tolist()}, F = {(end.round(4) + 0).tolist()}"
        print(f'  {{ name = "{name}", seed = {1000 + number}, until_yield = true, {ends} }},')
    print("]")


if __name__ == "__main__":
    main()
