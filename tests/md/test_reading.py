import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import I, cli, rubber, synthetic_path

from hmx_material import InputError
from hmx_material.md import read_path, read_tables
from hmx_material.md.reading.flips import averaged_over_a_flip
from hmx_material.mechanics.tensors import to_voigt

PATH = synthetic_path(rubber(), [[0.9, 0.3, -0.2], [0, 1.1, 0.25], [0, 0, 0.95]], rows=12)
BOX = np.array([[20.0, 6, -7], [0, 30, 9], [0, 0, 40]])
NAMES = ["Step", "Lx", "Ly", "Lz", "Xy", "Xz", "Yz", "Pxx", "Pyy", "Pzz", "Pxy", "Pxz", "Pyz"]
reuses_its_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)


def thermo_rows(flip=False):
    box = PATH.F @ BOX
    for h in box if flip else ():  # as LAMMPS does: b and c move by whole box vectors
        h[:, 1] -= h[:, 0] * round(h[0, 1] / h[0, 0])
        h[:, 2] -= h[:, 1] * round(h[1, 2] / h[1, 1])
        h[:, 2] -= h[:, 0] * round(h[0, 2] / h[0, 0])
    table = np.hstack([to_voigt(box, "lammps"), -1e4 * to_voigt(PATH.cauchy, "lammps")])
    return [[str(100 * step), *map(repr, row.tolist())] for step, row in enumerate(table)]


def one_line(rows, names=NAMES):
    return "\n".join(["   ".join(row) for row in [names, *rows]]) + "\n"


def multi(rows):
    pairs = [
        "".join(f"{n:<8} = {x} " + "\n" * (i % 3 == 2) for i, (n, x) in enumerate(zip(NAMES[1:], row[1:], strict=True)))
        for row in rows
    ]
    return "".join(
        f"------------ Step {row[0]} ----- CPU = 0.1 (sec) -------------\n{text}"
        for row, text in zip(rows, pairs, strict=True)
    )


def yaml(rows):
    return f"---\nkeywords: {NAMES}\ndata:\n" + "".join(f"  - [{', '.join(row)}, ]\n" for row in rows) + "...\n"


def log(*runs, units="metal"):
    memory, loop = "Per MPI rank memory allocation (min/avg/max) = 3 | 3 | 3 Mbytes\n", "Loop time of 1 on 1 procs\n"
    return f"LAMMPS (22 Jul 2025)\nunits {units}\n" + "".join(f"run 100\n{memory}{run}{loop}" for run in runs)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_path(tmp_path / "file", **options)

    return read


def assert_is_the_path(path, rows=slice(None), atol=1e-12):
    np.testing.assert_allclose(path.F, PATH.F[rows], atol=atol)
    np.testing.assert_allclose(path.cauchy, PATH.cauchy[rows], atol=atol)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("style", [one_line, multi, yaml])
def test_each_thermo_style_with_several_runs_warnings_and_flips(read, style, flip):
    rows = thermo_rows(flip)
    assert flip == (rows != thermo_rows())
    lines = style(rows[5:]).splitlines(keepends=True)
    lines.insert(5, "WARNING: Bond extent = 3 is large (src/domain.cpp:12)\n")
    assert_is_the_path(read(log(style(rows[:5]), "".join(lines))))


@pytest.mark.parametrize("style", [one_line, multi, yaml])
def test_a_crashed_run_keeps_its_whole_rows(read, style):
    text = log(style(thermo_rows()))
    with pytest.warns(UserWarning, match="dropped 1 row"):
        assert_is_the_path(read(text[: text.index(thermo_rows()[-1][-1]) + 4]), slice(-1))


def test_runs_without_the_columns_are_reported_and_runs_can_be_chosen(read):
    text = log(one_line([["0", "300"]], ["Step", "Temp"]), one_line(thermo_rows()), one_line(thermo_rows()[::-1]))
    with pytest.warns(UserWarning, match="left out run 1"):
        assert len(read(text)) == 24
    assert_is_the_path(read(text, runs=[2]))
    with pytest.raises(InputError, match="runs 1 to 3"):
        read(text, runs=[4])


