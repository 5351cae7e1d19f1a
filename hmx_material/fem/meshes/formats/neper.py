"""Neper's sections in a .msh file: node sets, groups, and the orientation of each grain or element."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from hmx_material.arrays import Array, Indices
from hmx_material.errors import InputError
from hmx_material.fem.meshes.contents import MeshFile, Numbering, groups
from hmx_material.mechanics.orientation import as_matrices, from_bunge, from_rodrigues

SECTIONS = {"MeshVersion", "NSets", "Groups", "ElsetOrientations", "ElementOrientations"}
# The face sets repeat the node sets, and the symmetry is the model's to say.
HARMLESS = {"Domain", "Topology", "Periodicity", "Fasets", "NodePartitions", "ElsetCrySym"}


def _from_axis_and_angle(rows: Array) -> Array:
    axes = rows[:, :3] / np.linalg.norm(rows[:, :3], axis=1, keepdims=True).clip(min=1e-300)
    return Rotation.from_rotvec(axes * rows[:, 3:], degrees=True).as_matrix()


# Each gives R, for the convention in which the rotation carries the sample's axes onto the crystal's.
_DESCRIPTORS: dict[str, Callable[[Array], Array]] = {
    "rodrigues": from_rodrigues,
    "euler-bunge": lambda angles: from_bunge(angles, unit="degree"),
    "euler-kocks": lambda angles: from_bunge(angles * [1, 1, -1] + [90, 0, 90], unit="degree"),
    "euler-roe": lambda angles: from_bunge(angles + [90, 0, -90], unit="degree"),
    "quaternion": lambda q: Rotation.from_quat(q, scalar_first=True).as_matrix(),
    "axis-angle": _from_axis_and_angle,
    "rotmat": lambda g: as_matrices(g.reshape(-1, 3, 3).mT),
}


def _orientations(words: list[str], version: tuple[int, ...], owners: Indices, what: str) -> Array:
    count, description, *values = words
    descriptor, _, convention = description.partition(":")
    if descriptor not in _DESCRIPTORS or convention not in ("", "active", "passive"):
        raise InputError(f"its orientations are given as {description}; write them as {' or '.join(_DESCRIPTORS)}")
    table = np.array(values, dtype=float).reshape(int(count), -1)
    R = _DESCRIPTORS[descriptor](table[:, 1:])
    # Neper 4.10 (mesh version 2.3) swapped the two labels, and left the numbers as they were.
    usual = "passive" if version >= (2, 3) else "active"
    rows = Numbering(table[:, 0].astype(int), f"the orientation of {what}")(owners)
    return (R if convention in ("", usual) else R.mT)[rows]


def _node_sets(words: list[str], node_of: Numbering) -> dict[str, Indices]:
    sets = {}
    position = 1
    while position < len(words):
        name = words[position]
        end = position + 2 + int(words[position + 1])
        sets[name] = node_of(np.array(words[position + 2 : end], dtype=int))
        position = end
    return sets


def _groups(words: list[str], grains: Indices) -> dict[str, Indices]:
    if not words:
        return {}
    if words[0] != "elset":
        raise InputError(f"its $Groups are of {words[0]}s, and only those of elsets are supported")
    members, numbers = np.array(words[2:], dtype=int).reshape(-1, 2).T
    return {f"group{n}": cells for n, cells in groups(numbers[Numbering(members, "the group of grain")(grains)])}


def with_sections(
    file: MeshFile, sections: dict[str, bytes], node_of: Numbering, grains: Indices, labels: Indices
) -> MeshFile:
    """Add what Neper's `sections` say. The file's cells come first, and have these `grains` and `labels`."""
    words = {name: sections.get(name, b"").decode("latin-1").split() for name in SECTIONS}
    version = tuple(int(part) for word in words["MeshVersion"] for part in word.split("."))
    orientations = None
    if table := words["ElementOrientations"]:
        counts_from_one = int(table[2]) == 1  # and not from the first label after the elements of lower dimensions
        orientations = _orientations(table, version, labels - counts_from_one * (labels.min() - 1), "element")
    elif table := words["ElsetOrientations"]:
        orientations = _orientations(table, version, grains, "grain")
    if orientations is not None:
        others = sum(len(block.nodes) for block in file.blocks[1:])
        orientations = np.pad(orientations, [(0, others), (0, 0), (0, 0)])
    return replace(
        file,
        element_sets=file.element_sets | _groups(words["Groups"], grains),
        node_sets=_node_sets(words["NSets"], node_of),
        orientations=orientations,
    )
