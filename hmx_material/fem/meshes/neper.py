"""Neper's sections in a .msh file: node sets, and the orientation of each grain or element."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from hmx_material.arrays import Array, Indices
from hmx_material.errors import InputError
from hmx_material.fem.meshes.raw import RawMesh, renumber
from hmx_material.mechanics.orientation import as_matrices, from_bunge, from_rodrigues

# Each gives R, for the convention in which the rotation carries the sample's axes onto the crystal's.
_DESCRIPTORS: dict[str, Callable[[Array], Array]] = {
    "rodrigues": from_rodrigues,
    "euler-bunge": lambda angles: from_bunge(angles, unit="degree"),
    "quaternion": lambda q: Rotation.from_quat(q, scalar_first=True).as_matrix(),
    "axis-angle": lambda r: Rotation.from_rotvec(r[:, :3] * r[:, 3:], degrees=True).as_matrix(),
    "rotmat": lambda g: as_matrices(g.reshape(-1, 3, 3).mT),
}


def for_gmsh(content: bytes) -> bytes:
    """Only gmsh's own sections, with the names as gmsh wants them: in quotes, and before the elements."""
    names = (b"MeshFormat", b"PhysicalNames", b"Nodes", b"Elements")
    found = (re.search(rb"\$%b\s.*?\$End%b" % (name, name), content, re.DOTALL) for name in names)
    sections = [section[0] if section else b"" for section in found]
    sections[1] = re.sub(rb'(?m)^(\d \d+ )([^"\s]+)', rb'\1"\2"', sections[1])
    return b"\n".join(filter(None, sections)) + b"\n"


def _section(text: str, name: str) -> list[str]:
    found = re.search(rf"\${name}\s(.*?)\$End", text, re.DOTALL)
    return found[1].split() if found else []


def _orientations(words: list[str], version: tuple[int, ...], owners: Indices, what: str) -> Array:
    descriptor, _, label = words[1].partition(":")
    if descriptor not in _DESCRIPTORS:
        raise InputError(f"its orientations are given as {descriptor}; write them as {' or '.join(_DESCRIPTORS)}")
    table = np.array(words[2:], dtype=float).reshape(int(words[0]), -1)
    R = _DESCRIPTORS[descriptor](table[:, 1:])
    # Neper 4.10 (mesh version 2.3) swapped the two labels, and left the numbers as they were.
    usual = "passive" if version >= (2, 3) else "active"
    return (R if label in ("", usual) else R.mT)[
        renumber(table[:, 0].astype(int), owners, f"the orientation of {what}")
    ]


def with_neper_sections(raw: RawMesh, text: str, nodes: Indices, grains: Indices, elements: Indices) -> RawMesh:
    """`nodes` are the file's node labels, and `grains` and `elements` its labels for each cell."""
    words, node_sets, position = _section(text, "NSets"), {}, 1
    while position < len(words):
        name, count = words[position], int(words[position + 1])
        node_sets[name] = renumber(nodes, np.array(words[position + 2 : position + 2 + count], dtype=int))
        position += 2 + count
    version = tuple(int(part) for word in _section(text, "MeshVersion") for part in word.split("."))
    orientations = None
    if words := _section(text, "ElementOrientations"):
        numbered_from_one = int(words[2]) == 1 and elements.min() > 1
        orientations = _orientations(words, version, elements - numbered_from_one * (elements.min() - 1), "element")
    elif words := _section(text, "ElsetOrientations"):
        orientations = _orientations(words, version, grains, "grain")
    return replace(raw, node_sets=node_sets, orientations=orientations)
