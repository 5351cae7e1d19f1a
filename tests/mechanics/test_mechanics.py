import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import I, near_identity

from hmx_material import InputError
from hmx_material.mechanics import orientation, symmetry, tangents, tensors
from hmx_material.mechanics.acoustics import acoustic_tensors, hemisphere, softest_wave, wave_speeds

CELL = (6.57, 10.46, 7.66, 90, 98.64, 90)


def test_voigt_orders():
    T = np.array([[11, 12, 13], [12, 22, 23], [13, 23, 33]])
    for order, names in tensors.ORDERS.items():
        assert tensors.to_voigt(T, order).tolist() == [int(name) for name in names]
        np.testing.assert_array_equal(tensors.from_voigt(tensors.to_voigt(T, order), order), T)


def test_moduli_and_speeds_match_published_tables(samples):
    oracles = json.loads((samples / "tensors/oracles.json").read_text())
    names = {"K": "bulk", "G": "shear"}
    for oracle in (oracle for oracle in oracles.values() if isinstance(oracle, dict)):
        C = np.array(oracle["C"]) if "C" in oracle else np.linalg.inv(oracle["S_per_GPa"])
        moduli, tolerance = (
            tangents.Moduli.of(C),
            {"abs": oracle.get("moduli_tol", 0), "rel": oracle.get("rel_tol", 1e-9)},
        )
        for key, expected in oracle.items():
            symbol, _, kind = key.partition("_")
            if symbol in names and kind in ("voigt", "reuss", "hill"):
                assert getattr(moduli, f"{names[symbol]}_{kind}") == pytest.approx(expected, **tolerance)
            elif symbol == "speeds":
                A, direction = tensors.stiffness_from_voigt(C, "voigt"), [int(digit) for digit in kind]
                speeds = wave_speeds(A, direction, oracle["density_kg_m3"] / 1000)
                np.testing.assert_allclose(speeds[::-1], expected, atol=oracle.get("speed_tol", 1e-9))
    tin = oracles["tin"]
    assert tangents.Moduli.of(np.array(tin["C"])).universal_anisotropy == pytest.approx(tin["universal_anisotropy"])


def test_the_log_strain_tangent_is_the_series_of_equation_18(model, rng):
    F = near_identity(rng)
    _, C = tangents.second_from_first(F, *model.stress_and_tangent(F))
    powers = [np.linalg.matrix_power(tensors.log_strain(F), n) for n in range(20)]
    dC = sum(
        2**n / math.factorial(n) * np.einsum("ik,lj->ijkl", powers[m - 1], powers[n - m])
        for n in range(1, 20)
        for m in range(1, n + 1)
    )
    expected = np.einsum("iI,jJ,IJKL,KLkl->ijkl", F, F, C, dC / 2) / np.linalg.det(F)
    np.testing.assert_allclose(tangents.log_strain_tangent(F, C), expected, atol=1e-10)


def test_the_softest_wave_is_as_low_as_a_dense_scan(model, rng):
    A = model.stress_and_tangent(near_identity(rng, 50))[1]
    scan = np.linalg.eigvalsh(acoustic_tensors(A, hemisphere(4000)))[..., 0].min(axis=1)
    modulus, m, N = softest_wave(A, directions=400, sweeps=10)
    np.testing.assert_allclose(modulus, scan, atol=0.1)
    np.testing.assert_allclose(np.einsum("niJkL,ni,nJ,nk,nL->n", A, m, N, m, N), modulus)


@pytest.mark.parametrize(
    ("laue_class", "constants"),
    {
        "-1": 21,
        "2/m": 13,
        "mmm": 9,
        "4/m": 7,
        "4/mmm": 6,
        "-3": 7,
        "-3m": 6,
        "6/m": 5,
        "6/mmm": 5,
        "m-3": 3,
        "m-3m": 3,
    }.items(),
)
def test_each_laue_class_leaves_its_number_of_elastic_constants(laue_class, constants, rng):
    matrices, Q = rng.normal(size=(30, 6, 6)), symmetry.rotations(laue_class)
    C = tensors.stiffness_from_voigt(matrices + matrices.mT, "voigt")
    mean = np.einsum("gia,gjb,gkc,gld,nabcd->nijkl", Q, Q, Q, Q, C, optimize=True)
    assert np.linalg.matrix_rank(mean.reshape(30, -1), tol=1e-8) == constants


def test_the_axes_of_the_classes():
    for laue_class, turn in (("2/m", [-1, 1, -1]), ("-3m", [1, -1, -1]), ("4/m", [-1, -1, 1])):
        assert any(np.allclose(Q, np.diag(turn)) for Q in symmetry.rotations(laue_class))


def test_bunge_angles_give_the_textbook_matrix():
    (c1, c, c2), (s1, s, s2) = np.cos([0.3, 0.8, 2.0]), np.sin([0.3, 0.8, 2.0])
    sample_to_crystal = [
        [c1 * c2 - s1 * s2 * c, s1 * c2 + c1 * s2 * c, s2 * s],
        [-c1 * s2 - s1 * c2 * c, -s1 * s2 + c1 * c2 * c, c2 * s],
        [s1 * s, -c1 * s, c],
    ]
    np.testing.assert_allclose(orientation.from_bunge([0.3, 0.8, 2.0], unit="radian").T, sample_to_crystal)
    same = orientation.from_bunge([0, 30, 0], unit="degree"), orientation.from_rodrigues([np.tan(np.pi / 12), 0, 0])
    np.testing.assert_allclose(*same, atol=1e-15)


@given(st.tuples(*[st.integers(-3, 3)] * 3).filter(any))
def test_a_miller_face_looks_along_its_normal(indices):
    lattice = orientation.from_miller(indices, CELL, (0, 0, 2)) @ orientation.lattice_vectors(CELL)
    heights = lattice[2]  # of a, b and c above the face, which are in the ratio h : k : l
    np.testing.assert_allclose(heights / np.linalg.norm(heights), indices / np.linalg.norm(indices), atol=1e-7)


def test_typed_matrices_are_cleaned_and_other_matrices_refused():
    R = orientation.as_matrices(Rotation.random(rng=0).as_matrix().round(3))
    np.testing.assert_allclose(R.T @ R, I, atol=1e-14)
    for matrix, cause in ((1.1 * I, "identity"), (-I, "reflection"), ([0, 0, 1], "shape"), (np.nan * I, "identity")):
        with pytest.raises(InputError, match=cause):
            orientation.as_matrices(matrix)
