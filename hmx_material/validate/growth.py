"""Convexity (Eq. 32) and growth (Eq. 33)."""

import numpy as np

from hmx_material.arrays import Array
from hmx_material.model import Model
from hmx_material.model.protocol import modulus_at_rest
from hmx_material.plots import Panel
from hmx_material.validate.check import Check


def check_convexity(model: Model, F: Array, rng: np.random.Generator) -> Check:
    """Reported and never required: no objective energy is convex in F under compression."""
    # Far pairs, and near ones that a small turn sets apart, which is how compression breaks convexity.
    spin = rng.normal(0, 0.02, F.shape)
    others = np.concatenate([rng.permutation(F), F + (spin - spin.mT) @ F])
    F = np.concatenate([F, F])
    gap = model.energy(others) - model.energy(F) - np.einsum("niJ,niJ->n", model.stress(F), others - F)
    share = float(np.mean(gap < -1e-12 * modulus_at_rest(model)))
    summary = (
        f"ψ(F′) − ψ(F) − P : (F′ − F) is negative for {share:.1%} of the pairs tried, and {gap.min():.3g} at worst. "
        "No objective energy is convex under compression, so this is not required."
    )
    return Check("convexity", share == 0, summary, {"share": share, "least_gap": gap.min()}, necessary=False)


def check_growth(model: Model) -> Check:
    """The energy must rise all the way, and by no less over the last decade of J than half the one before."""
    J = np.logspace(-0.1, -6.1, 61)
    shares = {"x": (1, 0, 0), "y": (0, 1, 0), "z": (0, 0, 1), "x and y": (1 / 2, 1 / 2, 0), "all axes": (1 / 3,) * 3}
    energy = {name: model.energy(J[:, None, None] ** np.array(share) * np.eye(3)) for name, share in shares.items()}
    failed = [
        name
        for name, psi in energy.items()
        if not ((np.diff(psi) > 0).all() and psi[-1] - psi[-11] > (psi[-11] - psi[-21]) / 2)
    ]
    summary = "As J falls from 0.8 to 1e-6, the energy " + (
        f"falls or levels off under compression along {'; '.join(failed)}." if failed else "rises without a bound."
    )
    lines = {name: (J, psi) for name, psi in energy.items()}
    panel = Panel("compression to J → 0", "J", "ψ", dict(lines), log_x=True, log_y=not failed)
    return Check("growth", not failed, summary, {"failed_along": failed}, [panel])
