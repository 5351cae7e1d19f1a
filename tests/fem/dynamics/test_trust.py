"""Runs that could finish with a wrong answer: unstable steps, mislabelled energies, and walls that pass through."""

import numpy as np
import pytest
import ufl
from bodies import TURN, block, displacement, fix, internal, nodes, side
from dolfinx import fem
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import eigvalsh
from support import Uncompiled, rubber

import hmx_material as hmx
from hmx_material.fem import ExplicitDynamics, ImplicitDynamics, Material, PlaneWall, SphereWall

FLOOR = PlaneWall((0, 0, 0), (1, 0, 0))


def true_limit(run, residual):
    K = fem.assemble_matrix(fem.form(ufl.derivative(residual, run.u))).to_dense()
    return 2 / np.sqrt(eigvalsh(K, np.diag(run.mass))[-1])


def impact(model, grading=1.0, **options):
    body = block(cells=5)
    body.geometry.x[:] **= grading
    u = displacement(body)
    return ExplicitDynamics(u, [Material(u, model)], velocity=(-0.02, 0, 0), walls=[FLOOR], **options)


@settings(max_examples=25)
@given(st.floats(0.7, 1.2), st.sampled_from([1.0, 2.0]))
def test_a_fixed_step_is_refused_or_gives_the_right_peak(model, share, grading):
    safe = impact(model, grading)
    dt = share * true_limit(safe, internal(safe.u, *safe.materials))
    safe.advance_to(0.5)
    try:
        run = impact(model, grading, dt=dt)
        ledger = run.advance_to(dt * np.ceil(0.5 / dt))
    except hmx.SolveError as error:
        assert share > 0.9 and ("limit of stability" in str(error) or "has created" in str(error))
        return
    assert share < 1 and -ledger.algorithmic < 0.05 * model.density * 0.02**2 / 2
    assert run.peaks()["pressure"].value == pytest.approx(safe.peaks()["pressure"].value, rel=0.25)


def test_a_fixed_step_is_stopped_once_the_body_has_stiffened_past_it(model):
    u = displacement(body := block(cells=4))
    V, piston = u.function_space, fem.Constant(body, 0.0)
    bcs = [fix(V, 1, 0, component=1), fix(V, 1, 1, piston, component=1)]
    options = {"bcs": bcs, "on_time": lambda t: setattr(piston, "value", -0.01 * t)}
    dt = ExplicitDynamics(u, [Material(u, model)], **options).dt * 1.25
    run = ExplicitDynamics(u, [Material(u, model)], dt=dt, **options)
    with pytest.raises(hmx.SolveError, match="limit of stability"):
        run.advance_to(15.0)
    assert run.time > 1 and np.abs(run.velocity.x.array).max() < 0.03


def test_stiff_ties_between_cells_shorten_the_step(model):
    u = fem.Function(fem.functionspace(block("triangle", 3), ("DG", 1, (2,))))
    ties = 1e4 * ufl.dot(ufl.jump(u), ufl.jump(ufl.TestFunction(u.function_space))) * ufl.dS
    crystal, wall = Material(u, model), PlaneWall((0, 0), (1, 0))
    run = ExplicitDynamics(u, [crystal], loads=-ties, velocity=(-0.02, 0), walls=[wall])
    limit = true_limit(run, internal(u, crystal) + ties)
    assert 0.7 * limit < run.dt < limit
    assert run.advance_to(1.5).momentum[0] > 0.5 * 0.02 * model.density  # it rebounds, though no node is a facet's
    u.x.array[:] = 0
    with pytest.raises(hmx.SolveError, match="limit of stability"):
        ExplicitDynamics(u, [crystal], loads=-ties, dt=1.05 * limit)


def test_a_penalty_that_engages_later_creates_no_energy(model):
    u = displacement(body := block(cells=4))
    penalty = -1e4 * ufl.min_value(u[0] + 0.004, 0) * ufl.TestFunction(u.function_space)[0] * side(body, 0, 0)
    run = ExplicitDynamics(u, [Material(u, model)], loads=penalty, velocity=(-0.02, 0, 0), viscosity=(0, 0))
    start, long_step, ledger = run.ledger(), run.dt, run.advance_to(6.0)
    assert ledger.momentum[0] > 0.7 * -start.momentum[0] and run.dt > 0.9 * long_step
    assert ledger.kinetic + ledger.stored == pytest.approx(start.kinetic, rel=0.05)


@pytest.mark.parametrize("gap", [0.0, 0.0108])
def test_a_punch_that_time_moves_is_resolved_when_it_lands(model, gap):
    def momentum(dt):
        u = displacement(body := block(cells=3))
        tip = fem.Constant(body, gap)
        punch = -1e4 * ufl.max_value(u[0] - tip, 0) * ufl.TestFunction(u.function_space)[0] * side(body, 0, 1)
        options = {"loads": punch, "on_time": lambda t: setattr(tip, "value", gap - 0.05 * t), "dt": dt}
        return ExplicitDynamics(u, [Material(u, model)], **options).advance_to(1.5).momentum[0]

    assert momentum(None) == pytest.approx(momentum(1e-3), rel=0.1)


