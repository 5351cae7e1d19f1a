"""Exodus II files, through netCDF: their blocks, node sets and side sets. meshio reads the node sets alone."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hmx_material.arrays import Indices
from hmx_material.errors import InputError
from hmx_material.extras import explaining_missing_packages
from hmx_material.fem.meshes.contents import Block, MeshFile, cells_by_element
from hmx_material.fem.meshes.kinds import Kind, kind_of, kind_of_cells

_SHAPES = {
    "hexahedron": "HEX|HEXAHEDRON",
    "tetrahedron": "TET|TETRA",
    "quadrilateral": "QUAD|SHELL",
    "triangle": "TRI|TRIANGLE|TRISHELL",
    "interval": "BAR|BEAM|TRUSS|EDGE",
}
# Exodus lists a hexahedron's upright edges before its top ones, and its centre before its faces'.
_TO_VTK = [*range(12), 16, 17, 18, 19, 12, 13, 14, 15, 23, 24, 25, 26, 21, 22, 20]
_SIDES = {
    "hexahedron": [[0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [0, 4, 7, 3], [0, 3, 2, 1], [4, 5, 6, 7]],
    "tetrahedron": [[0, 1, 3], [1, 2, 3], [0, 3, 2], [0, 2, 1]],
    "quadrilateral": [[0, 1], [1, 2], [2, 3], [3, 0]],
    "triangle": [[0, 1], [1, 2], [2, 0]],
}


def _named(variables: Any, prefix: str, word: str, array: str) -> Iterator[tuple[str, int]]:
    """The name and the index of each block or set that is not empty. One without a name is, say, block7 by its ID."""
    for index, identifier in enumerate(variables[f"{prefix}_prop1"][:] if f"{prefix}_prop1" in variables else ()):
        letters = variables[f"{prefix}_names"][index].tobytes() if f"{prefix}_names" in variables else b""
        name = letters.partition(b"\0")[0].decode(errors="replace").strip()
        if f"{array}{index + 1}" in variables:
            yield name or f"{word}{identifier}", index + 1


def _from_one(variable: Any) -> Indices:
    return np.asarray(variable[:], dtype=np.int64) - 1


def _block(variable: Any) -> Block:
    name = variable.getncattr("elem_type").strip().upper()
    shape = next((shape for shape, names in _SHAPES.items() if re.fullmatch(rf"(?:{names})\d*", name)), None)
    kind = kind_of(shape, variable.shape[1], name)
    return Block(kind, _from_one(variable)[:, _TO_VTK[: kind.nodes]] if shape == "hexahedron" else _from_one(variable))


def _is_shell(variable: Any, dimension: int) -> bool:
    """A shell's first two sides are its top and bottom, and its edges follow."""
    name = variable.getncattr("elem_type").strip().upper()
    return "SHELL" in name or (name.startswith("TRI") and dimension == 3)


def _faces(cells: Indices, kind: Kind, elements: Indices, sides: Indices, name: str) -> Indices:
    table = np.array(_SIDES[kind.shape])
    if (elements < 0).any() or (sides < 0).any() or (sides >= len(table)).any() or (cells[elements] < 0).any():
        raise InputError(f"the side set {name} holds sides that are not faces of its solid cells")
    return cells[elements[:, None], table[sides]]


def _add(sets: dict[str, Indices], name: str, members: Indices) -> None:
    sets[name] = np.concatenate([sets[name], members]) if name in sets else members


def read_exodus(path: Path) -> MeshFile:
    """Results in the file, displacements among them, are not read."""
    with explaining_missing_packages():
        import netCDF4

    with netCDF4.Dataset(path.resolve()) as dataset:
        dataset.set_auto_maskandscale(False)
        dataset.set_auto_chartostring(False)
        variables = dataset.variables
        rows = (
            variables["coord"][:]
            if "coord" in variables
            else [variables[f"coord{axis}"][:] for axis in "xyz"[: dataset.dimensions["num_dim"].size]]
        )
        file = MeshFile(np.array(rows, dtype=float).T, [], may_hold_shells=True)
        count = 0
        first_sides = []
        for name, index in _named(variables, "eb", "block", "connect"):
            file.blocks.append(block := _block(variables[f"connect{index}"]))
            _add(file.element_sets, name, count + np.arange(len(block.nodes)))
            count += len(block.nodes)
            first_sides.append(np.full(len(block.nodes), 2 * _is_shell(variables[f"connect{index}"], len(rows))))
        if count != dataset.dimensions["num_elem"].size:
            raise InputError("some of its elements are in no block of plain elements")
        for name, index in _named(variables, "ns", "nodeset", "node_ns"):
            _add(file.node_sets, name, _from_one(variables[f"node_ns{index}"]))
        kind = kind_of_cells(block.kind for block in file.blocks)
        cells = cells_by_element(file.blocks, kind)
        first_side = np.concatenate(first_sides)
        for name, index in _named(variables, "ss", "sideset", "elem_ss"):
            elements, sides = (_from_one(variables[f"{array}_ss{index}"]) for array in ("elem", "side"))
            _add(file.face_sets, name, _faces(cells, kind, elements, sides - first_side[elements], name))
    return file
