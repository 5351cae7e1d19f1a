"""Finding which of a mesh's regions are its grains."""

import re

import numpy as np

from hmx_material.arrays import Indices
from hmx_material.errors import InputError
from hmx_material.fem.meshes.contents import joined
from hmx_material.fem.meshes.domain import Domain
from hmx_material.fem.meshes.names import listed
from hmx_material.fem.parallel import anywhere, total

_GRAIN_WORDS = re.compile("(?i:grain|poly|feature|crystal)|^material=")  # the last is DAMASK's


def _labels(domain: Domain, names: list[str]) -> Indices | None:
    """For each of this rank's cells, which of these regions it is in; or None, unless each cell is in exactly one."""
    members = [domain.cell_sets[name] for name in names]
    cells = joined(members)
    if anywhere(domain.mesh.comm, (np.bincount(cells, minlength=len(domain.every_cell)) != 1).any()):
        return None
    return np.arange(len(names)).repeat([len(part) for part in members])[np.argsort(cells)]


def _parts_of_the_body(domain: Domain) -> list[str]:
    """The regions of cells that are neither empty nor the whole."""
    names = domain.cell_names.visible
    sizes = total(domain.mesh.comm, [len(domain.every_cell), *(len(domain.cell_sets[name]) for name in names)])
    return [name for name, size in zip(names, sizes[1:], strict=True) if 0 < size < sizes[0]]


def _divisions(domain: Domain, candidates: list[list[str]]) -> list[list[str]]:
    """Those candidates that divide the mesh among them, each way of dividing it once."""
    found: list[tuple[list[str], Indices]] = []
    for names in candidates:
        labels = _labels(domain, names)
        if labels is not None and all(
            len(others) != len(names)
            or anywhere(domain.mesh.comm, len(np.unique(labels * len(names) + theirs)) > len(np.unique(labels)))
            for others, theirs in found
        ):
            found.append((names, labels))
    return [names for names, _ in found]


def find_grains(domain: Domain) -> list[str]:
    """The regions that divide the mesh into grains; none, if it has no region but the whole. Collective.

    The candidates are each family of names that differ only in their numbers, and all regions together. If several
    divide the mesh, one whose name speaks of grains wins. Any other case is an error that lists the regions.
    """
    parts = _parts_of_the_body(domain)
    if not parts:
        return []
    families: dict[str, list[str]] = {}
    for name in parts:
        families.setdefault(re.sub(r"-?\d+", "*", name), []).append(name)
    numbered = [names for names in families.values() if len(names) > 1]
    divisions = _divisions(domain, [*numbered, parts])
    if len(divisions) > 1:
        divisions = [names for names in divisions if _GRAIN_WORDS.search(names[0].rpartition(".")[2])]
    if len(divisions) != 1:
        raise InputError(
            f"which of the mesh's regions are its grains is not clear: it has {listed(list(families))}, where * "
            'stands for a number. Name the grains in `region`, or write region = "all" for a single crystal'
        )
    return divisions[0]
