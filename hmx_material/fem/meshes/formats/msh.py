"""gmsh files of version 2.2 or 4.1, text or binary, whole or partitioned, and Neper's, which add sections to them."""

import codecs
import io
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hmx_material.arrays import Indices
from hmx_material.errors import InputError
from hmx_material.extras import explaining_missing_packages
from hmx_material.fem.dolfinx_internals import order_from_gmsh, order_from_vtk
from hmx_material.fem.meshes.contents import Block, MeshFile, Numbering, groups, joined, row_keys
from hmx_material.fem.meshes.formats import neper
from hmx_material.fem.meshes.kinds import Kind, kind_of, kind_of_cells

_SHAPES = {"Point": "point", "Line": "interval"}
_SHAPES |= {name.title(): name for name in ("triangle", "quadrilateral", "tetrahedron", "hexahedron")}
_UNNAMED = ("point", "curve", "surface", "volume")
# What gmsh is given, in this order. Ghosts only repeat elements.
_FOR_GMSH = ("MeshFormat", "PhysicalNames", "Entities", "PartitionedEntities", "Nodes", "ParametricNodes", "Elements")
_HARMLESS = {"GhostElements", "Periodic", "Parametrizations", "InterpolationScheme", "Comments", "Comment"}
_HARMLESS |= {"NodeData", "ElementData", "ElementNodeData"}
_OPENING = re.compile(rb"\s*\$(\w+)\r?\n")


@dataclass(frozen=True)
class _Piece:
    """The elements of one kind in one of gmsh's entities."""

    kind: Kind
    labels: Indices
    nodes: Indices  # their labels, in gmsh's order
    entity: int  # before any partitioning
    groups: list[str]


def _sections(content: bytes) -> dict[str, bytes]:
    """What stands between each $Name and its end."""
    sections: dict[str, bytes] = {}
    position = 0
    while opening := _OPENING.match(content, position):
        name = opening[1].decode()
        endings = rb"\$End(?:%b|Orientations)\b" % opening[1]  # Neper's manual gives the second
        closing = re.compile(endings).search(content, opening.end())
        if closing is None:
            raise InputError(f"it is truncated or damaged: its ${name} has no end")
        if name not in _HARMLESS | neper.HARMLESS:
            if name not in (*_FOR_GMSH, *neper.SECTIONS) or name in sections:
                raise InputError(f"it has a section ${name} that is not known, or is repeated")
            sections[name] = content[opening.end() : closing.start()]
        position = closing.end()
    if content[position:].strip() or "Elements" not in sections:
        raise InputError("it is truncated or damaged: it does not end with a whole section, or has no $Elements")
    return sections


def _for_gmsh(sections: dict[str, bytes]) -> bytes:
    if names := sections.get("PhysicalNames"):  # Neper writes them without quotes
        sections = sections | {"PhysicalNames": re.sub(rb'(?m)^(\d \d+ )([^"\s]+)', rb'\1"\2"', names)}
    return b"".join(b"$%b\n%b$End%b\n" % (n.encode(), sections[n], n.encode()) for n in _FOR_GMSH if n in sections)


@contextmanager
def _opened(content: bytes) -> Iterator[Any]:
    """gmsh's model of a copy of the file. It would run a script that lay beside the original as NAME.opt."""
    with explaining_missing_packages():
        import gmsh

    was_running = gmsh.isInitialized()
    if not was_running:
        gmsh.initialize(readConfigFiles=False, interruptible=False)
        gmsh.option.setNumber("General.Terminal", 0)
    current = gmsh.model.getCurrent()
    gmsh.model.add("hmx-material")
    try:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "mesh.msh")
            copy.write_bytes(content)
            try:
                gmsh.merge(str(copy))
            except Exception as error:  # gmsh has no error type of its own
                raise InputError(f"it is damaged: {str(error).replace(str(copy), 'it')}") from None
        yield gmsh.model
    finally:
        gmsh.model.remove()
        if was_running:
            gmsh.model.setCurrent(current)
        else:
            gmsh.finalize()


