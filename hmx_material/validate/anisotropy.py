"""Wave speeds and the Ledbetter–Migliori index along loading paths (section 5.4)."""

import numpy as np
from scipy.optimize import minimize

from hmx_material.arrays import Array
from hmx_material.mechanics.acoustics import acoustic_tensor, acoustic_tensors, hemisphere
from hmx_material.model import Model, Range
from hmx_material.plots import Curves, Panel
from hmx_material.validate.check import Check


def _extreme_moduli(A: Array) -> Array:
    """ρ v² of the slowest shear wave, the fastest shear wave and the fastest wave, over all directions."""
    directions = hemisphere(400)
    moduli = np.linalg.eigvalsh(acoustic_tensors(A, directions))
    scale = np.abs(A).max() or 1.0

    def polish(branch: int, sign: int) -> float:
        def objective(N: Array) -> float:
            return sign * np.linalg.eigvalsh(acoustic_tensor(A, N))[branch] / (N @ N * scale)

        start = directions[(sign * moduli[:, branch]).argmin()]
        simplex = start + 0.05 * np.vstack([np.zeros(3), np.eye(3)])
        options = {"initial_simplex": simplex, "xatol": np.inf, "fatol": 1e-7}
        return sign * minimize(objective, start, method="Nelder-Mead", options=options).fun * scale

    return np.array([polish(0, 1), polish(1, -1), polish(2, -1)])


def ledbetter_migliori(A: Array) -> float:
    """The squared ratio of the fastest to the slowest shear wave: 1 if isotropic, and infinite once unstable."""
    slowest, fastest, _ = _extreme_moduli(A)
    return fastest / slowest if slowest > 0 else np.inf


def check_anisotropy(model: Model, valid_range: Range) -> Check:
    """Every wave speed must be real along three stretches and three shears, as far as the range goes."""
    index: Curves = {}
    slowest: Curves = {}
    fastest: Curves = {}
    is_real = True
    reach = min(np.abs(np.subtract(valid_range.stretch, 1)).max(), 0.9)
    for i, j in ((0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (0, 2)):
        name = f"F{i + 1}{j + 1}"
        strains = np.linspace(-reach, reach, 17)
        F = np.eye(3) + strains[:, None, None] * np.outer(np.eye(3)[i], np.eye(3)[j])
        inside = valid_range.contains(F)
        strains = strains[inside]
        F = F[inside]
        moduli = np.array([_extreme_moduli(A) for A in model.stress_and_tangent(F)[1]])
        is_real &= bool((moduli > 0).all())
        speeds = np.sqrt(np.where(moduli > 0, moduli, np.nan) / model.density)
        index[name] = strains, (speeds[:, 1] / speeds[:, 0]) ** 2
        slowest[name] = (strains, speeds[:, 0])
        fastest[name] = (strains, speeds[:, 2])
    at_rest = ledbetter_migliori(model.stress_and_tangent(np.eye(3))[1])
    panels = [
        Panel(title, "component of F − I", label, curves)
        for title, label, curves in (
            ("Ledbetter–Migliori index", "(fastest / slowest shear wave)²", index),
            ("slowest wave", "speed", slowest),
            ("fastest wave", "speed", fastest),
        )
    ]
    summary = (
        f"The index is {at_rest:.3g} at rest. Along the six paths, {'every' if is_real else 'not every'} speed is real."
    )
    figures = {"index_at_rest": at_rest, "index": index, "slowest": slowest, "fastest": fastest}
    return Check("wave speeds", is_real, summary, figures, panels)
