import meshio
import numpy as np
import pytest
from bodies import displacement, solve
from dolfinx import fem, mesh
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mesh_files import area, bricks, centres, deck, volume, write_msh
from scipy.spatial.transform import Rotation
from support import rubber

from hmx_material import InputError
from hmx_material.fem import Material, read_mesh

BAR = deck(bricks())  # the nodes 1, 4, 7 and 10 are at x = 0
ASSEMBLY = """*Heading
** Two copies of a cube; the second is moved, then turned.
*Part, name=Cube
*NODE
11, 0, 0, 0\n12, 1, 0, 0\n13, 1, 1, 0\n14, 0, 1, 0\n15, 0, 0, 1\n16, 1, 0, 1\n17, 1, 1, 1\n18, 0, 1, 1
*Element, type=C3D8R, elset=Solid
5, 11, 12, 13, 14,
15, 16, 17, 18
*Nset, nset=Bottom, generate
11, 14, 1
*End Part
*Assembly, name=Assembly
*Instance, name=A, part=Cube
*End Instance
*Instance, name=B, part=Cube
3, 0, 0
0, 0, 0, 0, 0, 1, 90
*End Instance
*Nset, nset=Corner, instance=B
17,
*Elset, elset=_top, internal, instance=B
5,
*Surface, type=ELEMENT, name=Top
_top, S2
*End Assembly
"""


def test_an_abaqus_assembly(tmp_path):
    (file := tmp_path / "a.INP").write_text(ASSEMBLY)
    domain = read_mesh(file)
    assert [volume(domain), area(domain, "*.bottom"), area(domain, "a.bottom")] == pytest.approx([2, 2, 1])
    for entities, centre in (
        ((3, domain.cells("B")), [-0.5, 3.5, 0.5]),
        (domain.entities("top"), [-0.5, 3.5, 1]),
        (domain.entities("corner"), [-1, 4, 1]),
    ):
        np.testing.assert_allclose(mesh.compute_midpoints(domain.mesh, *entities), [centre])
    u = displacement(domain.mesh)
    assert len(domain.dofs("corner", u.function_space)) == 1
    clamp = fem.dirichletbc(np.zeros(3), domain.dofs("a.bottom", u.function_space), u.function_space)
    with pytest.raises(InputError, match=r"one of the mesh's 2 bodies, around \[-0.5, 3.5, 0.5\], is unconstrained"):
        solve(u, [Material(u, rubber())], [clamp])
    for text, cause in (
        (ASSEMBLY + "*Tie, name=glue\n", "TIE"),
        (ASSEMBLY.replace("C3D8R", "C3D6"), "C3D6"),
        (ASSEMBLY.replace("18, 0, 1, 1", ""), "node 18 is used but never defined"),
        (ASSEMBLY[: ASSEMBLY.index("*Instance, name=B")], "truncated"),
    ):
        file.write_text(text)
        with pytest.raises(InputError, match=cause):
            read_mesh(file)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "a.inp").write_text(text)
        return read_mesh(tmp_path / "a.inp", **options)

    return read


def assembled(part="", assembly="", instances=("Bar-1",)):
    placed = "".join(
        f"*Instance, name={name}, part=Bar\n0, {2 * index}, 0\n*End Instance\n" for index, name in enumerate(instances)
    )
    return f"*Part, name=Bar\n{BAR}{part}*End Part\n*Assembly, name=Assembly\n{placed}{assembly}*End Assembly\n"


def count_nodes(domain, name):
    return len(domain.dofs(name, displacement(domain.mesh).function_space))


def test_a_name_is_local_to_its_part_or_to_the_assembly(read):
    whole = "*Nset, nset=Set-1, generate\n1, 12\n"
    domain = read(assembled(whole, "*Nset, nset=Set-1, instance=Bar-1\n1, 4, 7, 10\n"))
    assert [count_nodes(domain, name) for name in ("Set-1", "BAR-1.set-1")] == [4, 12]
    assert count_nodes(read(assembled(whole)), "Set-1") == 12
    twins = read(assembled(whole, instances=("A", "B")))
    assert count_nodes(twins, "*.Set-1") == 24
    with pytest.raises(InputError, match="ambiguous; it could be a.set-1, b.set-1"):
        count_nodes(twins, "Set-1")


@pytest.mark.parametrize(
    ("cards", "nodes"),
    [
        ("*Nset, nset=a, instance=Bar-1\n1, 4\n*Nset, nset=b, instance=Bar-1\n7\n*Nset, nset=it\na, b\n", 3),
        ("*Nset, nset=it\nBar-1.1, Bar-1.2\n", 2),
        ("*Elset, elset=e, instance=Bar-1\n1\n*Nset, nset=it, elset=e\n", 8),
        ("*Nset, nset=it, internal,\n instance=Bar-1, generate\n1, 10, 3\n", 4),
        ("*Nset, nset=a, instance=Bar-1\n1, 2\n*Surface, type=NODE, name=it\na, 1.\n", 2),
        ("*Nset, nset=it, instance=Bar-1\n1\n*Nset, nset=it, instance=Bar-1\n12\n", 2),
    ],
    ids=["of sets", "of labels", "of elements", "picked", "node surface", "grown"],
)
def test_node_sets_in_their_usual_forms(read, cards, nodes):
    assert count_nodes(read(assembled(assembly=cards)), "it") == nodes


