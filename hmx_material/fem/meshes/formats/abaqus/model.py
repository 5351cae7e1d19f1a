"""From an input file's cards to one mesh: its parts are instanced and placed, and their names qualified."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hmx_material.arrays import Array, Indices
from hmx_material.errors import InputError
from hmx_material.fem.meshes.contents import Block, MeshFile, Naming, Numbering, check_size, joined
from hmx_material.fem.meshes.formats.abaqus.cards import Card, read_cards
from hmx_material.fem.meshes.formats.abaqus.geometry import (
    element_kind,
    element_rows,
    local_axes,
    node_rows,
    numbers,
    place,
)
from hmx_material.fem.meshes.formats.abaqus.scope import Elements, Regions, Scope


@dataclass
class _Body:
    """An instance with its part's cards and its own, or what stands outside any part."""

    name: str
    cards: list[Card] = field(default_factory=list)
    placement: Card | None = None

    def having(self, *keywords: str) -> Iterator[Card]:
        return (card for card in self.cards if card.keyword in keywords)


@dataclass
class _Outline:
    parts: dict[str, _Body] = field(default_factory=dict)
    instances: dict[str, _Body] = field(default_factory=dict)
    top: _Body = field(default_factory=lambda: _Body(""))
    assembly: str = ""

    def open(self, card: Card) -> _Body:
        """The body that the cards after a *PART, an *INSTANCE or an *ASSEMBLY belong to."""
        if card.keyword == "assembly":
            self.assembly = card.get("name")
            return self.top
        bodies = self.parts if card.keyword == "part" else self.instances
        if card["name"] in bodies:
            raise InputError(f"two {card.keyword}s are named {card['name']}")
        body = bodies[card["name"]] = _Body(card["name"])
        if card.keyword == "instance":
            if card["part"] not in self.parts:
                raise InputError(f"the part {card['part']} is used but never defined")
            body.cards += self.parts[card["part"]].cards
            body.placement = card
        return body

    @property
    def bodies(self) -> list[_Body]:
        """Without an assembly, each part stands where it is."""
        return [*(self.instances or self.parts).values(), self.top]


def _outline(cards: Iterable[Card]) -> _Outline:
    outline = _Outline()
    opened: list[tuple[str, _Body]] = [("", outline.top)]
    for card in cards:
        if card.keyword in ("part", "instance", "assembly"):
            opened.append((card.keyword, outline.open(card)))
        elif card.keyword.startswith("end"):
            if opened.pop()[0] != card.keyword.removeprefix("end"):
                raise InputError(f"an {card.title} has no beginning")
        elif card.keyword == "system" and card.rows():
            raise card.refusal("a coordinate system of its own")
        else:
            opened[-1][1].cards.append(card)
    if len(opened) > 1:
        raise InputError(f"it is truncated: a *{opened[-1][0].upper()} has no end")
    return outline


class _Geometry:
    """The nodes and elements of the bodies, end to end."""

    def __init__(self) -> None:
        self.points: list[Array] = []
        self.blocks: list[Block] = []
        self.turns: dict[str, Array] = {}  # of each body, by its placement
        self._nodes = 0
        self._elements = 0

    def add(self, body: _Body) -> Scope:
        """Returns the body's scope, with the sets that these cards define."""
        nodes = [(card, node_rows(card)) for card in body.having("node")]
        elements = [(card, element_rows(card, element_kind(card))) for card in body.having("element")]
        numberings = {
            "nset": Numbering(joined([rows.labels for _, rows in nodes]), "node"),
            "elset": Numbering(joined([rows.labels for _, rows in elements]), "element"),
        }
        scope = Scope(body.name, numberings, {"nset": self._nodes if elements else -1, "elset": self._elements})
        for kind, cards in (("nset", nodes), ("elset", elements)):
            for card, rows in cards:
                scope.add(kind, card.get(kind), scope.in_the_model(kind, numberings[kind](rows.labels)))
        if elements:  # a body without any is a reference point
            x = np.concatenate([np.empty((0, 3)), *(rows.values for _, rows in nodes)])
            x, self.turns[body.name] = place(body.placement, x) if body.placement else (x, np.eye(3))
            self.points.append(x)
            for card, rows in elements:
                self.blocks.append(Block(element_kind(card), self._nodes + numberings["nset"](rows.values)))
                self._elements += len(rows.labels)
            self._nodes += len(x)
            check_size(self._elements)
        return scope


