"""Voxel grids, VTK, Exodus, MED and XDMF, as their own libraries write them; and gmsh's and Neper's rarer forms."""

import basix
import h5py
import meshio
import netCDF4
import numpy as np
import pytest
import pyvista
from bodies import TURN
from dolfinx import mesh
from mesh_files import area, bricks, centres, volume, write_msh
from scipy.spatial.transform import Rotation

from hmx_material import InputError
from hmx_material.fem import read_mesh

ORDERS = {"linear": {}, "full": {"ElementOrder": 2}, "serendipity": {"ElementOrder": 2, "SecondOrderIncomplete": 1}}


def assert_is_straight(domain):
    """Each node of each cell lies where the cell's vertices put it, so none is out of order."""
    geometry = domain.mesh.geometry
    cells = geometry.x[geometry.dofmaps[0]]
    shape = domain.mesh.basix_cell()
    nodes = basix.create_element(
        basix.ElementFamily.P, shape, geometry.cmaps[0].degree, basix.LagrangeVariant.equispaced
    )
    weights = basix.create_element(basix.ElementFamily.P, shape, 1).tabulate(0, nodes.points)[0, :, :, 0]
    np.testing.assert_allclose(cells, weights @ cells[:, : weights.shape[1]], atol=1e-6)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("dimension", "boxes"), [(3, True), (3, False), (2, True)])
@pytest.mark.parametrize("suffix", ["msh", "med"])
def test_what_gmsh_writes_of_each_order(tmp_path, suffix, dimension, boxes, order):
    domain = read_mesh(write_msh(tmp_path / f"a.{suffix}", dimension=dimension, boxes=boxes, **ORDERS[order]))
    assert_is_straight(domain)
    assert [volume(domain), area(domain, "base")] == pytest.approx([2, 1])
    assert centres(domain, "left")[:, 0].max() < 1 and len(domain.cells("both")) == len(domain.cells("all"))


def write_exodus(path, grid):
    """With each cell's nodes in the order that VTK's own reader undoes. No writer at hand reorders them."""
    cells = grid.cell_connectivity.reshape(grid.n_cells, -1)
    count = cells.shape[1]
    name = {4: "tetra", 10: "tetra10", 8: "hexahedron", 20: "hexahedron20", 27: "hexahedron27"}[count]
    meshio.write(path, meshio.Mesh(grid.points, [(name, cells)]), "exodus")
    seen = pyvista.read(path)["Element Blocks"][0].get_cell(0).points
    places = np.linalg.norm(grid.points[cells[0], None] - seen, axis=2).argmin(axis=1)
    meshio.write(path, meshio.Mesh(grid.points, [(name, cells[:, places])]), "exodus")


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("boxes", [True, False])
@pytest.mark.parametrize("suffix", ["vtu", "e"])
def test_what_vtk_writes_of_each_order(tmp_path, suffix, boxes, order):
    grid = pyvista.read(write_msh(tmp_path / "a.vtk", groups=False, boxes=boxes, **ORDERS[order]))
    grid = grid.extract_cells(np.flatnonzero(grid.celltypes == grid.celltypes[-1]))
    grid.clear_data()
    grid.cell_data["tag"] = np.where(grid.cell_centers().points[:, 0] < 1, 7, 9).astype(np.int32)
    if suffix == "vtu":
        grid.save(tmp_path / "a.vtu")
    else:
        write_exodus(tmp_path / "a.e", grid)
    domain = read_mesh(tmp_path / f"a.{suffix}")
    assert_is_straight(domain)
    assert volume(domain) == pytest.approx(2)
    assert suffix == "e" or centres(domain, "tag=7")[:, 0].max() < 1


def add_side_set(path, side):
    with netCDF4.Dataset(path, "a") as file:
        file["eb_prop1"][:] = 1
        for dimension in ("num_side_sets", "num_side_ss1"):
            file.createDimension(dimension, 1)
        for name, value in (("ss_prop1", 5), ("ss_status", 1), ("elem_ss1", 1), ("side_ss1", side)):
            file.createVariable(name, "i4", "num_side_ss1" if name.endswith("ss1") else "num_side_sets")[:] = value