@pytest.mark.parametrize(("scheme", "dt"), [(ExplicitDynamics, None), (ImplicitDynamics, 5.0)])
def test_the_first_steps_under_a_load_are_no_drift(model, scheme, dt):
    u = displacement(body := block(cells=4))
    pressure = fem.Constant(body, 0.1)
    load = -pressure * ufl.TestFunction(u.function_space)[0] * side(body, 0, 1)
    ramp = None if dt else lambda t: setattr(pressure, "value", 0.2 * t)
    run = scheme(u, [Material(u, model)], bcs=[fix(u.function_space, 0, 0)], loads=load, on_time=ramp, dt=dt)
    for _ in range(25):
        ledger = run.advance_to(run.time + (dt or 0.02))
    assert -ledger.algorithmic < 0.05 * ledger.external_work


@pytest.mark.parametrize("degrees", [30, 45])
def test_no_node_slips_through_a_groove(degrees):
    angle, body = np.radians(degrees), block("quadrilateral", 4)
    x, y = body.geometry.x[:, :2].T.copy()
    body.geometry.x[:, :2] = np.c_[(x + y) * np.cos(0.8 * angle), (y - x) * np.sin(0.8 * angle)]
    u, gaps = displacement(body), []
    walls = [PlaneWall((0, 0), (np.sin(angle), sign * np.cos(angle))) for sign in (1, -1)]
    run = ExplicitDynamics(u, [Material(u, rubber())], velocity=(-0.02, 0), walls=walls)
    run.advance_to(1.0, monitor=lambda: gaps.extend(wall.gap(sum(nodes(u))).min() for wall in walls))
    assert min(gaps) > -1e-9


def test_a_jump_just_after_the_start_takes_no_more_steps_than_one_at_the_start(model):
    def steps(start):
        u = displacement(body := block(cells=3))
        push = fem.Constant(body, 0.0)
        bcs = [fix(u.function_space, 0, 0, push, 0), fix(u.function_space, 0, 1)]
        run = ExplicitDynamics(
            u, [Material(u, model)], bcs=bcs, on_time=lambda t: setattr(push, "value", 0.003 * (t > start))
        )
        run.advance_to(1.0)
        return run.steps

    assert steps(0) <= 1.5 * steps(-1)


@pytest.mark.parametrize("rise", [1e-3, 1e-6, 0.0])
@pytest.mark.parametrize("scheme", [ExplicitDynamics, ImplicitDynamics])
def test_a_prescribed_jump_is_work_done_on_the_body(model, scheme, rise):
    u = displacement(body := block("quadrilateral", (20, 4), (1, 0.2)))
    push = fem.Constant(body, 0.0)

    def on_time(time):
        push.value = 2e-4 * (min(time / rise, 1) if rise else 1)

    options = {"dt": 0.01} if scheme is ImplicitDynamics else {}
    run = scheme(u, [Material(u, model)], bcs=[fix(u.function_space, 0, 0, push, 0)], on_time=on_time, **options)
    ledger = run.advance_to(0.2)
    held = ledger.kinetic + ledger.stored + ledger.viscous + ledger.algorithmic
    assert held == pytest.approx(ledger.external_work, rel=0.02)
    assert ledger.external_work < 4 * 25 * (2e-4 / 0.05) ** 2 * 0.01 or rise  # the first cells' strain energy, roughly


def test_a_jump_does_not_hide_a_wrong_energy():
    u, broken = displacement(body := block("quadrilateral", (20, 4), (1, 0.2))), Uncompiled(rubber())
    broken.energy = lambda F: 2 * rubber().energy(F)
    push = fem.Constant(body, 0.0)
    options = {
        "bcs": [fix(u.function_space, 0, 0, push, 0)],
        "on_time": lambda t: setattr(push, "value", 1e-4 * (t > 0)),
    }
    with pytest.raises(hmx.SolveError, match="not accounted for"):
        ImplicitDynamics(u, [Material(u, broken)], dt=0.01, **options).advance_to(0.2)


def test_the_drift_error_names_a_cell_of_the_model_at_fault(model):
    u, broken = displacement(block(cells=(4, 1, 1))), Uncompiled(rubber())
    broken.energy = lambda F: 0 * rubber().energy(F)
    last = np.argmax(u.function_space.mesh.geometry.x[u.function_space.mesh.geometry.dofmaps[0], 0].mean(axis=1))
    materials = [Material(u, model, cells=np.delete(np.arange(4), last)), Material(u, broken, cells=[last])]
    with pytest.raises(hmx.SolveError, match=r"look at cell \d at \(0.875, "):
        ExplicitDynamics(u, materials, velocity=(0.1, 0, 0), bcs=[fix(u.function_space, 0, 1)]).advance_to(0.15)


