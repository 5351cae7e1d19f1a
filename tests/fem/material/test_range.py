"""No point leaves its model's range unnoticed."""

import numpy as np
import pytest
from bodies import TURN, block, displacement, fix
from cases import stop_after
from hypothesis import given
from hypothesis import strategies as st
from support import Uncompiled, near_identity

from hmx_material import OutOfRangeError
from hmx_material.fem import ExplicitDynamics, ImplicitDynamics, Material
from hmx_material.fem.case import run_case
from hmx_material.mechanics.tensors import distortion_of_shape
from hmx_material.model import NetworkModel, Range

CORNER = """
mesh = { box = ["1 mm", "1 mm"], cells = [20, 20] }
material = { velocity = ["-100 m/s", "-100 m/s"] }
wall = { point = [0, 0], normal = [1, 1] }
dynamic = { duration = "2 us" }
output = { pictures = false, frames = 4, samples = 4 }
"""


@given(st.integers(0, 2**32))
def test_the_quick_test_never_vouches_for_a_state_outside(model, seed):
    F = near_identity(np.random.default_rng(seed), 200, size=0.13)
    J = np.linalg.det(F)
    distortion = distortion_of_shape((F * F).sum((1, 2)) / J ** (2 / 3))
    sure = np.array([model.range.surely_holds(j, j, d) for j, d in zip(J, distortion, strict=True)])
    assert model.in_range(F[sure]).all() and sure.sum() > 0.3 * model.in_range(F).sum()


def test_one_point_outside_is_an_error_that_says_where(model):
    u = displacement(block(cells=8))
    corner = np.linalg.norm(u.function_space.tabulate_dof_coordinates(), axis=1).argmin()
    u.x.array[3 * corner] = 0.04
    crystal = Material(u, model)
    assert 0 < crystal.out_of_range_share() < 0.002
    with pytest.raises(OutOfRangeError, match=r"% of its energy, and worst in cell \d+ at \(0.0625, 0.0625, 0.0625\)"):
        crystal.check_range()


@pytest.mark.parametrize("wrap", [lambda model: model, Uncompiled], ids=["compiled", "the user's own"])
@pytest.mark.parametrize("scheme", [ExplicitDynamics, ImplicitDynamics])
@pytest.mark.parametrize("narrow", [Range(J=(0.985, 1.1)), Range(stretch=(0.985, 1.1))], ids=["J", "stretch"])
def test_every_step_is_held_to_the_range(model, wrap, scheme, narrow):
    def start(**options):
        u = displacement(block(cells=3))
        crystal = Material(u, wrap(NetworkModel(model.network, narrow, model.description)), orientation=TURN)
        return crystal, scheme(
            u, [crystal], velocity=(-0.05, 0.02, 0), bcs=[fix(u.function_space, 0, 0)], dt=0.03, **options
        )

    crystal, run = start(allow_out_of_range=True)
    seen = {}
    run.advance_to(0.9, monitor=lambda: seen.update({run.time: crystal.points()}))
    shares = {time: points.volume[~points.in_range].sum() for time, points in seen.items()}
    assert run.out_of_range_shares() == pytest.approx([max(shares.values())]) and shares[0.9] < max(shares.values())
    for peak in run.peaks().values():
        points = seen[peak.time]
        assert peak.in_range == points.in_range[np.linalg.norm(points.position - peak.position, axis=1).argmin()]
    assert not run.peaks()["pressure"].in_range

    _, strict = start()
    with pytest.raises(OutOfRangeError):
        strict.advance_to(0.9)
    assert strict.time == pytest.approx(min(time for time, share in shares.items() if share))


def test_a_run_that_left_the_range_can_go_on_and_then_says_so(case, tmp_path):
    with pytest.raises(OutOfRangeError):
        run_case(case(CORNER))
    allowed, notes = case("allow_out_of_range = true\n" + CORNER), []
    with pytest.raises(KeyboardInterrupt):
        run_case(allowed, resume=True, progress=stop_after(3))
    summary = run_case(allowed, resume=True, note=notes.append)
    whole = run_case(allowed, tmp_path / "whole")
    assert summary["out_of_range_share"] == pytest.approx(whole["out_of_range_share"])
    assert 0 < summary["out_of_range_share"][0] < 0.02 and summary["where"]["von_mises"]["in_range"] is False
    assert "peak von_mises" in notes[-1]