def _group_of_each_element(model: Any, elements: bytes, is_binary: bool) -> Callable[[Indices], Indices]:
    """From labels to physical groups, by the $Elements of version 2.2. gmsh itself keeps groups only for entities."""
    rows = elements.partition(b"\n")[2]
    if is_binary:
        # gmsh writes a header before every element, so this loop is as long as the mesh.
        count_nodes = cache(lambda kind: model.mesh.getElementProperties(kind)[3])
        numbers = np.frombuffer(rows, np.int32, len(rows) // 4)
        words = numbers.data
        starts: list[int] = []
        is_tagged: list[bool] = []
        position = 0
        while position < len(words):
            kind, count, tags = words[position : position + 3]
            width = 1 + tags + count_nodes(kind)
            starts += range(position + 3, position + 3 + count * width, width)
            is_tagged += [tags > 0] * count
            position += 3 + count * width
        labels = numbers[starts].astype(np.int64)
        physical = numbers[1:][starts].astype(np.int64) * is_tagged
    else:
        labels, tag_counts, physical = np.loadtxt(io.BytesIO(rows), np.int64, usecols=(0, 2, 3), ndmin=2, unpack=True)
        physical = physical * (tag_counts > 0)
    row_of = Numbering(labels, "element")
    return lambda wanted: np.abs(physical[row_of(wanted)])


def _pieces(model: Any, sections: dict[str, bytes]) -> Iterator[_Piece]:
    """Of the highest dimension first. It goes by entities, since gmsh searches them all for each group."""
    version, binary = sections["MeshFormat"].split()[:2]
    group_of = _group_of_each_element(model, sections["Elements"], binary != b"0") if version[:1] == b"2" else None
    for dimension, tag in sorted(model.getEntities(), key=lambda entity: -entity[0]):
        parent_dimension, parent = model.getParent(dimension, tag)
        if parent_dimension > dimension:  # a cut between partitions
            continue
        entity = tag if parent < 0 else parent
        names = {
            group: model.getPhysicalName(dimension, group) or f"{_UNNAMED[dimension]}{group}"
            for group in np.abs(model.getPhysicalGroupsForEntity(dimension, tag)).tolist()  # a sign only turns it over
        }
        for number, labels, nodes in zip(*model.mesh.getElements(dimension, tag), strict=True):
            name, _, _, count, _, _ = model.mesh.getElementProperties(number)
            kind = kind_of(_SHAPES.get(name.split()[0]), count, name)
            labels = labels.astype(np.int64)
            rows = nodes.astype(np.int64).reshape(-1, count)
            if group_of is None:
                yield _Piece(kind, labels, rows, entity, list(names.values()))
                continue
            for group, members in groups(group_of(labels)):
                yield _Piece(kind, labels[members], rows[members], entity, [names[group]] if group else [])


def _in_vtks_order(kind: Kind, nodes: Indices) -> Indices:
    whole = kind.whole.nodes
    return nodes[:, order_from_gmsh(kind.shape, whole)[np.argsort(order_from_vtk(kind.shape, whole))][: kind.nodes]]


def read_msh(path: Path) -> MeshFile:
    """Physical groups are regions. Unnamed ones are volume3, surface7 and so on."""
    content = path.read_bytes()
    if content[:100].split()[2:3] == [b"0"]:  # text, in which gmsh stumbles over some line ends and trailing spaces
        content = b"\n".join(line.rstrip() for line in content.removeprefix(codecs.BOM_UTF8).splitlines()) + b"\n"
    if not content.startswith(b"$MeshFormat"):  # gmsh would run anything else as a script
        raise InputError("it does not start with $MeshFormat, as a gmsh mesh does")
    sections = _sections(content)
    with _opened(_for_gmsh(sections)) as model:
        pieces = list(_pieces(model, sections))
        node_labels, points, _ = model.mesh.getNodes()
    node_of = Numbering(node_labels.astype(np.int64), "node")
    kind = kind_of_cells(piece.kind for piece in pieces)
    solids = [piece for piece in pieces if piece.kind == kind]
    others = [piece for piece in pieces if piece.kind != kind and piece.groups]

    # Version 2.2 lists a cell again for each physical group that it is in.
    nodes = np.concatenate([piece.nodes for piece in solids])
    _, first, copy_of = np.unique(row_keys(nodes), return_index=True, return_inverse=True)
    kept, cell_of = np.unique(first[copy_of], return_inverse=True)
    blocks = [Block(kind, node_of(_in_vtks_order(kind, nodes[kept])))]
    blocks += [Block(piece.kind, node_of(piece.nodes)) for piece in others]
    element_of = joined([cell_of, len(kept) + np.arange(sum(len(piece.labels) for piece in others))])
    members: dict[str, list[Indices]] = {}
    ends = np.cumsum([len(piece.labels) for piece in solids + others])
    for piece, elements in zip(solids + others, np.split(element_of, ends[:-1]), strict=True):
        for group in piece.groups:
            members.setdefault(group, []).append(elements)
    file = MeshFile(points.reshape(-1, 3), blocks, {group: joined(parts) for group, parts in members.items()})

    grains = joined([np.full(len(piece.labels), piece.entity) for piece in solids])[kept]
    labels = joined([piece.labels for piece in solids])[kept]
    return neper.with_sections(file, sections, node_of, grains, labels)
