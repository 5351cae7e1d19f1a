"""Logs that LAMMPS itself writes, of a small argon crystal at rest."""

import subprocess
import warnings

import numpy as np
import pytest
from support import ROOT

from hmx_material import InputError
from hmx_material.md import read_path, read_tables

LAMMPS = ROOT / ".conda-lammps/bin/lmp"
pytestmark = pytest.mark.skipif(not LAMMPS.exists(), reason="LAMMPS is not built; run `make lammps`")

ATOMS = "create_atoms 1 box\nmass 1 39.95\npair_style lj/cut 7\npair_coeff 1 1 0.0104 3.4\nthermo 10\n"
CELL = "units metal\nlattice fcc 5.26\nregion r prism 0 3 0 3 0 3 0 0 0\ncreate_box 1 r\n" + ATOMS
BOX, PRESSURE = "lx ly lz xy xz yz", "pxx pyy pzz pxy pxz pyz"
STYLE = f"thermo_style custom step {BOX} {PRESSURE}\n"
SQUEEZE = "fix d all deform 1 x erate -0.5 remap x\n"
RELAX = "fix r all nph iso 0 0 0.1 ptemp 100\nrun 50\nunfix r\n"


@pytest.fixture
def run(tmp_path):
    def run(script):
        (tmp_path / "in").write_text(script)
        subprocess.run([LAMMPS, "-in", "in", "-log", "log", "-screen", "screen"], cwd=tmp_path, check=True)
        return tmp_path / "log"

    return run


def assert_ends_squeezed(path, rows):
    """By 5%, to the 3290.624 bar that LAMMPS prints there."""
    assert len(path) == rows
    np.testing.assert_allclose([path.F[-1, 0, 0], path.cauchy[-1, 0, 0]], [0.95, -0.3290624], rtol=1e-6)


@pytest.mark.parametrize("first", ["step", "time"])
@pytest.mark.parametrize("line", ["one", "yaml"])
@pytest.mark.parametrize("timer", ["normal", "off"])
def test_runs_that_nothing_announces_or_closes(run, first, line, timer):
    script = f"{CELL}{SQUEEZE}{STYLE.replace('step', first)}thermo_modify line {line}\ntimer {timer}\n"
    log = run(script + "run 20 start 0 stop 100 post no\nrun 80 start 0 stop 100 pre no\nprint '" + "7 " * 13 + "'\n")
    assert_ends_squeezed(read_path(log), 12)
    assert line == "yaml" or timer == "off" or len(read_path(log.with_name("screen"))) == 12


def test_a_minimisation_is_known_without_a_timer(run):
    log = run(f"{CELL}{STYLE}timer off\nminimize 0 0 5 5\nrun 10\n")
    assert [table.minimisation for table in read_tables(log)] == [True, False]


def test_runs_are_joined_across_clear_only_through_their_own_restart(run):
    log = run(f"{CELL}{STYLE}{SQUEEZE}run 20\nclear\n{CELL.replace('5.26', '5.4')}{STYLE}{SQUEEZE}run 20\n")
    for file in (log, log.with_name("screen")):
        with pytest.raises(InputError, match="runs 1 and 2 are separate simulations"):
            read_path(file)
    assert read_path(log, runs=2).F[-1, 0, 0] == pytest.approx(0.99)
    log = run(f"{CELL}{STYLE}{SQUEEZE}run 20\nwrite_restart a\nclear\nread_restart a\n{STYLE}run 0\n")
    assert len(read_path(log)) == 4


def test_a_restart_file_brings_units_of_its_own(run):
    run(f"{CELL}write_restart a\n")
    log = run(f"units real\nread_restart a\nthermo 10\n{STYLE}{SQUEEZE}run 100\n")
    with pytest.raises(InputError, match="does not state the units"):
        read_path(log)
    assert_ends_squeezed(read_path(log, units="metal"), 11)
    assert_ends_squeezed(read_path(log.with_name("screen")), 11)


def test_a_renamed_column_is_what_it_was(run):
    swapped = "thermo_modify colname pyy Pxx colname 8 Pyy colname lx Length\n"
    assert_ends_squeezed(read_path(run(f"{CELL}{SQUEEZE}{STYLE}{swapped}run 100\n")), 11)
    script = CELL + SQUEEZE + "".join(f"variable {p} equal {p}/1e4\n" for p in PRESSURE.split())
    script += STYLE.replace(" p", " v_p").replace("step", "step press")
    script += "".join(f"thermo_modify colname v_{p} {p.capitalize()}\n" for p in PRESSURE.split())
    with pytest.raises(InputError, match="does not state the units"):
        read_path(log := run(script + "run 100\n"))
    assert_ends_squeezed(read_path(log, units="GPa"), 11)