@pytest.mark.parametrize("shape", ["hexahedron", "tetra"])
def test_exodus_side_sets_are_the_faces_that_vtk_finds(tmp_path, shape):
    cube = bricks((1, 1, 1))
    cells = cube.cells[0].data if shape == "hexahedron" else np.array([[0, 1, 2, 4]])
    for side in range(1, 7 if shape == "hexahedron" else 5):
        path = tmp_path / f"{side}.exo"
        meshio.write(path, meshio.Mesh(cube.points, [(shape, cells)], point_sets={"tip": np.array([1])}), "exodus")
        add_side_set(path, side)
        reader = pyvista.get_reader(path)
        reader.side_sets.enable_all_arrays()
        reader.reader.SetAllArrayStatus(reader.reader.SIDE_SET, 1)
        expected = reader.read()["Side Sets"][0].cell_centers().points
        domain = read_mesh(path)
        found = mesh.compute_midpoints(domain.mesh, *domain.entities("sideset5"))
        np.testing.assert_allclose(found, expected, atol=1e-6)
        np.testing.assert_allclose(mesh.compute_midpoints(domain.mesh, *domain.entities("tip")), [[1, 0, 0]])


@pytest.mark.parametrize("suffix", ["xdmf", "vtu"])
def test_meshios_blocks_of_solids_and_their_faces(tmp_path, suffix):
    bar = bricks()
    first, second = bar.cells[0].data
    blocks = [("hexahedron", [first]), ("quad", [first[[0, 3, 7, 4]]]), ("hexahedron", [second])]
    meshio.write(path := tmp_path / f"a.{suffix}", meshio.Mesh(bar.points, blocks, cell_data={"tag": [[1], [5], [2]]}))
    domain = read_mesh(path)
    assert [volume(domain), area(domain, "tag=5"), centres(domain, "tag=2")[0, 0]] == pytest.approx([2, 1, 1.5])
    meshio.write(path, meshio.Mesh(bar.points, [blocks[0], ("wedge", [second[[0, 1, 2, 4, 5, 6]]])]))
    with pytest.raises(InputError, match="(?i)wedge"):
        read_mesh(path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match="damaged"):
        read_mesh(path)


@pytest.mark.parametrize("ghosts", [0, 1])
def test_a_partitioned_gmsh_file_is_the_whole_mesh(tmp_path, ghosts):
    whole = read_mesh(write_msh(tmp_path / "a.msh"))
    domain = read_mesh(write_msh(tmp_path / "b.msh", partitions=3, PartitionCreateGhostCells=ghosts))
    assert [len(domain.cells(name)) for name in ("all", "left")] == [len(whole.cells(name)) for name in ("all", "left")]
    assert area(domain, "base") == pytest.approx(1)


@pytest.mark.parametrize("suffix", ["msh2", "msh4"])
@pytest.mark.parametrize(
    ("descriptor", "values"),
    [  # 30° about x
        ("rodrigues", "0.267949192431 0 0"),
        ("euler-bunge", "0 30 0"),
        ("euler-kocks", "270 30 90"),
        ("euler-roe", "270 30 90"),
        ("rotmat", "1 0 0 0 0.866025403784 0.5 0 -0.5 0.866025403784"),
        ("axis-angle", "1 0 0 30"),
        ("quaternion", "0.965925826289 0.258819045103 0 0"),
    ],
)
def test_each_of_nepers_descriptors(tmp_path, suffix, descriptor, values):
    text = write_msh(tmp_path / "a.msh", MshFileVersion={"msh2": 2.2, "msh4": 4.1}[suffix], groups=False).read_text()
    text += "$MeshVersion\n2.3\n$EndMeshVersion\n$Groups\nelset\n2\n1 4\n2 6\n$EndGroups\n"
    text += f"$ElsetOrientations\n2 {descriptor}:passive\n1 {values}\n2 {values}\n$EndElsetOrientations\n"
    (path := tmp_path / f"a.{suffix}").write_text(text)
    domain = read_mesh(path)
    assert np.abs(domain.orientations - Rotation.from_euler("x", 30, degrees=True).as_matrix()).max() < 1e-11
    assert centres(domain, "group4")[:, 0].max() < 1


