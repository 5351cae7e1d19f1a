"""A mesh shared among the ranks, with its regions by name."""

import difflib
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem, graph, mesh
from mpi4py import MPI
from scipy.spatial import KDTree

from hmx_material.arrays import Array, Indices
from hmx_material.errors import InputError
from hmx_material.fem.meshes.abaqus import read_abaqus
from hmx_material.fem.meshes.msh import read_msh
from hmx_material.fem.meshes.raw import RawMesh, row_keys
from hmx_material.fem.meshes.xdmf import read_xdmf
from hmx_material.fem.parallel import largest, together, total
from hmx_material.files import PathLike

_READERS = {".msh": read_msh, ".inp": read_abaqus, ".xdmf": read_xdmf, ".xmf": read_xdmf}
MAX_CELLS = 20_000_000  # rank 0 reads the whole mesh


@dataclass(frozen=True)
class Domain:
    """Names match in any letter case. Every mesh also has the regions "all", "boundary", and "xmin" to "zmax"."""

    mesh: mesh.Mesh
    cell_sets: dict[str, Indices] = field(default_factory=dict)  # this rank's cells, ghosts included
    boundaries: dict[str, Indices] = field(default_factory=dict)  # as in `RawMesh`
    node_sets: dict[str, Indices] = field(default_factory=dict)
    orientations: Array | None = None  # for each of this rank's cells, if the file has them
    digest: str = ""  # of what was read from the file

    def _match(self, name: str, names: Sequence[str], kind: str) -> str:
        folded = {known.casefold(): known for known in reversed(names)}
        if name in names or name.strip().casefold() in folded:
            return name if name in names else folded[name.strip().casefold()]
        shown = difflib.get_close_matches(name, names, n=30, cutoff=0) if len(names) > 30 else names
        more = f" and {len(names) - len(shown)} more" if len(names) > len(shown) else ""
        raise InputError(f"the mesh has no {kind} '{name}'; it has {', '.join(shown)}{more}")

    def cells(self, name: str) -> Indices:
        name = self._match(name, [*self.cell_sets, "all"], "region of cells")
        return self.cell_sets.get(name, np.arange(len(self.mesh.geometry.dofmaps[0]), dtype=np.int32))

    def _nodes_of(self, dimension: int, entities: Indices) -> Indices:
        topology = self.mesh.topology
        topology.create_connectivity(dimension, topology.dim)
        topology.create_connectivity(topology.dim, dimension)
        return mesh.entities_to_geometry(self.mesh, dimension, entities)

    def _parts(self, name: str) -> Iterator[tuple[int, Indices]]:
        """For each dimension from the facets' down, this rank's entities that lie wholly in a boundary region."""
        topology, x, d = self.mesh.topology, self.mesh.geometry.x, self.mesh.topology.dim
        numbers = self.mesh.geometry.input_global_indices
        for dimension in range(d - 1, -1, -1):
            topology.create_entities(dimension)
            topology.create_connectivity(dimension, d)
            index_map = topology.index_map(dimension)
            entities = np.arange(index_map.size_local + index_map.num_ghosts, dtype=np.int32)
            if name in self.boundaries:
                wanted, count = self.boundaries[name], len(basix.topology(self.mesh.basix_cell())[dimension][0])
                if wanted.shape[1] == count:
                    vertices = numbers[self._nodes_of(dimension, entities)[:, :count]]
                    yield dimension, entities[np.isin(row_keys(vertices), row_keys(wanted))]
            elif name in self.node_sets:
                marked = np.isin(numbers, self.node_sets[name])
                yield dimension, entities[marked[self._nodes_of(dimension, entities)].all(axis=1)]
            elif name == "boundary":
                yield dimension, mesh.exterior_facet_indices(topology)
                return
            else:
                along = x[:, "xyz".index(name[0])] * (1 if name.endswith("max") else -1)
                low, high = largest(self.mesh.comm, [(-along).max(initial=-np.inf), along.max(initial=-np.inf)])
                marked = along >= high - 1e-7 * (high + low)
                yield dimension, entities[marked[self._nodes_of(dimension, entities)].all(axis=1)]

    def _boundary_names(self) -> list[str]:
        sides = [axis + end for axis in "xyz"[: self.mesh.topology.dim] for end in ("min", "max")]
        return list(dict.fromkeys([*self.boundaries, *self.node_sets, *sides, "boundary"]))

    def entities(self, name: str) -> tuple[int, Indices]:
        """The dimension of a boundary region, and this rank's facets of it (or its edges or vertices)."""
        for dimension, entities in self._parts(self._match(name, self._boundary_names(), "boundary")):
            if total(self.mesh.comm, len(entities)):
                return dimension, entities
        raise InputError(f"the boundary '{name}' holds no facet, edge or vertex of the mesh")

    def outer_facets(self, names: Sequence[str]) -> Indices:
        """Those that this rank owns, of regions on the outside of the body."""
        topology = self.mesh.topology
        regions = [self.entities(name) for name in names]
        facets = np.unique(np.concatenate([entities for _, entities in regions]))
        facets = facets[facets < topology.index_map(topology.dim - 1).size_local]
        is_inner = not np.isin(facets, mesh.exterior_facet_indices(topology)).all()
        if any(dimension != topology.dim - 1 for dimension, _ in regions) or largest(self.mesh.comm, is_inner):
            raise InputError("a load needs a region of facets on the outside of the body")
        return facets

    def dofs(self, name: str, space: fem.FunctionSpace) -> Indices:
        """All of a space's dofs in a region of any kind."""
        boundaries, d = self._boundary_names(), self.mesh.topology.dim
        name = self._match(name, [*boundaries, *self.cell_sets, "all"], "region")
        self.mesh.topology.create_connectivity(d, d)
        parts = self._parts(name) if name in boundaries else [(d, self.cells(name))]
        dofs = np.unique(np.concatenate([fem.locate_dofs_topological(space, *part) for part in parts]))
        if not total(self.mesh.comm, len(dofs)):
            raise InputError(f"the region '{name}' holds no node of the mesh")
        return dofs