def test_units_are_never_guessed(read):
    run = one_line(thermo_rows())
    np.testing.assert_allclose(read(log(run, units="real")).cauchy, 1.01325 * PATH.cauchy)
    unstated = log(run).replace("units metal\n", "")
    assert_is_the_path(read(unstated, units="bar"))
    for text, options, cause in (
        (unstated, {}, "does not state the units"),
        (log(run, units="lj"), {}, "'lj' is no stress unit"),
        (log(run), {"units": "real"}, "gives its units as 'metal'"),
        (log(run.replace("Pxx", "v_pxx")), {}, "does not state the units"),
    ):
        with pytest.raises(InputError, match=cause):
            read(text, **options)


def test_fix_tables_and_mapped_columns(read):
    rows = thermo_rows()
    averaged = "# Time-averaged data for fix 1\n# " + one_line(
        rows, ["TimeStep", *(f"v_{n.lower()}" for n in NAMES[1:])]
    )
    assert_is_the_path(read(averaged, units="metal"))
    printed = "# Fix print output for fix 2\n" + one_line(rows[1:], rows[0])
    assert_is_the_path(read(printed, units="metal", columns=NAMES))
    assert_is_the_path(read(printed, units="metal", columns={name: i for i, name in enumerate(NAMES, start=1)}))
    assert_is_the_path(read(log(one_line(rows).replace("Lx", "v_a")), columns={"lx": "v_a"}))
    computed = one_line(rows, NAMES[:7] + [f"c_thermo_press[{i}]" for i in range(1, 7)])
    assert_is_the_path(read(log(computed)))


def test_missing_tilts_are_zero_only_if_the_log_or_the_user_says_so(read):
    text = log(one_line([row[:4] + row[7:] for row in thermo_rows()], NAMES[:4] + NAMES[7:]))
    with pytest.raises(InputError, match="Yz, Xz, Xy are missing"):
        read(text)
    for path in (
        read(text, zero=["xy", "xz", "yz"]),
        read(text.replace("run", "  orthogonal box = (0 0 0) to (1 1 1)\nrun")),
    ):
        np.testing.assert_allclose(path.F, PATH.F * I)


def test_only_real_runs_and_relaxed_rows_are_taken(read):
    rows, stats = thermo_rows(), "Loop time of 1\n\n99% CPU use\n\nMinimization stats:\n"
    unrelaxed = [[*row[:7], *["7"] * 6] for row in rows]
    text = "LAMMPS (22 Jul 2025)\nunits metal\nStep 1 equilibrate\n"
    text += "".join(one_line(pair) + stats for pair in zip(unrelaxed, rows, strict=True))
    assert len(read(text)) == 24
    assert_is_the_path(read(text, relaxed_only=True))
    assert_is_the_path(read(text, runs=5, relaxed_only=True, reference=to_voigt(BOX, "lammps")), [4])


def test_logs_that_could_be_misread_are_refused(read):
    rows = thermo_rows()
    small, averaged = (
        [["0", "5", "5", "5", *["0"] * 9]],
        "# Time-averaged data for fix 1\n# " + one_line(rows, NAMES[1:]),
    )
    strains = ["Step", *(f"v_{symbol}{ij}" for symbol in "es" for ij in ("xx", "yy", "zz", "xy", "xz", "yz"))]
    for text, options, cause in (
        (log(one_line(small), one_line(rows)), {}, "replicate"),
        (log(one_line([rows[0], rows[1], rows[1]])), {}, "fix print"),
        (log(one_line(rows, strains)), {"units": "GPa"}, "either stress"),
        (log(one_line(rows), one_line(rows, ["Step", "Temp", *NAMES[2:]])), {"columns": {"lx": 2}}, "ambiguous"),
        (averaged, {"units": "metal"}, "missing"),
        (averaged, {"units": "metal", "columns": NAMES[1:]}, "12 columns are named"),
    ):
        with pytest.raises(InputError, match=cause):
            read(text, **options)


def test_of_two_stresses_the_named_one_is_read_and_a_footer_is_not(read):
    rows = csv_rows(F=PATH.F, sigma=0 * PATH.cauchy, S=np.linalg.solve(PATH.F, PATH.piola))
    assert_is_the_path(read(joined(rows), stress="second-piola"))
    with pytest.warns(UserWarning, match="dropped 1 row"):
        assert_is_the_path(read(joined([["t", *ROWS[0]], *(["1", *row] for row in ROWS[1:]), ["Average", *ROWS[3]]])))