def test_a_damask_grid_takes_its_orientations_from_the_file_beside_it(tmp_path):
    grid = pyvista.ImageData(dimensions=(3, 2, 2), spacing=(1, 2, 3), origin=(5, 0, 0))
    grid.cell_data["material"] = [1, 0]
    grid.save(path := tmp_path / "a.vti")
    assert "no material.yaml" in read_mesh(path).missing_orientations
    quaternions = [1, 0, 0, 0], Rotation.from_matrix(TURN).as_quat(scalar_first=True).tolist()
    entries = "".join(f"- constituents: [{{phase: HMX, v: 1, O: {q}}}]\n" for q in quaternions)
    (tmp_path / "material.yaml").write_text(f"material:\n{entries}")
    domain = read_mesh(path)
    np.testing.assert_allclose(centres(domain, "material=1"), [[5.5, 1, 1.5]])
    np.testing.assert_allclose(domain.orientations[domain.cells("material=1")], [TURN], atol=1e-15)
    for text, cause in (
        (f"material:\n{entries.replace('v: 1', 'V_e: 1')}", "V_e"),
        (f"material:\n{entries.splitlines()[0]}", "has 1 materials"),
        ("material: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ):
        (tmp_path / "other.yaml").write_text(text)
        with pytest.raises(InputError, match=cause):
            read_mesh(path, orientations=tmp_path / "other.yaml")


@pytest.mark.parametrize("version", [7, 8])
def test_a_dream3d_image(tmp_path, version):
    def write(features):
        with h5py.File(tmp_path / "a.dream3d", "w") as file:
            image = file.create_group("DataContainers/Volume" if version == 7 else "DataStructure/Volume")
            for name, value in (("DIMENSIONS", [3, 2, 1]), ("ORIGIN", [0.0, 0, 0]), ("SPACING", [1.0, 2, 3])):
                if version == 7:
                    image[f"_SIMPL_GEOMETRY/{name}"] = value
                else:
                    image.attrs[f"_{name}"] = value
            image["CellData/FeatureIds"] = np.reshape(features, (1, 2, 3, 1))
            image["Grains/EulerAngles"] = [[0, 0, 0], [0, 0, 0], Rotation.from_matrix(TURN).as_euler("ZXZ")]
        return tmp_path / "a.dream3d"

    domain = read_mesh(write([1, 1, 2, 1, 1, 1]))
    np.testing.assert_allclose(centres(domain, "grain2"), [[2.5, 1, 1.5]])
    np.testing.assert_allclose(domain.orientations[domain.cells("grain2")], [TURN], atol=1e-15)
    with pytest.raises(InputError, match="1 voxels have 0 in FeatureIds"):
        read_mesh(write([1, 1, 2, 0, 1, 1]))


def test_other_peoples_voxel_grids(samples):
    damask = read_mesh(samples / "meshes/damask_20grains.vti")
    assert (
        len(np.unique(damask.orientations.reshape(-1, 9).round(9), axis=0))
        == len(damask.cell_names("material=*"))
        == 20
    )
    dream = read_mesh(samples / "meshes/two_phase_v8.dream3d")
    assert len(dream.cell_names("phase*")) == 2 and len(dream.orientations) == len(dream.cells("all"))
    with pytest.raises(InputError, match="BEX_HEX"):
        read_mesh(samples / "meshes/cube_with_sidesets.e")


@pytest.mark.parametrize("binary", [False, True])
def test_the_groups_of_gmsh_2_belong_to_elements(tmp_path, binary):
    grid = bricks(**{"gmsh:physical": [4, 6], "gmsh:geometrical": [1, 1]})
    meshio.write(tmp_path / "a.msh", grid, "gmsh22", binary=binary)
    np.testing.assert_allclose(centres(read_mesh(tmp_path / "a.msh"), "volume6"), [[1.5, 0.5, 0.5]])


@pytest.mark.parametrize("version", [2.2, 4.1])
def test_an_entity_that_is_turned_over_stays_in_its_group(tmp_path, version):
    domain = read_mesh(write_msh(tmp_path / "a.msh", sign=-1, dimension=2, MshFileVersion=version))
    assert area(domain, "base") == pytest.approx(1)


@pytest.mark.parametrize(("element", "side"), [("QUAD4", 1), ("SHELL4", 3)])
def test_the_edges_of_an_exodus_shell_follow_its_two_faces(tmp_path, element, side):
    square = meshio.Mesh(bricks((1, 1, 1)).points[:4], [("quad", [[0, 1, 3, 2]])])
    meshio.write(path := tmp_path / "a.e", square, "exodus")
    add_side_set(path, side)
    with netCDF4.Dataset(path, "a") as file:
        file["connect1"].elem_type = element
    domain = read_mesh(path)
    np.testing.assert_allclose(mesh.compute_midpoints(domain.mesh, *domain.entities("sideset5")), [[0.5, 0, 0]])


def test_vtks_bookkeeping_is_no_region(tmp_path):
    pyvista.from_meshio(bricks((3, 1, 1))).extract_cells([0, 1]).save(tmp_path / "a.vtu")
    assert not read_mesh(tmp_path / "a.vtu").cell_sets
