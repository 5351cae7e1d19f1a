"""The names that are local to one instance, or to the assembly: its sets and its surfaces."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from hmx_material.arrays import Indices, Mask
from hmx_material.errors import InputError
from hmx_material.fem.meshes.contents import Block, Numbering, cells_by_element, joined, row_keys
from hmx_material.fem.meshes.formats.abaqus.cards import Card, unquoted
from hmx_material.fem.meshes.kinds import kind_of_cells

# The vertices of the faces S1, S2, …, by their place in the element.
_FACES = {
    "tetrahedron": [[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]],
    "hexahedron": [[0, 1, 2, 3], [4, 7, 6, 5], [0, 4, 5, 1], [1, 5, 6, 2], [2, 6, 7, 3], [3, 7, 4, 0]],
    "triangle": [[0, 1], [1, 2], [2, 0]],
    "quadrilateral": [[0, 1], [1, 2], [2, 3], [3, 0]],
}
_COMBINATIONS: dict[str, Callable[[Indices, Indices], Indices]] = {
    "union": np.union1d,
    "intersection": np.intersect1d,
    "difference": np.setdiff1d,
}


class Elements:
    """All the model's. A face is numbered element · (faces of a cell) + side."""

    def __init__(self, blocks: list[Block]) -> None:
        self._blocks = blocks
        self._first = np.cumsum([0, *(len(block.nodes) for block in blocks)])
        kind = kind_of_cells(block.kind for block in blocks if len(block.nodes))
        self._sides = np.array(_FACES[kind.shape])
        self._vertices = cells_by_element(blocks, kind)
        self.is_cell: Mask = self._vertices[:, 0] >= 0
        self.dimension = kind.dimension

    def nodes(self, elements: Indices) -> Indices:
        """All those of some elements."""
        blocks = np.searchsorted(self._first, elements, side="right") - 1
        parts = [self._blocks[b].nodes[elements[blocks == b] - self._first[b]].ravel() for b in np.unique(blocks)]
        return joined(parts)

    def vertices(self, faces: Indices) -> Indices:
        """Of each face, (faces, vertices)."""
        elements, sides = np.divmod(faces, len(self._sides))
        return self._vertices[elements[:, None], self._sides[sides]]

    @cached_property
    def _is_free(self) -> Mask:
        keys = row_keys(self.vertices(np.arange(len(self._vertices) * len(self._sides))))
        _, face, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return counts[face] == 1

    def faces(self, elements: Indices, label: str, card: Card) -> Indices:
        """The face of each element that has this `label` or, with none, all those that no other element shares."""
        count = len(self._sides)
        if not self.is_cell[elements].all():
            raise card.refusal("elements that are not solid")
        if not label:
            faces = (elements[:, None] * count + np.arange(count)).ravel()
            return faces[self._is_free[faces]]
        if not re.fullmatch(f"s[1-{count}]", label):
            raise card.refusal(f"the face {label.upper()}")
        return elements * count + int(label[1]) - 1


@dataclass
class Scope:
    """Sets hold the numbers of the whole model's nodes, elements and faces. A node that is not the body's is −1."""

    name: str  # empty for the assembly
    numberings: dict[str, Numbering]  # for "nset" and "elset"
    offsets: dict[str, int]  # of the scope's first node and element; negative for nodes that are not the body's
    sets: dict[str, dict[str, Indices]] = field(
        default_factory=lambda: {kind: {} for kind in ("nset", "elset", "surface", "node surface")}
    )

    def in_the_model(self, kind: str, places: Indices) -> Indices:
        """From places among the scope's own nodes or elements."""
        return places + self.offsets[kind] if self.offsets[kind] >= 0 else np.full(len(places), -1)

    def add(self, kind: str, name: str, members: Indices) -> None:
        """A set that is defined again grows."""
        if name:
            self.sets[kind][name] = joined([self.sets[kind].get(name, members[:0]), members])