def _read_sections(
    outline: _Outline, scopes: dict[str, Scope], regions: Regions, elements: Elements, turns: dict[str, Array]
) -> Array | None:
    """Each element's orientation, if any *SOLID SECTION gives one."""
    orientations = None
    thicknesses = set()
    for body in outline.bodies:
        defined = {
            card["name"]: (card, other.name) for other in (outline.top, body) for card in other.having("orientation")
        }
        for card in body.having("solidsection"):
            members = regions.members(scopes[body.name], "elset", [card["elset"]])
            if not elements.is_cell[members].all():
                raise card.refusal("elements that are not solid, such as a truss")
            thicknesses.add(numbers([*card.rows(), [""]][0][:1], card)[0] or 1.0)
            if name := card.get("orientation"):
                if name not in defined:
                    raise InputError(f"the orientation {name} is used but never defined")
                definition, owner = defined[name]
                if orientations is None:
                    orientations = np.tile(np.eye(3), (len(elements.is_cell), 1, 1))
                orientations[members] = turns.get(owner, np.eye(3)) @ local_axes(definition)
    if elements.dimension == 2 and len(thicknesses) > 1:
        raise InputError("its plane sections differ in thickness, which is not supported")
    return orientations


def _qualified(scope: Scope, name: str) -> str:
    return f"{scope.name}.{name}" if scope.name else name


def _gathered(scopes: dict[str, Scope], *kinds: str) -> dict[str, Indices]:
    """Of two sets with one name, that of the later kind."""
    return {
        _qualified(scope, name): members[members >= 0]
        for kind in kinds
        for scope in scopes.values()
        for name, members in scope.sets[kind].items()
    }


def _naming(outline: _Outline, scopes: dict[str, Scope]) -> Naming:
    aliases: dict[str, list[str]] = {}
    for scope in scopes.values():
        for name in {name: None for sets in scope.sets.values() for name in sets} if scope.name else ():
            aliases.setdefault(name, []).append(_qualified(scope, name))
    internal = {
        _qualified(scopes[body.name], card["name" if card.keyword == "surface" else card.keyword])
        for body in outline.bodies
        for card in body.having("nset", "elset", "surface")
        if "internal" in card.options
    }
    return Naming(aliases, frozenset(internal))


def read_abaqus(path: Path) -> MeshFile:
    """An instance's sets are named `instance.set`, and the instance itself is a region of cells."""
    outline = _outline(read_cards(path))
    geometry = _Geometry()
    scopes = {body.name: geometry.add(body) for body in outline.bodies}
    elements = Elements(geometry.blocks)
    regions = Regions(scopes, elements, outline.assembly)
    for body in outline.bodies:
        for card in body.having("nset", "elset"):
            regions.read_set(scopes[body.name], card)
        for card in body.having("surface"):
            regions.read_surface(scopes[body.name], card)

    ends = [*(scope.offsets["elset"] for scope in scopes.values()), len(elements.is_cell)]
    wholes = {name: np.arange(*ends[index : index + 2]) for index, name in enumerate(scopes) if name}
    types = [card["type"].upper() for body in outline.bodies for card in body.having("element")]
    for name in types:
        if name.startswith("CAX") and elements.dimension == 2:  # beside solids, it is only meshio's name for a face
            raise InputError(f"its {name} elements are axisymmetric, which is not supported")
    return MeshFile(
        points=np.concatenate(geometry.points),
        blocks=geometry.blocks,
        element_sets=wholes | _gathered(scopes, "elset"),
        node_sets=_gathered(scopes, "node surface", "nset"),
        face_sets={name: elements.vertices(faces) for name, faces in _gathered(scopes, "surface").items()},
        naming=_naming(outline, scopes),
        orientations=_read_sections(outline, scopes, regions, elements, geometry.turns),
        plane_stress=next((name for name in types if name.startswith("CPS")), None),
        may_hold_shells=True,
    )
