"""A mesh shared among the ranks, with its regions by name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import basix
import numpy as np
from dolfinx import fem, mesh

from hmx_material.arrays import Array, Indices, Mask
from hmx_material.errors import InputError
from hmx_material.fem.meshes.contents import Naming, joined, row_keys
from hmx_material.fem.meshes.names import Names
from hmx_material.fem.parallel import anywhere, largest, smallest, total

# A node is on a side if it is this near to it, as a share of the thickness of the cells there…
_NEAR = 1e-3
_ROUNDED = 1e-5  # …or of the largest coordinate, which a file may round to six digits…
_NEVER = 0.05  # …but never further than this share of that thickness.


@dataclass(frozen=True)
class Domain:
    """A dolfinx `mesh` and its regions. Every method but `cells` is collective.

    Names match in any letter case, and * stands for any text. Unless the mesh has its own of these names, "all" is
    every cell, "boundary" the whole outside, and "xmin" to "zmax" the sides of the box around it.

    Attributes:
        cell_sets: this rank's cells of each region of cells, ghosts included.
        orientations: the rotation of each of this rank's cells, if the file has them.
    """

    mesh: mesh.Mesh
    cell_sets: dict[str, Indices] = field(default_factory=dict)
    boundaries: dict[str, list[Indices]] = field(default_factory=dict)  # as in `RawMesh`
    node_sets: dict[str, Indices] = field(default_factory=dict)
    naming: Naming = field(default_factory=Naming)
    orientations: Array | None = None
    missing_orientations: str | None = None  # as in `MeshFile`
    digest: str = ""  # of the nodes and cells that were read from a file

    @property
    def _dimension(self) -> int:
        return self.mesh.topology.dim

    @property
    def _sides(self) -> list[str]:
        return [axis + end for axis in "xyz"[: self._dimension] for end in ("min", "max")]

    @cached_property
    def cell_names(self) -> Names:
        """Finds the regions of cells that a name or pattern means."""
        return Names("region of cells", self.cell_sets, ["all"], self.naming)

    @cached_property
    def _boundary_names(self) -> Names:
        return Names("boundary", [*self.boundaries, *self.node_sets], [*self._sides, "boundary"], self.naming)

    @cached_property
    def _all_names(self) -> Names:
        own = [*self.boundaries, *self.node_sets, *self.cell_sets]
        return Names("region", own, [*self._sides, "boundary", "all"], self.naming)

    @property
    def every_cell(self) -> Indices:
        """Of this rank, ghosts included."""
        return np.arange(len(self.mesh.geometry.dofmaps[0]), dtype=np.int32)

    def _cells_of(self, region: str) -> Indices:
        cells = self.cell_sets.get(region)
        return self.every_cell if cells is None else cells

    def cells(self, name: str) -> Indices:
        """This rank's cells of a region, ghosts included."""
        parts = [self._cells_of(found) for found in self.cell_names(name)]
        return parts[0] if len(parts) == 1 else np.unique(joined(parts)).astype(np.int32)

    def _nodes_of_entities(self, dimension: int) -> Indices:
        """The geometry's nodes in each of this rank's entities, vertices first."""
        topology = self.mesh.topology
        topology.create_entities(dimension)
        topology.create_connectivity(dimension, topology.dim)
        topology.create_connectivity(topology.dim, dimension)
        index_map = topology.index_map(dimension)
        entities = np.arange(index_map.size_local + index_map.num_ghosts, dtype=np.int32)
        return mesh.entities_to_geometry(self.mesh, dimension, entities)

    def _outside(self) -> Indices:
        self.mesh.topology.create_connectivity(self._dimension - 1, self._dimension)
        return mesh.exterior_facet_indices(self.mesh.topology)

    def _on_side(self, side: str) -> Mask:
        comm = self.mesh.comm
        x = self.mesh.geometry.x
        along = x[:, "xyz".index(side[0])] * (1 if side.endswith("max") else -1)
        end = largest(comm, along.max(initial=-np.inf))
        in_cells = along[self.mesh.geometry.dofmaps[0]]
        thickness = np.ptp(in_cells, axis=1)
        thinnest = smallest(comm, thickness[in_cells.max(axis=1) >= end - _NEVER * thickness].min(initial=np.inf))
        rounding = _ROUNDED * largest(comm, np.abs(x).max(initial=0))
        return along >= end - min(_NEAR * thinnest + rounding, _NEVER * thinnest)

    def _marked_nodes(self, name: str) -> Mask:
        if name in self.node_sets:
            return np.isin(self.mesh.geometry.input_global_indices, self.node_sets[name])
        return self._on_side(name)

    def _listed_entities(self, names: list[str], dimension: int) -> Indices:
        """Those that the file lists for these regions, all of which must be the mesh's."""
        count = len(basix.topology(self.mesh.basix_cell())[dimension][0])
        rows = [part for name in names for part in self.boundaries[name] if part.shape[1] == count]
        if not rows:
            return joined([])
        wanted = np.unique(row_keys(np.concatenate(rows)))
        vertices = self.mesh.geometry.input_global_indices[self._nodes_of_entities(dimension)[:, :count]]
        found = np.flatnonzero(np.isin(row_keys(vertices), wanted))
        owned = total(self.mesh.comm, (found < self.mesh.topology.index_map(dimension).size_local).sum())
        if dimension == self._dimension - 1 and owned < len(wanted):
            raise InputError(
                f"{len(wanted) - owned:.0f} of the faces in '{names[0]}' are not faces of the mesh's cells"
            )
        return found

    def _entities(self, names: list[str], dimension: int, *, prefer_nodes: bool) -> Indices:
        """This rank's entities of one dimension that lie wholly in one of these boundary regions."""
        by_nodes = [name for name in names if name not in self.boundaries or (prefer_nodes and name in self.node_sets)]
        listed = sorted(set(names).difference(by_nodes))
        parts = [self._listed_entities(listed, dimension)] if dimension < self._dimension else []
        for name in by_nodes:
            if name == "boundary" and name not in self.node_sets:
                parts += [self._outside()] * (dimension == self._dimension - 1)
            else:
                parts.append(np.flatnonzero(self._marked_nodes(name)[self._nodes_of_entities(dimension)].all(axis=1)))
        return np.unique(joined(parts)).astype(np.int32)

    def entities(self, name: str) -> tuple[int, Indices]:
        """The dimension of a boundary region, and this rank's facets of it, or else its edges or vertices."""
        names = self._boundary_names(name)
        for dimension in range(self._dimension - 1, -1, -1):
            entities = self._entities(names, dimension, prefer_nodes=False)
            if total(self.mesh.comm, len(entities)):
                return dimension, entities
        raise InputError(f"the boundary '{name}' holds no facet, edge or vertex of the mesh")

    def outer_facets(self, names: Sequence[str]) -> Indices:
        """Those that this rank owns, of regions that must be facets on the outside of the body."""
        regions = [self.entities(name) for name in names]
        facets = np.unique(np.concatenate([entities for _, entities in regions]))
        facets = facets[facets < self.mesh.topology.index_map(self._dimension - 1).size_local]
        is_inside = anywhere(self.mesh.comm, not np.isin(facets, self._outside()).all())
        if is_inside or any(dimension != self._dimension - 1 for dimension, _ in regions):
            raise InputError("a load needs a region of facets on the outside of the body")
        return facets

    def _dofs_in(self, names: list[str], space: fem.FunctionSpace) -> Iterator[Indices]:
        d = self._dimension
        self.mesh.topology.create_connectivity(d, d)
        is_outer = [
            name in self.node_sets or name in self.boundaries or not (name in self.cell_sets or name == "all")
            for name in names
        ]
        outer = [name for name, chosen in zip(names, is_outer, strict=True) if chosen]
        solid = [self._cells_of(name) for name, chosen in zip(names, is_outer, strict=True) if not chosen]
        yield fem.locate_dofs_topological(space, d, np.unique(joined(solid)).astype(np.int32))
        for dimension in range(d, -1, -1) if outer else ():
            entities = self._entities(outer, dimension, prefer_nodes=True)
            if total(self.mesh.comm, len(entities)):
                self.mesh.topology.create_connectivity(dimension, d)
                yield fem.locate_dofs_topological(space, dimension, entities)
        nodes = self.mesh.geometry.dofmaps[0]
        if space.dofmap.list.shape[1] == nodes.shape[1]:  # so a node in mid-edge can be held without that edge's ends
            for name in filter(self.node_sets.__contains__, outer):
                yield space.dofmap.list[self._marked_nodes(name)[nodes]]

    def dofs(self, name: str, space: fem.FunctionSpace) -> Indices:
        """All of a space's dofs in a region. Of several kinds with one name: its nodes, or else its boundary."""
        dofs = np.unique(joined(list(self._dofs_in(self._all_names(name), space)))).astype(np.int32)
        if not total(self.mesh.comm, len(dofs)):
            raise InputError(f"the region '{name}' holds no node of the mesh")
        return dofs