def csv_rows(**columns):
    names = [
        f"{symbol}{i + 1}{j + 1}" + " (GPa)" * (symbol not in "FE") for symbol in columns for i, j in np.ndindex(3, 3)
    ]
    return [names, *np.hstack([T.reshape(-1, 9) for T in columns.values()]).astype(str).tolist()]


def joined(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


ROWS = csv_rows(F=PATH.F, sigma=PATH.cauchy)
SPREADSHEETS = {
    "clean": joined(ROWS),
    "Windows, with a byte order mark": "\ufeff" + joined(ROWS, end="\r\n"),
    "semicolons and decimal commas": joined(ROWS, ";").replace(".", ","),
    "quoted decimal commas": joined([[f'"{x.replace(".", ",")}"' for x in row] for row in ROWS]),
    "tabs": joined(ROWS, "\t"),
    "spaces": joined(ROWS, "   "),
    "padded": joined(ROWS, " , "),
    "upper case": joined(ROWS).upper(),
    "a title, and empty rows": "Run 7, 2026\n,,,\n"
    + joined(ROWS[:4])
    + "\n"
    + "," * 17
    + "\n"
    + joined(ROWS[4:])
    + "\n\n",
    "empty columns": joined([["", *row, "", ""] for row in ROWS]),
    "another order, and labels": joined([["label", *row[::-1]] for row in ROWS]),
    "a row of units": joined([[n.removesuffix(" (GPa)") for n in ROWS[0]], ["-"] * 9 + ["GPa"] * 9, *ROWS[1:]]),
    "an empty row of units": joined([ROWS[0], ["-"] * 18, *ROWS[1:]]),
    "a header as NumPy writes it": "# " + " ".join(ROWS[0]) + "\n" + joined(ROWS[1:], "\t"),
    "a tab after the #": "#\t" + joined(ROWS, "\t"),
    "no last line end": joined(ROWS).strip(),
    "first Piola": joined(csv_rows(F=PATH.F, P=PATH.piola)),
}


@pytest.mark.parametrize("name", SPREADSHEETS)
def test_a_csv_as_people_save_it(read, name):
    assert_is_the_path(read(SPREADSHEETS[name]))


def test_notes_above_a_short_table_do_not_choose_its_separator(read):
    notes = "Sample: HMX, run 7, by hand\nCuts: 1, 2, 3\n" * 8
    assert_is_the_path(read(notes + joined(ROWS[:4], "\t")), slice(3))


@pytest.mark.parametrize(
    ("above", "whole"),
    [("2400", "5100"), ("2.5e-12", "3.5e-12"), ("1200.25", "1300.75"), ("0.123456789", "0.223456789")],
)
def test_a_table_cut_inside_its_last_number_gives_no_wrong_value(read, above, whole):
    text = joined([NAMES[1:], [*"999", *"0" * 8, above]]) + ",".join([*"899", *"0" * 8, whole])
    assert not read(text, units="GPa").notes
    for lost in range(1, len(whole) + 1):
        with warnings.catch_warnings(action="ignore"):
            path = read(text[:-lost], units="GPa")
        assert path.notes if len(path) == 1 else -path.cauchy[1, 1, 2] == pytest.approx(float(whole), rel=1e-3)


@pytest.mark.parametrize(("separator", "mark"), [(",", ""), (" ", "# ")])
def test_a_table_appended_to_with_other_columns(read, separator, mark):
    first, header = mark + joined(ROWS[:5], separator), mark + joined([ROWS[0]], separator)
    turned = [["7", *row[::-1]] for row in ROWS[5:]]
    assert_is_the_path(read(first + mark + joined([["t", *ROWS[0][::-1]], *turned], separator)))
    with warnings.catch_warnings(action="ignore"):
        assert_is_the_path(read(first + "# went on\n" + header + joined(ROWS[5:], separator)))
    with pytest.warns(UserWarning, match="left out run 2"):
        other = first + header.replace("sigma", "other") + joined(ROWS[5:], separator)
        assert_is_the_path(read(other), slice(4))


def test_green_strain_with_second_piola_stress(read):
    path = read(joined(csv_rows(E=(PATH.F.mT @ PATH.F - I) / 2, S=np.linalg.solve(PATH.F, PATH.piola))))
    R = PATH.F @ np.linalg.inv(path.F)
    np.testing.assert_allclose(R @ R.mT, np.broadcast_to(I, R.shape), atol=1e-12)
    np.testing.assert_allclose(R @ path.cauchy @ R.mT, PATH.cauchy, atol=1e-12)


def with_cell(text):
    return joined([*ROWS[:3], [*ROWS[3][:9], text, *ROWS[3][10:]], *ROWS[4:]])


def test_a_spreadsheets_error_at_the_start_of_a_row_is_no_comment(read):
    with pytest.warns(UserWarning, match="dropped 1 blank"):
        assert_is_the_path(read(joined([ROWS[0], ["#DIV/0!", *ROWS[1][1:]], *ROWS[2:]])), slice(1, None))


def test_blank_and_non_finite_rows_are_reported(read):
    for text in ("", "nan", "inf", "#N/A"):
        with pytest.warns(UserWarning, match="dropped 1 blank or non-finite row.*row 3"):
            assert_is_the_path(read(with_cell(text)), np.arange(12) != 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_cell("1.2.3"), "'1.2.3' in column sigma11.*row 3"),
        (with_cell('"1,234"'), "ambiguous"),
        (joined(csv_rows(F=PATH.F, S=PATH.cauchy)), "either stress"),
        (joined(csv_rows(F=PATH.F - I, sigma=PATH.cauchy)), "det F"),
        (joined(ROWS).replace("F32", "F33"), "F32 are missing"),
        (joined([[*row, row[0]] for row in ROWS]), "more than one column"),
        (joined(ROWS).encode("utf-16"), "UTF-8"),
        (joined([ROWS[0], *(["1", *row] for row in ROWS[1:])]), "18 names and its rows 19 fields"),
        (joined(ROWS[:1]), "no rows"),
        ("", "no rows"),
    ],
    ids=lambda value: value[:20],
)
def test_an_ambiguous_or_broken_table_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@reuses_its_folder
@given(st.sampled_from([one_line, multi, yaml]), st.floats(0, 1))
def test_a_log_cut_anywhere_gives_its_first_rows_or_a_refusal(read, style, share):
    text = log(style(thermo_rows()))
    try:
        with warnings.catch_warnings(action="ignore"):
            path = read(text[: round(share * len(text))])
    except InputError:
        assert share < 0.3
    else:
        assert len(path) >= 12 * share - 3
        assert_is_the_path(path, slice(len(path)))