def test_the_drift_error_names_where_the_integrator_creates_energy():
    u = displacement(body := block(cells=(4, 1, 1)))
    load = 0.01 * ufl.TestFunction(u.function_space)[0] * side(body, 0, 1)
    run = ImplicitDynamics(
        u, [Material(u, rubber())], bcs=[fix(u.function_space, 0, 0)], loads=load, dt=2, spectral_radius=0
    )
    with pytest.raises(hmx.SolveError, match=r"has created .* cell \d at \(0.875, "):
        run.step()


@pytest.mark.parametrize("normal", [(0, -1, 0), (0.01, -1, 0)], ids=["square", "tilted"])
def test_a_slow_press_loses_nothing_to_contact(model, normal):
    u = displacement(block(cells=4))
    wall = PlaneWall((0, 1, 0), normal, velocity=(0, -0.002, 0))
    run = ExplicitDynamics(u, [Material(u, model)], bcs=[fix(u.function_space, 1, 0)], walls=[wall])
    for time in (3.3, 3.31, 7.0, 10.0):  # so that the steps are of many lengths
        ledger = run.advance_to(time)
    assert ledger.stored == pytest.approx(ledger.external_work, rel=0.005)
    assert max(abs(ledger.contact), abs(ledger.algorithmic)) < 1e-3 * ledger.external_work


def test_the_contact_loss_is_the_energy_of_the_nodes_that_strike(model):
    run = impact(model)
    face = run.mass[::3][nodes(run.u)[0][:, 0] < 1e-9].sum()
    assert run.advance_to(0.2).contact == pytest.approx(face * 0.02**2 / 2, rel=1e-9)


@pytest.mark.parametrize("shape", ["hexahedron", "tetrahedron", "quadrilateral"])
@pytest.mark.parametrize("radius", [0.06, 1e-4])
def test_a_sphere_that_would_pass_between_nodes_is_refused(model, shape, radius):
    u = displacement(body := block(shape, 5))
    d = body.topology.dim
    ball = SphereWall((1.07, 0.47, 0.52)[:d], radius, velocity=(-0.1, 0, 0)[:d])
    with pytest.raises(hmx.SolveError, match="would pass between the nodes"):
        ExplicitDynamics(u, [Material(u, model)], walls=[ball]).advance_to(3)


def test_a_small_sphere_makes_contact_where_the_mesh_is_fine(model):
    body = block("quadrilateral", 12)
    body.geometry.x[:] **= 3
    u = displacement(body)
    ball = SphereWall((0, -0.06), 0.06, velocity=(0, 0.01))
    run = ExplicitDynamics(u, [Material(u, model)], bcs=[fix(u.function_space, 0, 0, component=0)], walls=[ball])
    assert run.advance_to(0.03).momentum[1] > 0


def test_a_wall_does_not_pass_through_prescribed_nodes(model):
    u = displacement(block())
    options = {"bcs": [fix(u.function_space, 0, 0)], "velocity": (0, 0.001, 0)}
    ExplicitDynamics(u, [Material(u, model)], walls=[FLOOR], **options).advance_to(0.5)  # it may touch them
    u.x.array[:] = 0
    moving = PlaneWall((0, 0, 0), (1, 0, 0), velocity=(0.05, 0, 0))
    with pytest.raises(hmx.SolveError, match=r"meets the node at \(0, .* prescribed"):
        ExplicitDynamics(u, [Material(u, model)], walls=[moving], **options).advance_to(0.5)


@pytest.mark.parametrize("scheme", [ExplicitDynamics, ImplicitDynamics])
def test_peaks_are_those_of_the_points_over_all_steps(model, scheme):
    u = displacement(block(cells=3))
    materials = [
        Material(u, model, cells=np.arange(10), orientation=TURN),
        Material(u, rubber(), cells=np.arange(10, 27)),
    ]
    run = scheme(u, materials, velocity=(-0.05, 0.02, 0), bcs=[fix(u.function_space, 0, 0)], dt=0.04)
    seen = []
    run.advance_to(1.6, monitor=lambda: seen.extend((run.time, material.points()) for material in materials))
    for name, of in (
        ("pressure", lambda p: p.pressure),
        ("tension", lambda p: -p.pressure),
        ("von_mises", lambda p: p.von_mises),
    ):
        time, points = max(seen, key=lambda pair, of=of: of(pair[1]).max())
        peak, row = run.peaks()[name], of(points).argmax()
        assert (peak.value, peak.time, *peak.position) == pytest.approx((of(points)[row], time, *points.position[row]))
        assert peak.cell == u.function_space.mesh.topology.original_cell_index[points.cell[row]]
