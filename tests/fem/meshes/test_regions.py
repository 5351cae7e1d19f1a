"""Regions, in any format."""

import meshio
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mesh_files import area, bricks, centres, deck, write_msh

from hmx_material import InputError
from hmx_material.fem import read_mesh
from hmx_material.fem.meshes.grains import find_grains


def with_sets(tmp_path, sets):
    cards = "".join(f"*Elset, elset={name}\n{str(members)[1:-1]}\n" for name, members in sets.items())
    (tmp_path / "a.inp").write_text(deck(bricks((4, 1, 1))) + cards)
    return read_mesh(tmp_path / "a.inp")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.integers(0, 99), st.sampled_from([1e-6, 1, 1e4]), st.sampled_from([0, 100]))
def test_a_side_keeps_its_whole_face_under_round_off(tmp_path, seed, size, offset):
    grid = bricks((3, 3, 3))
    grid.points = size * (grid.points + offset) * (1 + 2e-7 * np.random.default_rng(seed).uniform(-1, 1, (64, 3)))
    meshio.write(tmp_path / "a.vtu", grid)
    domain = read_mesh(tmp_path / "a.vtu")
    assert [len(domain.entities(side)[1]) for side in ("xmin", "ymax", "zmax")] == [9, 9, 9]


def test_a_side_leaves_out_a_thin_layer_under_it(tmp_path):
    grid = bricks()
    grid.points[grid.points[:, 0] == 1, 0] = 2 - 1e-6
    meshio.write(tmp_path / "a.vtu", grid)
    assert len(read_mesh(tmp_path / "a.vtu").entities("xmax")[1]) == 1


@pytest.mark.parametrize("name", ["boundary", "Left", "face[1]", "xmax"])
def test_a_users_name_is_taken_as_it_stands(tmp_path, name):
    domain = read_mesh(write_msh(tmp_path / "a.msh", base=name))
    assert area(domain, name) == pytest.approx(1) and centres(domain, "Left")[:, 0].max() < 1
    assert len(domain.outer_facets(["ymax"])) == len(domain.entities("ymax")[1])


@pytest.mark.parametrize(
    ("sets", "grains"),
    [
        ({}, []),
        ({"Grain1_set": [1, 2], "Grain2_set": [3, 4], "tip": [4]}, ["grain1_set", "grain2_set"]),
        ({"alpha": [1], "beta": [2, 3, 4]}, ["alpha", "beta"]),
        ({"phase1": [1], "phase2": [2, 3, 4], "grain1": [1, 2], "grain2": [3, 4]}, ["grain1", "grain2"]),
    ],
)
def test_grains_are_found_from_the_sets(tmp_path, sets, grains):
    assert find_grains(with_sets(tmp_path, sets)) == grains


@pytest.mark.parametrize(
    "sets", [{"a": [1, 2, 3], "b": [3, 4]}, {"a1": [1], "a2": [2, 3, 4], "b1": [1, 2], "b2": [3, 4]}]
)
def test_unclear_grains_are_refused_with_the_regions(tmp_path, sets):
    with pytest.raises(InputError, match=r"not clear: it has a\*?, b"):
        find_grains(with_sets(tmp_path, sets))


def test_ten_thousand_regions(tmp_path):
    meshio.write(tmp_path / "a.xdmf", bricks((25, 20, 20), id=np.arange(10_000)))
    domain = read_mesh(tmp_path / "a.xdmf")
    assert len(find_grains(domain)) == 10_000
    np.testing.assert_allclose(centres(domain, "id=9999"), [[24.5, 19.5, 19.5]])