@reuses_its_folder
@given(st.sampled_from([log(s(thermo_rows())) for s in (one_line, multi, yaml)] + [joined(ROWS)]), st.data())
def test_a_garbled_file_is_read_or_refused_but_never_crashes(read, text, data):
    pieces = st.sampled_from(
        ["\n", "Step ", " nan ", "1e999", "---", "keywords: [", "=", "\nLoop time", '"', "0 ", "\r"]
    )
    for _ in range(3):
        at, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 60))
        text = text[:at] + data.draw(pieces | st.text(max_size=6)) + text[at + cut :]
    try:
        with warnings.catch_warnings(action="ignore"):
            path = read(text)
    except InputError as error:
        assert "file" in str(error)
    else:
        assert np.isfinite(path.F).all() and np.isfinite(path.cauchy).all() and (np.linalg.det(path.F) > 0).all()


@pytest.mark.parametrize(
    ("name", "rows", "column", "first", "missing"),
    [
        ("elastic_si_13runs.log", [5] + [50] * 12, "Pxx", 532.56802, "Yz, Xz, Xy"),
        ("fix_deform_cu2o.log", [3, 25, 2, 11, 11, 11, 11], "TotEng", -2.9288959, "Pxx, Pyy"),
        ("warnings_in_thermo.log", [26], "Volume", 5000, "Lx, Ly"),
        ("ends_in_error_lj.log", [11, 16], "Press", 10.518912, "Lx, Ly"),
        ("pyiron_real_units.log", [6], "Pxy", 270.738267021724, "Lx, Ly"),
        ("pyiron_triclinic.dump", [6], "Lx", 9.3428931428855577 - 2.9999844344079998e-02, "Pxx, Pyy"),
        ("aiida_compute_pressure.out", [51], "c_pressure_all_aiida[4]", 192.9168, "Lx, Ly"),
        ("thermo_multi.log", [201], "Press", -1716.2716, "Lx, Ly"),
        ("thermo_yaml.yaml", [51, 101], "v_Lcnt", 55.472, "Lx, Ly"),
        ("fix_ave_time_stress.dat", [196], "v_stress", -1.34002e10, "Lx, Ly"),
    ],
)
def test_other_peoples_lammps_files(samples, name, rows, column, first, missing):
    tables = read_tables(samples / "lammps" / name)
    assert [len(table) for table in tables] == rows
    assert tables[0][column][0] == pytest.approx(first, rel=1e-14)
    with pytest.raises(InputError, match=f"the columns {missing}.* missing"):
        read_path(samples / "lammps" / name)


