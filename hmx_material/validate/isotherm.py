"""The cell, and its elastic constants, under hydrostatic pressure."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hmx_material.arrays import Array
from hmx_material.errors import SolveError
from hmx_material.mechanics.tangents import Moduli, birch_coefficients
from hmx_material.mechanics.tensors import I, cauchy_from_piola, from_voigt, stiffness_to_voigt, to_voigt
from hmx_material.model import Model, Range
from hmx_material.model.protocol import modulus_at_rest
from hmx_material.plots import Panel
from hmx_material.validate.check import Check, max_norm


def elastic_constants(model: Model, F: ArrayLike = I) -> Array:
    """∂σ/∂ε of the cell at F (the Birch coefficients), 6 × 6 in Voigt order: 11, 22, 33, 23, 13, 12."""
    F = np.asarray(F, dtype=float)
    return stiffness_to_voigt(birch_coefficients(F, *model.stress_and_tangent(F)), "voigt")


def _cell_under(model: Model, pressure: float, F: Array) -> Array:
    """Newton's method from F, with all six cell parameters free. F stays upper triangular, like an MD box."""
    upper = np.triu(from_voigt(np.eye(6), "voigt"))
    for _ in range(100):
        P, A = model.stress_and_tangent(F)
        cauchy = cauchy_from_piola(F, P)
        J = np.linalg.det(F)
        slopes = (np.einsum("iJkL,ckL->ciJ", A, upper) @ F.T + P @ upper.mT) / J
        slopes -= np.trace(np.linalg.solve(F, upper), axis1=1, axis2=2)[:, None, None] * cauchy
        step = np.linalg.lstsq(to_voigt(slopes, "voigt").T, to_voigt(-pressure * I - cauchy, "voigt"))[0]
        F = F + np.tensordot(step, upper, 1) * 0.03 / max(max_norm(step), 0.03)
        if max_norm(step) < 1e-11 and max_norm(cauchy + pressure * I) < 1e-8 * max_norm(A):
            return F
        if np.diag(F).min() < 0.05:
            break
    raise SolveError(f"the model has no equilibrium cell at a pressure of {pressure:.4g}")


@dataclass(frozen=True)
class Isotherm:
    """The cell and its `elastic_constants` at each pressure."""

    pressure: Array
    F: Array
    constants: Array  # (pressures, 6, 6)

    @property
    def volume(self) -> Array:
        """V / V₀."""
        return np.linalg.det(self.F)

    @property
    def bulk_modulus(self) -> Array:
        """−V dp/dV, from the constants."""
        return 1 / np.linalg.inv(self.constants)[:, :3, :3].sum(axis=(1, 2))


def isotherm(model: Model, pressures: ArrayLike) -> Isotherm:
    """Solve for the cell's shape at each pressure in turn."""
    pressures = np.atleast_1d(np.asarray(pressures, dtype=float))
    cells = [I]
    for pressure in pressures:
        cells.append(_cell_under(model, pressure, cells[-1]))
    F = np.array(cells[1:])
    return Isotherm(pressures, F, elastic_constants(model, F))


def _pressures_in_range(model: Model, valid_range: Range, step: float) -> Array:
    pressures = [0.0]
    F = I
    while len(pressures) < 60:
        F = _cell_under(model, pressures[-1] + step, F)
        if not valid_range.contains(F):
            break
        pressures.append(pressures[-1] + step)
    return np.array(pressures)


def _panels(curve: Isotherm, constants: dict[str, Array]) -> list[Panel]:
    p = curve.pressure
    panels = [Panel("isotherm", "V / V₀", "pressure", {"model": (curve.volume, p)})]
    for title, diagonal in (("diagonal constants", True), ("off-diagonal constants", False)):
        lines = {key: (p, values) for key, values in constants.items() if (key[1] == key[2]) == diagonal}
        panels.append(Panel(title, "pressure", "∂σ/∂ε", dict(lines)))
    return panels


def check_isotherm(model: Model, valid_range: Range) -> Check:
    """The bulk modulus must be positive, and the slope of the isotherm, at every pressure in the range."""
    name = "elastic constants under pressure"
    modulus = modulus_at_rest(model)
    step = 1e-5 * modulus
    try:
        p = _pressures_in_range(model, valid_range, modulus / 60)
        curve, below, above = (isotherm(model, p + shift) for shift in (0, -step, step))
        K = curve.bulk_modulus
    except (SolveError, np.linalg.LinAlgError) as error:
        return Check(name, False, f"The isotherm cannot be followed: {error}.")
    mismatch = max_norm(2 * step / np.log(below.volume / above.volume) / K - 1)
    K_prime = float(above.bulk_modulus[0] - below.bulk_modulus[0]) / (2 * step)
    is_stable = bool((np.linalg.eigvalsh(curve.constants + curve.constants.mT) > 0).all())
    constants = {f"C{i + 1}{j + 1}": curve.constants[:, i, j] for i, j in zip(*np.triu_indices(6), strict=True)}
    constants = {key: values for key, values in constants.items() if max_norm(values) > 1e-6 * modulus}
    moduli = Moduli.of(curve.constants[0])
    figures = {"K0": K[0], "K0_prime": K_prime, "slope_mismatch": mismatch, "stable": is_stable} | vars(moduli)
    figures |= {"universal_anisotropy": moduli.universal_anisotropy, "pressure": p, "volume": curve.volume} | constants
    summary = (
        f"K₀ = {K[0]:.4g} and K₀′ = {K_prime:.3g}. Up to a pressure of {p[-1]:.3g}, the constants give the isotherm's "
        f"slope to {mismatch:.1e} (the limit is 1e-02). The cell is {'' if is_stable else 'not always '}stable."
    )
    return Check(name, mismatch < 1e-2 and bool((K > 0).all()), summary, figures, _panels(curve, constants))