class Regions:
    """Reads the cards of sets and surfaces into their `scopes`, which are listed by name."""

    def __init__(self, scopes: dict[str, Scope], elements: Elements, assembly: str) -> None:
        self._scopes = scopes
        self._elements = elements
        self._prefix = f"{assembly}."

    def _owner(self, scope: Scope, word: str) -> tuple[Scope, str]:
        """`instance.name` means that instance's."""
        if any(word in sets for sets in scope.sets.values()):
            return scope, word
        for path in (word, word.removeprefix(self._prefix)):
            for dot in re.finditer(r"\.", path):
                if path[: dot.start()] in self._scopes:
                    return self._scopes[path[: dot.start()]], path[dot.end() :]
        return scope, word.removeprefix(self._prefix)

    def members(self, scope: Scope, kind: str, words: list[str]) -> Indices:
        """Of labels and of sets."""
        parts = [
            scope.in_the_model(kind, scope.numberings[kind](np.array([w for w in words if w.isdigit()], np.int64)))
        ]
        for owner, word in (self._owner(scope, unquoted(word)) for word in words if word and not word.isdigit()):
            if word.isdigit():
                parts.append(self.members(owner, kind, [word]))
            elif word in owner.sets[kind]:
                parts.append(owner.sets[kind][word])
            else:
                raise InputError(f"the {'node' if kind == 'nset' else 'element'} set {word} is used but never defined")
        return np.unique(joined(parts))

    def _generated(self, source: Scope, card: Card) -> Iterator[Indices]:
        for row in card.rows():
            first, last, stride = [*map(int, filter(None, row)), 1, 1, 1][:3]
            if not 2 <= len(row) <= 3 or stride < 1 or last < first:
                raise InputError(f"'{', '.join(row)}' under {card.title}, GENERATE is not a first, a last and a step")
            yield source.in_the_model(card.keyword, source.numberings[card.keyword].in_range(first, last, stride))

    def read_set(self, scope: Scope, card: Card) -> None:
        """*NSET or *ELSET."""
        kind = card.keyword
        instance = card.get("instance")
        if instance and instance not in self._scopes:
            raise InputError(f"the instance {instance} is used but never defined")
        source = self._scopes[instance] if instance else scope
        if "generate" in card.options:
            members = joined(list(self._generated(source, card)))
        else:
            members = self.members(source, kind, [word for row in card.rows() for word in row])
        if kind == "nset" and "elset" in card.options:
            members = joined([members, self._elements.nodes(self.members(source, "elset", [card["elset"]]))])
        scope.add(kind, card[kind], members)

    def _combine(self, scope: Scope, card: Card) -> None:
        if card["combine"] not in _COMBINATIONS:
            raise card.refusal(f"COMBINE={card['combine'].upper()}")
        named = [self._owner(scope, unquoted(word)) for row in card.rows() for word in row if word]
        for kind in ("surface", "node surface"):
            if named and all(name in owner.sets[kind] for owner, name in named):
                parts = [owner.sets[kind][name] for owner, name in named]
                scope.add(kind, card["name"], reduce(_COMBINATIONS[card["combine"]], parts))
                return
        raise InputError(f"the surface {card['name']} combines surfaces that are not defined, or not of one type")

    def read_surface(self, scope: Scope, card: Card) -> None:
        """*SURFACE."""
        kind = card.get("type", "element")
        if "combine" in card.options:
            self._combine(scope, card)
        elif kind == "node":  # a second field is the node's weight
            scope.add("node surface", card["name"], self.members(scope, "nset", [row[0] for row in card.rows()]))
        elif kind == "element":
            by_face: dict[str, list[str]] = {}
            for row in card.rows() or [[""]]:
                by_face.setdefault(",".join(row[1:]).lower(), []).append(row[0])
            for label, words in by_face.items():
                everything = np.flatnonzero(self._elements.is_cell)  # which a blank name means
                elements = self.members(scope, "elset", words) if all(words) else everything
                scope.add("surface", card["name"], self._elements.faces(elements, label, card))
        else:
            raise card.refusal(f"TYPE={kind.upper()}")