def _partitioner(cells: float, comm: MPI.Comm) -> Any:
    """dolfinx's own, unless there are so few cells that it would fail; rank 0 then takes them all."""

    def to_root(_comm: Any, _parts: int, dual_graph: Any, _ghosting: bool) -> Any:
        return graph.adjacencylist(np.zeros(dual_graph.num_nodes, dtype=np.int32))._cpp_object

    return (
        mesh.create_cell_partitioner(to_root, mesh.GhostMode.none, 2)
        if comm.size > 1 and cells < 2 * comm.size
        else None
    )


def _read(path: Path) -> RawMesh:
    if path.suffix.lower() not in _READERS:
        raise InputError(f"a mesh's name ends in one of {', '.join(_READERS)}")
    if not path.is_file():
        raise InputError("there is no such file")
    raw = _READERS[path.suffix.lower()](path)
    if len(raw.cells) > MAX_CELLS:
        raise InputError(f"it has over {MAX_CELLS} cells; read it with dolfinx.io and use the Python interface")
    return raw.checked()


def read_mesh(path: PathLike, *, scale: float = 1.0, comm: MPI.Comm = MPI.COMM_WORLD) -> Domain:
    """Read a gmsh, Neper, Abaqus or XDMF mesh whole, and multiply its coordinates by `scale`."""
    with together(comm):
        try:
            raw = _read(Path(path)) if comm.rank == 0 else None
        except InputError as error:
            raise InputError(f"cannot use the mesh {path}: {error}") from None
        except (ValueError, KeyError, IndexError, OSError, ParseError) as error:
            raise InputError(f"cannot use the mesh {path}: it is damaged ({type(error).__name__}: {error})") from None
    # Each grain has one orientation, so the ranks need only a table of them and each cell's row in it.
    table = raw and raw.orientations is not None and np.unique(raw.orientations, axis=0, return_inverse=True)
    outline = raw and replace(raw, points=raw.points[:0], cells=raw.cells[:0], orientations=None)
    digest = raw and hashlib.sha256(raw.points.tobytes() + raw.cells.tobytes()).hexdigest()
    shared, table, digest, count = comm.bcast((outline, table, digest, raw and len(raw.cells)))
    raw = raw or shared
    element = basix.ufl.element(
        "Lagrange", raw.shape, raw.degree, basix.LagrangeVariant.equispaced, shape=(raw.dimension,)
    )
    grid = mesh.create_mesh(
        comm, np.ascontiguousarray(raw.cells), ufl.Mesh(element), scale * raw.points, _partitioner(count, comm)
    )
    original = grid.topology.original_cell_index
    cell_sets: dict[str, Indices] = {
        name: np.flatnonzero(np.isin(original, cells)).astype(np.int32) for name, cells in raw.cell_sets.items()
    }
    return Domain(
        grid, cell_sets, raw.boundaries, raw.node_sets, table[0][table[1][original]] if table else None, digest
    )


def box_domain(
    size: Sequence[float],
    cells: Sequence[int],
    *,
    simplices: bool = False,
    grains: int = 0,
    seed: int = 0,
    comm: MPI.Comm = MPI.COMM_WORLD,
) -> Domain:
    """A box or rectangle from the origin. `grains` splits its cells into Voronoi regions, grain1, grain2 and so on."""
    if (count := float(np.prod(cells, dtype=float))) * (6 if simplices else 1) > MAX_CELLS:
        raise InputError(f"a box may have {MAX_CELLS} cells at most")
    shape = {2: ("quadrilateral", "triangle"), 3: ("hexahedron", "tetrahedron")}[len(size)][simplices]
    create = mesh.create_box if len(size) == 3 else mesh.create_rectangle
    grid = create(
        comm,
        [np.zeros(len(size)), np.array(size)],
        cells,
        mesh.to_type(shape),
        ghost_mode=mesh.GhostMode.none,
        partitioner=_partitioner(count, comm),
    )
    if not grains:
        return Domain(grid)
    seeds = np.random.default_rng(seed).uniform(0, size, (grains, len(size)))
    nearest = KDTree(seeds).query(grid.geometry.x[grid.geometry.dofmaps[0]].mean(axis=1)[:, : len(size)])[1]
    filled = np.flatnonzero(total(comm, np.bincount(nearest, minlength=grains)))
    return Domain(
        grid, {f"grain{n + 1}": np.flatnonzero(nearest == grain).astype(np.int32) for n, grain in enumerate(filled)}
    )