def test_silicon_gives_the_constants_that_its_log_prints(samples):
    path = read_path(samples / "lammps/elastic_si_13runs.log", runs=[2, 3], zero=["xy", "xz", "yz"])
    slope = (path.cauchy[-1] - path.cauchy[49]) / 2e-6  # the log's strain; its box is printed too coarsely to give it
    assert (slope[0, 0], slope[1, 1]) == pytest.approx((151.4245, 76.4221), rel=1e-4)


def test_the_command_shows_what_it_read(tmp_path):
    (tmp_path / "log").write_text(log(one_line(thermo_rows())))
    assert "12 rows" in cli("md", "read", tmp_path / "log")
    assert "No such file" in cli("md", "read", tmp_path / "none", status=1)


@pytest.mark.parametrize("window", [20, 30, 50, 70])
def test_a_mean_over_a_tilt_flip_is_dropped(read, window):
    shear = (np.arange(2100) * 0.8 / 2100).reshape(-1, window)
    tilts = 20 * (shear - shear.round()).mean(axis=1)
    rows = [[str(step), "20", "20", "20", repr(float(xy)), *"00000000"] for step, xy in enumerate(tilts)]
    with pytest.warns(UserWarning, match="1 row.* over a tilt flip"):
        path = read("# Time-averaged data for fix 1\n# " + one_line(rows), units="metal")
    means = shear.mean(axis=1)[np.ptp(shear.round(), axis=1) == 0]
    np.testing.assert_allclose(path.F[:, 0, 1], means - means[0], atol=1e-12)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_mean_over_a_tilt_flip_is_found_wherever_the_table_ends(sign):
    for window in range(41, 70):
        shear = sign * np.arange(40 * window).reshape(-1, window) / 2001
        boxes = np.tile(I, (len(shear), 1, 1))
        boxes[:, 0, 1] = (shear - shear.round()).mean(axis=1)
        mixed = np.flatnonzero(np.ptp(shear.round(), axis=1))
        share = np.abs(shear[mixed].round()).mean() if len(mixed) else 0.5
        for end in range(1, len(boxes)) if 0.1 < share < 0.9 else ():
            np.testing.assert_array_equal(averaged_over_a_flip(boxes[:end]), mixed[mixed < end])
        boxes[:, 0, 1] = shear.mean(axis=1)  # `flip no`
        assert not any(len(averaged_over_a_flip(boxes[:end])) for end in range(1, len(boxes)))


def test_a_general_triclinic_dump_gives_the_logs_box(tmp_path):
    edges = (Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix() @ BOX).T
    bounds = "".join(" ".join(map(repr, [*edge.tolist(), -1.0])) + "\n" for edge in edges)
    frame = f"ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n0\nITEM: BOX BOUNDS abc origin pp pp pp\n{bounds}"
    (tmp_path / "dump").write_text(frame)
    (table,) = read_tables(tmp_path / "dump")
    np.testing.assert_allclose([table[name][0] for name in NAMES[1:7]], to_voigt(BOX, "lammps"), atol=1e-12)
