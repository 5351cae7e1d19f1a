import errno
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import pyvista
from cases import IMPACT, IMPLICIT, STATIC, body_of, histories, signal_a_long_run, stop_after
from hypothesis import given
from hypothesis import strategies as st
from support import cli, command, rubber

from hmx_material import InputError, OutOfRangeError
from hmx_material.fem.case import Case, run_case
from hmx_material.fem.case.schema import Dynamic


def test_a_static_case_under_pressure(case, tmp_path):
    last = run_case(case(STATIC))["last"]
    J = max(np.roots([5.5, 2, -5.5]))  # κ/2 (1/J − J) = p
    stretch = J ** (1 / 3)
    assert last["corner ux [mm]"] == pytest.approx(2 * (stretch - 1))
    assert last["corner pressure [GPa]"] == pytest.approx(2)
    assert last["reaction fix1 x [kN]"] == pytest.approx(2 * stretch**2)
    assert last["stored [J]"] == pytest.approx(2 * rubber().energy(stretch * np.eye(3)))
    reader = pyvista.get_reader(tmp_path / "case-results/fields.pvd")
    assert reader.time_values == [0, 0.5, 1]
    reader.set_active_time_value(1)
    grid = reader.read()[0]
    np.testing.assert_allclose(grid["displacement"], (stretch - 1) * grid.points, atol=1e-8)
    assert grid.extract_surface(algorithm="dataset_surface").area == pytest.approx(10)


def test_a_plane_case_with_a_piston_and_a_traction(case):
    text = """
    mesh = { box = ["1 mm", "1 mm"], cells = [4, 4], simplices = true }
    material = { orientation = { miller = [0, 1, 0], normal = [1, 0, 0] } }
    fix = { region = "xmin", components = "x", velocity = "10 m/s", rise_time = "0.1 us" }
    load = { region = "xmax", traction = [0, "10 MPa"] }
    probe = { name = "piston", at = [0, "0.5 mm"] }
    dynamic = { duration = "0.3 us" }
    output = { pictures = false }
    """
    last = run_case(case(text))["last"]
    assert (last["piston ux [mm]"], last["piston vx [km/s]"]) == pytest.approx((0.01 * 0.25, 0.01))
    assert last["momentum y [mN s/mm]"] == pytest.approx(0.01 * 0.3)


def test_fixes_hold_every_node_of_their_region_once_and_may_not_disagree(case):
    squeeze = """
    mesh = { box = ["1 mm", "1 mm", "1 mm"], cells = [2, 2, 2] }
    fix = [{region = "all", components = "yz"}, {region = "xmin"}, {region = "xmax", displacement = ["-5 um", 0, 0]}]
    static = {}
    output = { pictures = false }
    """
    last = run_case(case(squeeze))["last"]
    for axis in "xyz":
        assert sum(last[f"reaction fix{n} {axis} [kN]"] for n in (1, 2, 3)) == pytest.approx(0, abs=1e-7)
    with pytest.raises(InputError, match=r"fix\[3\]: it shares nodes .* along x"):
        run_case(case(squeeze.replace('"xmin"', '"zmin"')), overwrite=True)


def test_random_grains_differ_and_a_time_step_is_kept(case):
    body = body_of(case(IMPACT.replace('region = "grain*"', "")))
    assert len(np.unique(body.materials[0].elements.data.rotation[:, 0, 0])) == 4
    assert run_case(case(IMPLICIT.replace("20 ns", "50 ns")))["steps"] == 4


def test_a_case_as_people_type_it(case):
    typed = IMPACT.replace("[mesh]", "[Mesh]").replace("[[wall]]", "[WALL]").replace('"random"', '"Random"')
    typed = typed.replace('"-50 m/s"', '"−0.05km/s"').replace('"1 us"', '" 1 µs"').replace("\n", "\r\n")
    assert Case.read(case("\ufeff" + typed, "typed")) == Case.read(case(IMPACT))


