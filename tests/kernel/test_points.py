"""The loops over a list of deformation gradients. These tests run without torch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import ROOT, I, near_identity, rubber

import hmx_material as hmx
from hmx_material.kernel import threads
from hmx_material.model import Range


def test_any_array_like_gives_the_same_stress(model, rng):
    F = near_identity(rng, 6).astype(np.float32).astype(float)
    frozen = F.copy()
    frozen.flags.writeable = False
    for variant in (F.tolist(), F.astype(np.float32), np.asfortranarray(F), F.repeat(2, axis=0)[::2], frozen):
        np.testing.assert_array_equal(model.stress(variant), model.stress(F))


@pytest.mark.parametrize("method", ["energy", "stress", "stress_and_tangent"])
@pytest.mark.parametrize(
    ("entry", "cause"), [(-1.0, "det F = -1"), (0.0, "det F = 0"), (np.nan, "finite"), (np.inf, "finite")]
)
def test_a_bad_point_is_named(model, method, entry, cause):
    F = np.tile(I, (3, 7, 1, 1))
    F[2, 4, 1, 1] = entry
    with pytest.raises(hmx.DeformationError, match=rf"F\[2, 4\].*{cause}"):
        getattr(model, method)(F)
    assert not model.in_range(F)[2, 4]


def test_a_wrong_shape_is_refused(model):
    with pytest.raises(hmx.InputError, match=r"\(\.\.\., 3, 3\)"):
        model.stress(np.ones((4, 9)))


def test_threads_give_the_same_answer_and_the_first_bad_point(model, rng, monkeypatch):
    F = near_identity(rng, 40_001)
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    expected = model.stress(F)
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    np.testing.assert_array_equal(model.stress(F), expected)
    F[[30_000, 39_000]] = 0
    with pytest.raises(hmx.DeformationError, match=r"F\[30000\]"):
        model.stress(F)


def test_ranks_use_one_thread(monkeypatch):
    monkeypatch.setenv("HMX_THREADS", "2")
    monkeypatch.setenv("PMI_SIZE", "2")
    assert threads.thread_count() == 1


@given(st.integers(0, 2**32))
def test_the_range_agrees_with_singular_values(seed):
    F = near_identity(np.random.default_rng(seed), 200, size=0.15)
    stretches = np.linalg.svd(F, compute_uv=False)
    J = stretches.prod(axis=1)
    distortion = np.sqrt(((stretches**2).sum(axis=1) * J ** (-2 / 3) - 3) / 2)
    expected = (J > 0.8) & (J < 1.1) & (stretches[:, 2] > 0.85) & (stretches[:, 0] < 1.12) & (distortion < 0.17)
    domain = Range(J=(0.8, 1.1), stretch=(0.85, 1.12), distortion=0.17)
    np.testing.assert_array_equal(domain.contains(F), expected)
    assert domain.contains(domain.sample(100, np.random.default_rng(seed))).all()


def test_a_range_can_bound_the_rotation(rng):
    U, axis = np.triu(near_identity(rng)), np.array([2, -1, 2]) / 3
    turned = Rotation.from_rotvec(np.outer([0, 9.9, 10.1, 170], axis), degrees=True).as_matrix() @ U
    assert Range(rotation=10).contains(turned).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    "name", ["beta-hmx", ROOT / "training/paper/m1.safetensors", ROOT / "training/paper/m4.safetensors", "rubber"]
)
@pytest.mark.filterwarnings("ignore:.*failed validation")
def test_stress_and_tangent_are_the_slopes_of_the_energy_and_the_stress(name, rng):
    solid = rubber() if name == "rubber" else hmx.load(name)
    F, step = near_identity(rng, 11, size=0.03), 1e-6 * rng.normal(size=(3, 3))
    P, A = solid.stress_and_tangent(F)
    np.testing.assert_allclose(solid.energy(F + step) - solid.energy(F - step), 2 * (P * step).sum((1, 2)), atol=1e-12)
    np.testing.assert_allclose(solid.stress(F + step) - solid.stress(F - step), 2 * np.tensordot(A, step), atol=1e-10)
