"""XDMF files as dolfinx or meshio writes them. Integer tags become regions named after the tags' grid or field."""

import xml.etree.ElementTree as ElementTree
from pathlib import Path

import numpy as np
from dolfinx import mesh
from dolfinx.cpp.io import perm_vtk

from hmx_material.errors import InputError
from hmx_material.extras import explaining_missing_packages
from hmx_material.fem.meshes.raw import RawMesh, only_type, row_keys

# Each topology's shape, degree, dimension and number of vertices.
_TOPOLOGIES = {
    "polyvertex": ("point", 1, 0, 1),
    "polyline": ("interval", 1, 1, 2),
    "edge_3": ("interval", 2, 1, 2),
    "triangle": ("triangle", 1, 2, 3),
    "triangle_6": ("triangle", 2, 2, 3),
    "quadrilateral": ("quadrilateral", 1, 2, 4),
    "quadrilateral_9": ("quadrilateral", 2, 2, 4),
    "tetrahedron": ("tetrahedron", 1, 3, 4),
    "tetrahedron_10": ("tetrahedron", 2, 3, 4),
    "hexahedron": ("hexahedron", 1, 3, 8),
    "hexahedron_27": ("hexahedron", 2, 3, 8),
}


def _data(parent: ElementTree.Element, folder: Path) -> np.ndarray:
    (item,) = parent.findall("DataItem")
    text, shape = (item.text or "").strip(), [int(size) for size in item.attrib["Dimensions"].split()]
    if item.get("Format", "XML") == "XML":
        return np.array(text.split(), dtype=float).reshape(shape)
    with explaining_missing_packages():
        import h5py

    name, _, dataset = text.rpartition(":")
    with h5py.File(folder / name, "r") as file:
        return file[dataset][()].reshape(shape)


def read_xdmf(path: Path) -> RawMesh:
    grids = []
    for grid in ElementTree.parse(path).iter("Grid"):
        if (topology := grid.find("Topology")) is not None:
            kind = topology.get("TopologyType", topology.get("Type", "")).lower()
            if kind not in _TOPOLOGIES:
                cause = "it mixes cell types" if kind == "mixed" else f"its cells are of type {kind}"
                raise InputError(f"{cause}; write one of {', '.join(list(_TOPOLOGIES)[3:])}")
            grids.append((grid, kind, _data(topology, path.parent).astype(np.int64)))
    meshes = [(geometry, kind, cells) for grid, kind, cells in grids if (geometry := grid.find("Geometry")) is not None]
    if len(meshes) > 1:
        raise InputError(f"it holds {len(meshes)} meshes; write one to a file")
    shape, degree, d, vertices = _TOPOLOGIES[only_type({k for _, k, _ in meshes if _TOPOLOGIES[k][2] > 1})]
    geometry, _, cells = meshes[0]
    order = perm_vtk(mesh.to_type(shape), cells.shape[1])
    raw = RawMesh(_data(geometry, path.parent).astype(float), cells[:, order], shape, degree)
    for grid, kind, entities in grids:
        _, _, dimension, count = _TOPOLOGIES[kind]
        for attribute in grid.findall("Attribute"):
            tags = _data(attribute, path.parent).ravel()
            if attribute.get("Center") != "Cell" or len(tags) != len(entities) or (tags != tags.round()).any():
                continue
            for tag in np.unique(tags):
                name, members = f"{attribute.get('Name')}={int(tag)}", entities[tags == tag, :count]
                if dimension == d:
                    raw.cell_sets[name] = np.flatnonzero(np.isin(row_keys(cells[:, :vertices]), row_keys(members)))
                else:
                    raw.boundaries[name] = members
    return raw