def test_surfaces_in_their_usual_forms(read):
    domain = read(
        f"{BAR}*Surface, name=skin\nsolid,\n*Surface, name=end\n2, S4\n*Surface, name=top\nsolid, S2\n"
        "*Surface, name=both, combine=UNION\nend, top\n*Surface, name=rest, combine=DIFFERENCE\nskin, both\n"
    )
    assert [area(domain, name) for name in ("skin", "end", "top", "both", "rest")] == pytest.approx([10, 1, 2, 3, 7])
    np.testing.assert_allclose(mesh.compute_midpoints(domain.mesh, *domain.entities("end")), [[2, 0.5, 0.5]])


def test_an_include_is_relative_to_its_file_and_cannot_go_round(read, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/bar.inp").write_text("*Include, input=cards.inp\n")
    (tmp_path / "parts/cards.inp").write_text(BAR)
    assert volume(read("*System\n*INCLUDE, INPUT=parts/bar.inp\n")) == pytest.approx(2)
    for text, cause in (("*Include, input=a.inp\n", "deep|itself"), ("*Include, input=gone.inp\n", "gone.inp")):
        with pytest.raises(InputError, match=cause):
            read(text)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(
    st.sets(
        st.sampled_from(
            [
                ("\n", "\r\n"),
                ("\n*", "\n** a comment\n\n*"),
                (", ", " ,\t"),
                (".0", ".0D+00"),
                ("*Element, ", "*ELEMENT,\n"),
                ("*Node", "*Heading\nA bar, 1 mm\n*node"),
            ]
        )
    )
)
def test_a_deck_reads_alike_however_it_is_typed(read, edits):
    text = BAR
    for old, new in sorted(edits, reverse=True):
        text = text.replace(old, new)
    assert read(text).digest == read(BAR).digest


@pytest.mark.parametrize(
    ("cards", "cause"),
    [
        ("*Kinematic Coupling, ref node=1\n2\n", "KINEMATIC COUPLING"),
        ("*Never Heard Of\n", "NEVER HEARD OF"),
        ("*Nset, nset=a, strange\n1\n", "STRANGE"),
        ("*System\n1, 0, 0\n", "SYSTEM"),
        ("*Node, system=C\n20, 1, 90, 0\n", "SYSTEM=C"),
        ("*Nset, nset=a\nb\n", "node set b is used but never defined"),
        ("*Surface, name=a\n1, SPOS\n", "SPOS"),
        ("*Element, type=S4R\n9, 1, 3, 12, 10\n", "shell"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(read, cards, cause):
    with pytest.raises(InputError, match=cause):
        read(BAR + cards)


def test_an_orientation_turns_the_crystal_with_its_instance(read):
    section = "*Elset, elset=far\n2\n*Orientation, name=o\n0, 1, 0, -1, 0, 0\n3, 0\n"
    section += "*Solid Section, elset=far, material=m, orientation=o\n"
    about_z = Rotation.from_euler("z", 90, degrees=True).as_matrix()
    domain = read(BAR + section)
    np.testing.assert_allclose(
        domain.orientations[np.argsort(centres(domain, "all")[:, 0])], [np.eye(3), about_z], atol=1e-15
    )
    turned = read(assembled(section).replace("0, 0, 0\n*End I", "0, 0, 0\n0, 0, 0, 1, 0, 0, 90\n*End I"))
    about_x = Rotation.from_euler("x", 90, degrees=True).as_matrix()
    np.testing.assert_allclose(turned.orientations[turned.cells("far")], [about_x @ about_z], atol=1e-15)
    with pytest.raises(InputError, match="not rectangular"):
        read(BAR + section.replace("name=o", "name=o, system=CYLINDRICAL"))


def test_plane_stress_is_solved_in_plane_strain_only_on_request(read):
    square = "*Node\n1, 0, 0\n2, 1, 0\n3, 1, 1\n4, 0, 1\n*Element, type=CPS4R\n1, 1, 2, 3, 4\n"
    with pytest.raises(InputError, match="CPS4R elements are for plane stress"):
        read(square)
    assert volume(read(square, plane_strain=True)) == pytest.approx(1)
    with pytest.raises(InputError, match="CAX4R elements are axisymmetric"):
        read(square.replace("CPS", "CAX"), plane_strain=True)
    assert area(read(f"{BAR}*Element, type=CAX4P, elset=end\n9, 1, 4, 10, 7\n"), "end") == pytest.approx(1)


@pytest.mark.parametrize(("boxes", "order"), [(True, 1), (True, 2), (False, 2)])
def test_gmshs_export_with_its_boundary_cells(tmp_path, boxes, order):
    domain = read_mesh(write_msh(tmp_path / "a.inp", boxes=boxes, ElementOrder=order, SecondOrderIncomplete=1))
    assert [volume(domain), area(domain, "base")] == pytest.approx([2, 1])
    assert centres(domain, "left")[:, 0].max() < 1


def test_second_order_cells_in_meshios_order(read, tmp_path):
    cells = meshio.read(write_msh(tmp_path / "a.msh", groups=False, ElementOrder=2))
    grid = meshio.Mesh(cells.points, [("tetra10", cells.cells_dict["tetra10"])])
    assert volume(read(deck(grid, "C3D10"))) == pytest.approx(2)


def test_a_cell_that_is_inverted_only_at_a_corner_is_refused(read):
    def tetrahedron(first_edge):
        corners = np.vstack([np.zeros(3), np.eye(3)])
        points = np.vstack([corners, corners[[[0, 1], [1, 2], [2, 0], [0, 3], [1, 3], [2, 3]]].mean(axis=1)])
        points[4, 0] = first_edge
        return read(deck(meshio.Mesh(points, [("tetra10", [np.arange(10)])]), "C3D10"))

    assert volume(tetrahedron(0.25)) == pytest.approx(1 / 6)  # the quarter-point cell of fracture mechanics
    with pytest.raises(InputError, match="inverted"):
        tetrahedron(0.1)
