"""What any elastic energy must satisfy: invariance, a natural reference state, and consistent derivatives."""

import numpy as np
from scipy.spatial.transform import Rotation

from hmx_material.arrays import Array
from hmx_material.md.path import predicted_cauchy
from hmx_material.mechanics.orientation import random_turns
from hmx_material.mechanics.symmetry import LaueClass, rotations
from hmx_material.mechanics.tangents import birch_coefficients, first_from_second, log_strain_tangent, second_from_first
from hmx_material.mechanics.tensors import I, stiffness_to_voigt, symmetric_part
from hmx_material.model import Model
from hmx_material.model.protocol import modulus_at_rest
from hmx_material.validate.check import Check, max_norm

PHYSICAL = 1e-3  # of the modulus: about the noise of MD, so that a property learned by training can pass
NUMERICAL = 1e-5  # of the modulus: the accuracy of the finite differences, kinks of a ReLU network included
_STEP = 1e-6


def _verdict(name: str, what: str, errors: dict[str, float], limit: float, **more: object) -> Check:
    listed = ", ".join(f"{key.replace('_', ' ')} {value:.2g}" for key, value in errors.items())
    passed = all(value <= limit for value in errors.values())
    return Check(name, passed, f"{what} Largest errors: {listed}; the limit is {limit:.2g}.", errors | more)


def invariance_errors(model: Model, F: Array, left: Array, right: Array) -> dict[str, float]:
    """How far ψ, P and A at L F R are from those at F, turned alike."""
    P, A = model.stress_and_tangent(F)
    turned_P, turned_A = model.stress_and_tangent(left @ F @ right)
    expected_A = np.einsum("...im,...MJ,...mMnN,...kn,...NL->...iJkL", left, right, A, left, right, optimize=True)
    return {
        "energy": max_norm(model.energy(left @ F @ right) - model.energy(F)),
        "stress": max_norm(turned_P - left @ P @ right),
        "tangent": max_norm(turned_A - expected_A),
    }


def _invariance(name: str, what: str, model: Model, F: Array, left: Array, right: Array) -> Check:
    errors = invariance_errors(model, F, left, right)
    tangent = errors.pop("tangent")  # follows from the other two, and is reported alone
    return _verdict(name, what, errors, PHYSICAL * modulus_at_rest(model), tangent=tangent)


def check_frame_indifference(model: Model, F: Array, degrees: float | None, rng: np.random.Generator) -> Check:
    """Under any rotation or, for a model whose range bounds it, under that bound and at least 10°."""
    Q = Rotation.random(len(F), rng=rng).as_matrix() if degrees is None else random_turns(len(F), max(degrees, 10), rng)
    turns = "any rotation" if degrees is None else f"rotations of {max(degrees, 10):.3g}°"
    return _invariance("frame indifference", f"ψ(Q F) = ψ(F) for {turns} Q.", model, F, Q, I)


def check_symmetry(model: Model, F: Array, laue_class: LaueClass | None) -> Check:
    """The energy must not change under the rotations of the Laue class. With none, it is skipped."""
    if laue_class is None:
        return Check("crystal symmetry", None, "The model names no Laue class.")
    Q = rotations(laue_class)[:, None]
    return _invariance("crystal symmetry", f"ψ(Qᵀ F Q) = ψ(F) for each Q of the class {laue_class}.", model, F, Q.mT, Q)


def check_reference(model: Model) -> Check:
    """There must be no energy and no stress at F = I."""
    errors = {"energy": max_norm(model.energy(I)), "stress": max_norm(model.stress(I))}
    return _verdict("reference state", "ψ and P vanish at F = I.", errors, PHYSICAL * modulus_at_rest(model))


def _typical(errors: Array) -> float:
    """The largest error, leaving out the 1% of states in which a finite difference may straddle a kink."""
    return float(np.quantile(np.abs(errors).reshape(len(errors), -1).max(axis=1), 0.99))


def check_tangent(model: Model, F: Array, rng: np.random.Generator) -> Check:
    """P and A must be the derivatives of ψ and P at these states."""
    dF = _STEP * rng.normal(size=F.shape)
    P, A = model.stress_and_tangent(F)
    d_energy, d_stress = ((function(F + dF) - function(F - dF)) / 2 for function in (model.energy, model.stress))
    errors = {
        "stress": _typical(d_energy - np.einsum("niJ,niJ->n", P, dF)) / _STEP,
        "tangent": _typical(d_stress - np.einsum("niJkL,nkL->niJ", A, dF)) / _STEP,
        "major_symmetry": max_norm(A - A.transpose(0, 3, 4, 1, 2)),
    }
    what = "P and A match finite differences of ψ and P, and A_iJkL = A_kLiJ."
    return _verdict("tangent consistency", what, errors, NUMERICAL * max_norm(A))


def check_tangent_maps(model: Model, F: Array, rng: np.random.Generator) -> Check:
    """The tangents of section 5.1 must agree with each other at these states."""
    P, A = model.stress_and_tangent(F)
    S, C = second_from_first(F, P, A)
    # Only an objective energy has a symmetric S and a C with minor symmetry, from which Eq. 19 rebuilds its A.
    C = symmetric_part(C + C.swapaxes(1, 2)) / 2
    strain = _STEP * symmetric_part(rng.normal(size=F.shape))
    change = (predicted_cauchy(model, F + strain @ F) - predicted_cauchy(model, F - strain @ F)) / 2
    errors = {
        "S-E_to_P-F": max_norm(first_from_second(F, symmetric_part(S), C) - A),
        "P-F_to_σ-ε": _typical(change - np.einsum("nijkl,nkl->nij", birch_coefficients(F, P, A), strain)) / _STEP,
    }
    at_rest = log_strain_tangent(I, second_from_first(I, *model.stress_and_tangent(I))[1])
    what = "The S–E tangent gives back A by Eq. 19, and A gives the σ–ε tangent that finite differences find."
    return _verdict(
        "tangent maps", what, errors, PHYSICAL * max_norm(A), eq_16_at_rest=stiffness_to_voigt(at_rest, "voigt")
    )
