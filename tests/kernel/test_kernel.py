import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from scipy.spatial.transform import Rotation
from support import I, near_identity, python, rubber

import hmx_material as hmx
from hmx_material.kernel import threads
from hmx_material.learn import TorchModel
from hmx_material.learn.calculus import determinant
from hmx_material.learn.energy import torch_energy
from hmx_material.model import Description, Layer, Network, NetworkModel, Range
from hmx_material.model.network import INPUTS


def random_model(inputs, widths, activations, rng):
    n = INPUTS[inputs]
    layers = tuple(
        Layer(rng.normal(size=(width, below)) / np.sqrt(below), rng.normal(size=width) / 2, activation)
        for below, width, activation in zip([n, *widths], widths, activations, strict=False)
    )
    parts = [rng.normal(size=shape) for shape in (widths[-1], (), n, (n, n))]
    network = Network(inputs, layers, *parts, growth=rng.uniform(size=2) * (inputs != "gradient"))
    return NetworkModel(network, Range(), Description("random", "none", 1.0))


def assert_matches(model, reference, F):
    P, A = model.stress_and_tangent(F)
    expected_P, expected_A = reference.stress_and_tangent(F)
    for ours, theirs in (
        (model.energy(F), reference.energy(F)),
        (P, expected_P),
        (model.stress(F), P),
        (A, expected_A),
    ):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10, strict=True)


@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize(
    ("widths", "activations"),
    [
        ([5], ["squareplus"]),
        ([100, 100], ["relu4", "relu2"]),
        ([3, 11, 6, 2], ["squareplus", "relu3", "squareplus", "relu2"]),
    ],
)
def test_any_network_matches_autograd(inputs, widths, activations, rng):
    model = random_model(inputs, widths, activations, rng)
    assert_matches(model, TorchModel(torch_energy(model.network), density=1), np.array([I, *near_identity(rng, 20)]))


@given(st.integers(0, 2**32), st.lists(st.integers(1, 150), min_size=2, max_size=3), st.sampled_from([-3, -1, 0, 1]))
def test_units_that_are_off_change_nothing(seed, widths, shift):
    rng = np.random.default_rng(seed)
    model = random_model("gradient", widths, ["relu2"] * 3, rng)
    model.network.layers[rng.integers(len(widths))].bias[:] += shift  # from all of a layer off, to nearly none
    model = NetworkModel(model.network, model.range, model.description)
    assert_matches(model, TorchModel(torch_energy(model.network), density=1), near_identity(rng, 9))


@given(array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5))
def test_any_batch_shape_matches_autograd(model, shape):
    F = near_identity(np.random.default_rng(0), *shape)
    assert_matches(model, TorchModel(torch_energy(model.network), density=1), F)
    assert model.in_range(F).shape == shape


def test_neo_hookean_matches_autograd(rng):
    def energy(F):
        J = determinant(F)
        return 2 * (J ** (-2 / 3) * (F * F).sum((1, 2)) - 3) + 11 / 4 * (J**2 - 1 - 2 * torch.log(J))

    assert_matches(rubber(), TorchModel(energy, density=1), np.array([I, *near_identity(rng, 20, size=0.3)]))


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
    for solid in (model, TorchModel(lambda F: (F * F).sum((1, 2)), density=1)):
        with pytest.raises(hmx.DeformationError, match=rf"F\[2, 4\].*{cause}"):
            getattr(solid, method)(F)
        assert not solid.in_range(F)[2, 4]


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


def test_a_processor_without_avx512_gives_the_same_stress(model, tmp_path):
    program = "import hmx_material as hmx; print(*hmx.load().stress([[0.9, 0.1, 0], [0, 1, 0.05], [0, 0, 1]]).ravel())"
    printed = python("-c", program, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))
    expected = model.stress([[0.9, 0.1, 0], [0, 1, 0.05], [0, 0, 1]])
    np.testing.assert_allclose(np.array(printed.split(), float), expected.ravel(), rtol=0, atol=1e-12)