def test_a_pressure_compute_counts_only_with_all_its_terms(run):
    script = f"{CELL}{SQUEEZE}compute p all pressure thermo_temp {{}}\nthermo_style custom step {BOX} c_p[*]\nrun 100\n"
    for terms in ("", "ke virial", "ke pair bond angle dihedral improper kspace fix"):
        assert_ends_squeezed(read_path(run(script.format(terms))), 11)
    with pytest.raises(InputError, match="Pxx.* missing"):
        read_path(run(script.format("ke")))


def test_pressures_of_another_meaning_are_refused(run):
    plane = "units metal\ndimension 2\nlattice hex 3.8\nregion r block 0 6 0 4 -0.5 0.5\ncreate_box 1 r\n"
    with pytest.raises(InputError, match="dimension 2"):
        read_path(run(f"{plane}{ATOMS}{STYLE}{SQUEEZE}run 20\n"))
    turned = "units metal\nlattice custom 3.8 a1 0.8 0.6 0 a2 -0.6 0.8 0 a3 0 0 1 basis 0 0 0 triclinic/general\n"
    turned += "create_box 1 NULL 0 4 0 4 0 4\n"
    with pytest.raises(InputError, match="triclinic/general"):
        read_path(run(f"{turned}{ATOMS}{STYLE}thermo_modify triclinic/general yes\n{SQUEEZE}run 20\n"))


def test_an_equilibration_is_never_the_load_path(run):
    with pytest.raises(InputError, match="it is an equilibration"):
        read_path(run(CELL + STYLE + RELAX))
    log = run(f"{CELL}{STYLE}{RELAX}{SQUEEZE}thermo_style custom step pxx\nrun 20\n")
    with pytest.raises(InputError, match=f"(?s)in run 2, which deforms the box.*{STYLE.strip()}"):
        read_path(log)
    with pytest.raises(InputError, match="seems to equilibrate"):
        read_path(log.with_name("screen"))
    with pytest.warns(UserWarning, match="left out the equilibration before run 2"):
        path = read_path(run(f"{CELL}{STYLE}{RELAX}{SQUEEZE}run 20\n"))
    np.testing.assert_allclose(path.F[[0, -1]], [np.eye(3), np.diag([0.99, 1, 1])], atol=1e-6)


def test_a_barostat_and_a_changed_box_are_loads(run):
    assert read_path(run(f"{CELL}{STYLE}fix p all nph iso 0 5000 0.1 ptemp 100\nrun 200\n")).F[-1, 0, 0] < 1
    log = run(f"{CELL}{STYLE}{RELAX}change_box all x scale 0.98 remap\nminimize 0 0 5 5\n")
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_allclose(read_path(log, relaxed_only=True).F[:, 0, 0], [1, 0.98], atol=1e-6)


@pytest.mark.parametrize("setup", ["", "change_box all triclinic xy final 0\n"])
def test_what_only_sets_up_or_couples_is_no_load(run, setup):
    relax = RELAX.replace("iso 0 0 0.1", "x 0 0 0.1 y 0 0 0.1 couple xy").replace("run 50", "run 500")
    log = run(f"{CELL}{setup}{STYLE}{relax.replace('ptemp', 'z 0 0 0.1 drag 2 ptemp')}{SQUEEZE}run 20\n")
    with pytest.warns(UserWarning, match="left out the equilibration"):
        np.testing.assert_allclose(read_path(log).F[-1], np.diag([0.99, 1, 1]), atol=1e-6)
    with pytest.raises(InputError, match="run 1 seems to be an equilibration"):
        read_path(log.with_name("screen"))


@pytest.mark.parametrize("before", ["", "run 0\n"])
def test_a_loop_of_strains_needs_its_unstrained_box(run, before):
    log = run(CELL + before + STYLE + "change_box all x scale 0.99 remap\nminimize 0 0 5 5\n" * 3)
    with pytest.raises(InputError, match="already strained .* `reference`"):
        read_path(log)
    with warnings.catch_warnings(action="ignore"):
        assert read_path(log, reference=[15.78] * 3 + [0] * 3).F[-1, 0, 0] == pytest.approx(0.99**3)
