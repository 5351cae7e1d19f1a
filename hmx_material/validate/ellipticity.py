"""Strong ellipticity by the three-step search of section 5.2."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import differential_evolution

from hmx_material.arrays import Array
from hmx_material.mechanics.acoustics import (
    acoustic_tensor,
    acoustic_tensors,
    hemisphere,
    smallest_eigenvalue,
    softest_wave,
)
from hmx_material.mechanics.tensors import I, from_voigt, log_strain, to_voigt
from hmx_material.model import Model, Range
from hmx_material.plots import Panel
from hmx_material.validate.check import Check


def _diagonal(Q: Array) -> Array:
    return np.minimum(np.minimum(Q[..., 0, 0], Q[..., 1, 1]), Q[..., 2, 2])


def _minor(Q: Array) -> Array:
    return np.array([Q[..., i, i] * Q[..., j, j] - Q[..., i, j] ** 2 for i, j in ((0, 1), (0, 2), (1, 2))]).min(axis=0)


def _determinant(Q: Array) -> Array:
    a, b, c, d, e, f = (Q[..., i, j] for i, j in ((0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)))
    return a * (b * c - d * d) - b * e * e - c * f * f + 2 * d * e * f


# Eq. 25 to 27. The least eigenvalue says the same, but is not drawn towards the states that are soft overall.
CRITERIA: dict[str, Callable[[Array], Array]] = {
    "f": _diagonal,
    "g": _minor,
    "d": _determinant,
    "eigenvalue": smallest_eigenvalue,
}
_POPULATION = 80


@dataclass(frozen=True)
class Weakest:
    """The least value of a criterion that the search found, and where."""

    value: float
    F: Array
    N: Array


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def search_ellipticity(model: Model, states: Range | Array, *, cloud: int = 12_000) -> dict[str, Weakest]:
    """The worst F and N for each criterion: over a whole range, or over the directions at the given states alone.

    Every state of a point cloud within 5% of the worst joins the first generation of a differential evolution.
    """
    rng = np.random.default_rng(0)
    domain = states if isinstance(states, Range) else None
    F = np.concatenate([[I], states.sample(cloud, rng)]) if isinstance(states, Range) else states.reshape(-1, 3, 3)
    directions = hemisphere(200)
    scans: dict[str, list[tuple[Array, Array]]] = {name: [] for name in CRITERIA}
    for block in np.array_split(F, len(F) // 128 + 1):
        Q = acoustic_tensors(model.stress_and_tangent(block)[1], directions)
        for name, criterion in CRITERIA.items():
            values = criterion(Q)
            scans[name].append((values.min(axis=1), directions[values.argmin(axis=1)]))

    def polish(criterion: Callable[[Array], Array], values: Array, N: Array) -> Weakest:
        order = values.argsort()
        close = int(np.count_nonzero(values <= values.min() + 0.05 * abs(values.min())))
        chosen = np.resize(order, max(close, _POPULATION))
        # A point of the search is N, then a logarithmic strain within the range or the number of a given state.
        where = to_voigt(log_strain(F[chosen]), "voigt") if domain else chosen[:, None] + 0.5
        reach = np.abs(np.log(domain.stretch)).max() if domain else 0.0
        bounds = [(-1.0, 1.0)] * 3 + ([(-reach, reach)] * 6 if domain else [(0.0, len(F) - 1e-6)])
        population = np.hstack([N[chosen], where])
        population[len(order) :, :3] += rng.normal(0, 0.1, population[len(order) :, :3].shape)

        def state(points: Array) -> tuple[Array, Array]:
            at = domain.nearest(from_voigt(points[..., 3:], "voigt")) if domain else F[points[..., 3].astype(int)]
            return at, _unit(points[..., :3])

        def objective(points: Array) -> Array:
            trial_F, trial_N = state(points.T)
            return criterion(acoustic_tensor(model.stress_and_tangent(trial_F)[1], trial_N))

        generations = max(20, 24_000 // len(population))
        options = {"strategy": "randtobest1bin", "recombination": 0.9, "tol": 1e-8, "updating": "deferred"}
        result = differential_evolution(
            objective, bounds, init=population, maxiter=generations, vectorized=True, polish=False, rng=rng, **options
        )
        return Weakest(float(result.fun), *state(result.x))

    return {name: polish(CRITERIA[name], *map(np.concatenate, zip(*scan, strict=True))) for name, scan in scans.items()}


def check_ellipticity(model: Model, domain: Range) -> Check:
    worst = search_ellipticity(model, domain)
    F = domain.sample(1500, np.random.default_rng(1))
    moduli = softest_wave(model.stress_and_tangent(F)[1])[0]
    softest = worst["eigenvalue"]
    panel = Panel(
        "the softest wave at random states of the range",
        "J",
        "least eigenvalue of the acoustic tensor",
        dots={"sample": (np.linalg.det(F), moduli), "worst found": ([np.linalg.det(softest.F)], [softest.value])},
    )
    summary = (
        f"Over the range, the least f, g and d are {worst['f'].value:.3g}, {worst['g'].value:.3g} and "
        f"{worst['d'].value:.3g}; all must be positive. The softest wave has a modulus of {softest.value:.3g}, at "
        f"F = {softest.F.round(3).tolist()} and N = {softest.N.round(3).tolist()}."
    )
    passed = all(weakest.value > 0 for weakest in worst.values()) and bool((moduli > 0).all())
    return Check("strong ellipticity", passed, summary, {name: vars(w) for name, w in worst.items()}, [panel])
