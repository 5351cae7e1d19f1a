"""The mesh in an Abaqus input file: every instance in its place, with its sets and surfaces.

meshio reads one instance of an assembly and says nothing of the others, so this reader is our own.
"""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
from dolfinx import mesh
from dolfinx.cpp.io import perm_vtk
from scipy.spatial.transform import Rotation

from hmx_material.arrays import Array, Indices
from hmx_material.errors import InputError
from hmx_material.fem.meshes.raw import RawMesh, only_type, renumber

_SHAPES = {"C3D4": ("tetrahedron", 1), "C3D10": ("tetrahedron", 2), "C3D8": ("hexahedron", 1)}
_SHAPES |= {"CPE3": ("triangle", 1), "CPE6": ("triangle", 2), "CPE4": ("quadrilateral", 1)}
# The vertices of the faces S1, S2, …, by their place in the element.
_FACES = {
    "tetrahedron": [[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]],
    "hexahedron": [[0, 1, 2, 3], [4, 7, 6, 5], [0, 4, 5, 1], [1, 5, 6, 2], [2, 6, 7, 3], [3, 7, 4, 0]],
    "triangle": [[0, 1], [1, 2], [2, 0]],
    "quadrilateral": [[0, 1], [1, 2], [2, 3], [3, 0]],
}
# These add to the mesh, move it or join its parts, so to pass over one would give another body.
_REFUSED = {"include", "ngen", "nfill", "ncopy", "nmap", "elgen", "elcopy", "system", "tie", "equation", "mpc"}
_REFUSED |= {"contact", "contact pair", "coupling", "embedded element", "rigid body"}

Rows: TypeAlias = list[list[str]]


def _cards(text: str) -> Iterator[tuple[str, dict[str, str], Rows]]:
    """Each keyword, with its options and its data lines."""
    for card in re.split(r"^[ \t]*\*", re.sub(r"^[ \t]*\*\*.*", "", text, flags=re.M), flags=re.M)[1:]:
        heading, *lines = re.sub(r"\A(.*,)\s*\n(?=\s*[A-Za-z]\w*\s*=)", r"\1", card).splitlines() or [""]
        keyword, *options = (part.strip() for part in heading.split(","))
        pairs = (option.partition("=") for option in options)
        rows = [
            [word.strip().strip('"') for word in line.rstrip(", \t").split(",")] for line in lines if line.strip(", \t")
        ]
        yield keyword.lower(), {key.strip().lower(): value.strip().strip('"') for key, _, value in pairs}, rows


@dataclass
class _Part:
    """A part, or an instance of one. Sets hold labels, and a surface (label, face) pairs."""

    nodes: list[Array] = field(default_factory=list)  # rows of a label and three coordinates
    elements: list[Indices] = field(default_factory=list)  # rows of a label and the nodes' labels
    types: set[str] = field(default_factory=set)
    sets: dict[tuple[str, str], list[int]] = field(default_factory=dict)  # by (kind, name)
    surfaces: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    placement: Rows = field(default_factory=list)

    def labels(self, kind: str, word: str) -> list[int]:
        if not word.isdigit() and (kind, word.lower()) not in self.sets:
            raise InputError(f"the set {word} is used but never defined")
        return [int(word)] if word.isdigit() else self.sets[kind, word.lower()]

    def add(self, kind: str, name: str | None, labels: list[int]) -> None:
        if name:
            self.sets.setdefault((kind, name.lower()), []).extend(labels)

    def points(self) -> Array:
        x = np.concatenate(self.nodes)[:, 1:]
        for row in ([float(word or 0) for word in row] for row in self.placement):
            if len(row) == 7:
                origin, axis = np.array(row[:3]), np.subtract(row[3:6], row[:3])
                x = origin + Rotation.from_rotvec(row[6] * axis / np.linalg.norm(axis), degrees=True).apply(x - origin)
            else:
                x = x + [*row, 0, 0][:3]
        return x


