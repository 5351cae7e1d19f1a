"""Salome's MED files, through h5py. meshio's reader does not know the 27-node hexahedron or 9-node quadrilateral."""

from pathlib import Path
from typing import Any

import numpy as np

from hmx_material.arrays import Indices
from hmx_material.errors import InputError
from hmx_material.extras import explaining_missing_packages
from hmx_material.fem.meshes.contents import Block, MeshFile, groups, joined
from hmx_material.fem.meshes.kinds import Kind, unsupported

_KINDS = {
    "PO1": Kind("point", 1),
    "SE2": Kind("interval", 2),
    "SE3": Kind("interval", 3),
    "TR3": Kind("triangle", 3),
    "TR6": Kind("triangle", 6),
    "QU4": Kind("quadrilateral", 4),
    "QU8": Kind("quadrilateral", 8),
    "QU9": Kind("quadrilateral", 9),
    "TE4": Kind("tetrahedron", 4),
    "T10": Kind("tetrahedron", 10),
    "HE8": Kind("hexahedron", 8),
    "H20": Kind("hexahedron", 20),
    "H27": Kind("hexahedron", 27),
}
# MED's cells are VTK's mirror images, which does not matter here. Only the faces of H27 come in another order.
_TO_VTK = [*range(20), 24, 22, 21, 23, 20, 25, 26]


def _only(group: Any, what: str) -> tuple[str, Any]:
    if len(group) != 1:
        raise InputError(f"it holds {len(group)} {what}; write one to a file")
    return next(iter(group.items()))


def _columns(dataset: Any) -> np.ndarray:
    return dataset[()].reshape(int(dataset.attrs["NBR"]), -1, order="F")


def _families_of(group: Any, count: int) -> Indices:
    return group["FAM"][()] if "FAM" in group else np.zeros(count, int)


def _sets(definitions: Any, families: Indices) -> dict[str, Indices]:
    """Each member is of one family, and each family is in any number of named groups."""
    members = dict(groups(families))
    sets: dict[str, list[Indices]] = {}
    for family in definitions.values():
        for letters in family["GRO/NOM"][()] if "GRO" in family else ():
            name = letters.tobytes().partition(b"\0")[0].decode(errors="replace").strip()
            sets.setdefault(name, []).append(members.get(int(family.attrs["NUM"]), joined([])))
    return {name: joined(parts) for name, parts in sets.items()}


def read_med(path: Path) -> MeshFile:
    """Groups of elements and of nodes are regions."""
    with explaining_missing_packages():
        import h5py

    with h5py.File(path, "r") as file:
        name, grid = _only(file["ENS_MAA"], "meshes")
        families = grid["FAS"] if "FAS" in grid else file.get(f"FAS/{name}", {})
        state = grid if "NOE" in grid else _only(grid, "states of its mesh")[1]
        if grid.attrs.get("REP", 0) not in (0, -1) or grid.attrs.get("TYP", 0):
            raise InputError("it is a structured grid, or its coordinates are not Cartesian")
        for part in state.keys() - {"NOE", "MAI", "FAS"}:
            raise InputError(f"it has entities of the kind {part}, which are not supported")
        points = _columns(state["NOE/COO"])
        blocks = []
        element_families = []
        for code, elements in state["MAI"].items():
            if code not in _KINDS:
                raise unsupported(code)
            nodes = _columns(elements["NOD"]).astype(np.int64) - 1
            blocks.append(Block(_KINDS[code], nodes[:, _TO_VTK[: _KINDS[code].nodes]]))
            element_families.append(_families_of(elements, len(nodes)))
        return MeshFile(
            points,
            blocks,
            element_sets=_sets(families.get("ELEME", {}), joined(element_families)),
            node_sets=_sets(families.get("NOEUD", {}), _families_of(state["NOE"], len(points))),
        )