@given(st.text(max_size=12) | st.from_regex(r"\d [a-zµ^*/0-9 (),-]{1,9}", fullmatch=True))
def test_any_text_is_a_quantity_or_a_clear_mistake(text):
    try:
        assert Dynamic.check({"duration": text}, source="case").duration > 0
    except InputError as error:
        assert "duration: " in str(error)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"-50 m/s"', "-50", r"material\[1\].velocity\[1\]: write a number .* its unit"),
        ('"-50 m/s"', '"-50 m"', "'m' is not a unit of the right kind"),
        ('"1 us"', '"1,5 us"', "dynamic.duration: write a number with a decimal point"),
        ('"1 us"', '"1 hour"', "Check the units"),
        ("duration", "duraton", "did you mean 'duration'"),
        ("[dynamic]", '[dynamic]\nscheme = "euler"', "dynamic.scheme: .*'explicit' or 'implicit'"),
        ('"grain*"', '"crystal"', r"material\[1\]: .*no region of cells 'crystal'; it has grain1"),
        ('"grain*"', '"grain1"', "each cell needs one material"),
        ('"random"', "{ bunge = [1, 2, 3] }", "their unit"),
        ('"random"', "[[1, 0, 0], [0, 1, 0], [0, 0, 2]]", r"material\[1\]: orientation: .*rotation"),
        ('"random"', '"mesh"', "holds no orientations"),
        ('at = ["0.5 mm"', 'at = ["5 mm"', r"probe\[1\].at: .*outside"),
        ('"middle"', '"=1+1"', r"probe\[1\].name"),
        ("normal = [1, 0, 0]", "normal = [1, 0]", r"wall\[1\]: normal needs 3"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(case, tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        run_case(case(IMPACT.replace(old, new)))
    assert not (tmp_path / "case-results").exists()


def test_results_are_not_overwritten_unasked(case, tmp_path):
    run_case(case(STATIC))
    (notes := tmp_path / "case-results/notes.txt").write_text("mine")
    for text, options, cause in (
        (STATIC, {}, "holds results already"),
        (STATIC.replace("20 kbar", "10 kbar"), {"resume": True}, "another case"),
        (STATIC.replace("xmin", "left"), {"overwrite": True}, "no region 'left'"),
        (STATIC.replace('components = "z"', 'components = "x"'), {"overwrite": True}, "unconstrained"),
    ):
        with pytest.raises(InputError, match=cause):
            run_case(case(text), **options)
        assert len(list(tmp_path.glob("case-results/frames/*"))) == 3
    run_case(case(STATIC.replace("steps = 2", "steps = 1")), overwrite=True)
    assert len(list(tmp_path.glob("case-results/frames/*"))) == 2 and notes.exists()


@pytest.mark.parametrize("text", [STATIC, IMPACT, IMPLICIT], ids=["static", "explicit", "implicit"])
def test_an_interrupted_run_resumes_to_the_same_result(case, tmp_path, text):
    run_case(case(text), tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        run_case(case(text), tmp_path / "parts", progress=stop_after(1))
    run_case(case(text), tmp_path / "parts", resume=True)
    np.testing.assert_allclose(histories(tmp_path / "parts"), histories(tmp_path / "whole"), rtol=1e-7, atol=1e-8)


def test_a_killed_run_resumes_on_another_number_of_ranks(case, tmp_path):
    file, parts = case(IMPACT.replace("frames = 10\nsamples = 10", "frames = 40\nsamples = 40")), tmp_path / "parts"
    run_case(file, tmp_path / "whole")
    with subprocess.Popen(
        command("-m", "hmx_material.cli", "run", file, "--out", parts, ranks=2), start_new_session=True
    ) as process:
        while not (parts / "frames/00003.vtu").exists():
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGINT)  # the ranks abort at once
    assert not (parts / "summary.json").exists() and pyvista.get_reader(parts / "fields.pvd").number_time_points >= 3
    cli("run", file, "--out", parts, "--resume", ranks=3)
    np.testing.assert_allclose(histories(parts), histories(tmp_path / "whole"), rtol=1e-8, atol=1e-13)
    stresses = (pyvista.read(folder / "frames/00040.vtu")["cauchy_stress"] for folder in (parts, tmp_path / "whole"))
    np.testing.assert_allclose(*stresses, atol=1e-10)


def test_a_failed_run_leaves_what_it_wrote_readable(case, tmp_path):
    with pytest.raises(OutOfRangeError):
        run_case(case(IMPACT.replace("-50 m/s", "-2 km/s")))
    assert json.loads((tmp_path / "case-results/summary.json").read_text())["status"].startswith("failed: at time")
    assert pyvista.read(tmp_path / "case-results/fields.pvd")[0].n_cells == 54


def test_a_full_disk_keeps_the_last_checkpoint(case, tmp_path, monkeypatch):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        run_case(case(IMPACT), progress=lambda done, *_: done == 3 and patch.setattr(Path, "write_bytes", write_half))
    samples = []
    run_case(case(IMPACT), resume=True, progress=lambda done, *_: samples.append(done))
    assert samples == list(range(4, 11))


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_interrupt_ends_the_command(case, ranks):
    status, output = signal_a_long_run(case, signal.SIGINT, ranks=ranks, timeout=60)
    assert status and "interrupted" in output and "Traceback" not in output


def test_more_ranks_than_cells_and_an_error_under_mpi(case, tmp_path):
    cli("run", case(STATIC.replace("[2, 1, 1]", "[1, 1, 1]")), ranks=3)
    assert histories(tmp_path / "case-results")["corner pressure [GPa]"].iloc[-1] == pytest.approx(2)
    assert cli("run", case(STATIC), ranks=2, status=1).count("holds results already") == 1