def _read_parts(text: str) -> tuple[dict[str, _Part], set[str]]:
    """The bodies to assemble, by name, and the names of the sets that are for Abaqus's own use."""
    parts: dict[str, _Part] = {}
    instances: dict[str, _Part] = {}
    current = top = _Part()
    internal = set()

    def owner(reference: str) -> tuple[_Part, str]:
        instance, _, rest = reference.partition(".")
        return (instances[instance.lower()], rest) if instance.lower() in instances and rest else (current, reference)

    for keyword, options, rows in _cards(text):
        if keyword in _REFUSED or (keyword in ("node", "element") and options.keys() & {"input", "system"}):
            raise InputError(f"it uses *{keyword.upper()} in a way that is not supported; export a plain, merged mesh")
        if keyword == "part":
            current = parts[options["name"].lower()] = _Part()
        elif keyword == "instance":
            current = instances[options["name"].lower()] = copy.deepcopy(parts[options["part"].lower()])
            current.placement = rows
        elif keyword in ("end part", "end instance"):
            current = top
        elif keyword == "node" and rows:
            current.nodes.append(np.array([[word or "0" for word in [*row, "", ""][:4]] for row in rows], dtype=float))
            current.add("nset", options.get("nset"), [int(row[0]) for row in rows])
        elif keyword == "element":
            kind = re.sub(r"(?<=\d)[A-Z]+$", "", options["type"].upper()).replace("CPS", "CPE")
            if kind not in _SHAPES:
                raise InputError(f"its elements are of type {options['type']}; the supported are {', '.join(_SHAPES)}")
            current.types.add(kind)
            current.elements.append(
                np.array([w for row in rows for w in row], dtype=int).reshape(-1, int(kind[3:]) + 1)
            )
            current.add("elset", options.get("elset"), current.elements[-1][:, 0].tolist())
        elif keyword in ("nset", "elset"):
            body, name = instances.get(options.get("instance", "").lower(), current), options[keyword]
            internal |= {name.lower()} if "internal" in options else set()
            for row in rows:
                if "generate" in options:
                    body.add(keyword, name, [*range(int(row[0]), int(row[1]) + 1, int([*row, "1"][2]))])
                for holder, word in () if "generate" in options else map(owner, row):
                    holder = body if holder is current else holder
                    holder.add(keyword, name, holder.labels(keyword, word))
        elif keyword == "surface" and options.get("type", "element").lower() == "element":
            for reference, face in (row for row in rows if len(row) == 2 and re.fullmatch(r"[Ss]\d", row[1])):
                holder, word = owner(reference)
                holders = [body for body in instances.values() if ("elset", word.lower()) in body.sets]
                for body in holders if holder is top and holders else [holder]:
                    faces = [(label, int(face[1]) - 1) for label in body.labels("elset", word)]
                    body.surfaces.setdefault(options["name"].lower(), []).extend(faces)
    return {name: body for name, body in {**(instances or parts), "": top}.items() if body.elements}, internal


def read_abaqus(path: Path) -> RawMesh:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    for block in ("part", "instance", "assembly"):
        opened, closed = (len(re.findall(rf"^\s*\*{end}{block}\b", text, re.I | re.M)) for end in ("", "end "))
        if opened != closed:
            raise InputError(f"it is truncated: a *{block.upper()} has no end")
    bodies, internal = _read_parts(text)
    shape, degree = _SHAPES[only_type({kind for body in bodies.values() for kind in body.types})]
    points: list[Array] = []
    cells: list[Indices] = []
    regions: dict[str, dict[str, list[Indices]]] = {"elset": {}, "nset": {}, "surface": {}}
    for body_name, body in bodies.items():
        first_node, first_cell = sum(map(len, points)), sum(map(len, cells))
        node_labels, elements = np.concatenate(body.nodes)[:, 0].astype(int), np.concatenate(body.elements)
        points.append(body.points())
        cells.append(first_node + renumber(node_labels, elements[:, 1:]))
        found: dict[tuple[str, str], Indices] = (
            {("elset", body_name): first_cell + np.arange(len(elements))} if body_name else {}
        )
        for (kind, name), labels in body.sets.items():
            first, known = (first_node, node_labels) if kind == "nset" else (first_cell, elements[:, 0])
            if name not in internal:
                found[kind, name] = first + renumber(
                    known, np.array(labels, int), "node" if kind == "nset" else "element"
                )
        for name, faces in body.surfaces.items():
            members, sides = np.array(faces).T
            rows = renumber(elements[:, 0], members, "element")
            found["surface", name] = cells[-1][rows[:, None], np.array(_FACES[shape])[sides]]
        for (kind, name), members in found.items():
            for alias in {name, f"{body_name}.{name}"} if len(bodies) > 1 and name != body_name else {name}:
                regions[kind].setdefault(alias, []).append(members)
    cell_sets, node_sets, surfaces = ({n: np.concatenate(m) for n, m in sets.items()} for sets in regions.values())
    order = perm_vtk(mesh.to_type(shape), cells[0].shape[1])
    return RawMesh(
        np.concatenate(points), np.concatenate(cells)[:, order], shape, degree, cell_sets, surfaces, node_sets
    )
