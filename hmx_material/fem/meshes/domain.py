"""A mesh shared among the ranks, with its regions by name."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

import basix.ufl
import numpy as np
import ufl
from dolfinx import mesh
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

    def entities(self, name: str) -> tuple[int, Indices]:
        """The dimension of a boundary region, and this rank's facets of it (or its edges or vertices)."""
        topology, x, d = self.mesh.topology, self.mesh.geometry.x, self.mesh.topology.dim
        sides = [axis + end for axis in "xyz"[:d] for end in ("min", "max")]
        known = list(dict.fromkeys([*self.boundaries, *self.node_sets, *sides, "boundary"]))
        name, numbers = self._match(name, known, "boundary"), self.mesh.geometry.input_global_indices
        for dimension in range(d - 1, -1, -1):
            topology.create_entities(dimension)
            topology.create_connectivity(dimension, d)
            index_map = topology.index_map(dimension)
            entities = np.arange(index_map.size_local + index_map.num_ghosts, dtype=np.int32)
            if name in self.boundaries:
                wanted, count = self.boundaries[name], len(basix.topology(self.mesh.basix_cell())[dimension][0])
                if wanted.shape[1] != count:
                    continue
                chosen = np.isin(row_keys(numbers[self._nodes_of(dimension, entities)[:, :count]]), row_keys(wanted))
            else:
                entities = mesh.exterior_facet_indices(topology) if dimension == d - 1 else entities
                if name in self.node_sets:
                    marked = np.isin(numbers, self.node_sets[name])
                elif name == "boundary":
                    marked = np.ones(len(x), dtype=bool)
                else:
                    along = x[:, "xyz".index(name[0])] * (1 if name.endswith("max") else -1)
                    low, high = largest(self.mesh.comm, [(-along).max(initial=-np.inf), along.max(initial=-np.inf)])
                    marked = along >= high - 1e-7 * (high + low)
                chosen = marked[self._nodes_of(dimension, entities)].all(axis=1)
            if total(self.mesh.comm, chosen.sum()):
                return dimension, entities[chosen]
        raise InputError(f"the boundary '{name}' holds no facet, edge or vertex of the mesh")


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
    shared, table = comm.bcast(
        raw and (replace(raw, points=raw.points[:0], cells=raw.cells[:0], orientations=None), table)
    )
    raw = raw or shared
    element = basix.ufl.element(
        "Lagrange", raw.shape, raw.degree, basix.LagrangeVariant.equispaced, shape=(raw.dimension,)
    )
    grid = mesh.create_mesh(comm, np.ascontiguousarray(raw.cells), ufl.Mesh(element), scale * raw.points)
    original = grid.topology.original_cell_index
    cell_sets: dict[str, Indices] = {
        name: np.flatnonzero(np.isin(original, cells)).astype(np.int32) for name, cells in raw.cell_sets.items()
    }
    return Domain(grid, cell_sets, raw.boundaries, raw.node_sets, table[0][table[1][original]] if table else None)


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
    if np.prod(cells, dtype=float) * (6 if simplices else 1) > MAX_CELLS:
        raise InputError(f"a box may have {MAX_CELLS} cells at most")
    shape = {2: ("quadrilateral", "triangle"), 3: ("hexahedron", "tetrahedron")}[len(size)][simplices]
    create = mesh.create_box if len(size) == 3 else mesh.create_rectangle
    grid = create(
        comm, [np.zeros(len(size)), np.array(size)], cells, mesh.to_type(shape), ghost_mode=mesh.GhostMode.none
    )
    if not grains:
        return Domain(grid)
    seeds = np.random.default_rng(seed).uniform(0, size, (grains, len(size)))
    nearest = KDTree(seeds).query(grid.geometry.x[grid.geometry.dofmaps[0]].mean(axis=1)[:, : len(size)])[1]
    filled = np.flatnonzero(total(comm, np.bincount(nearest, minlength=grains)))
    return Domain(
        grid, {f"grain{n + 1}": np.flatnonzero(nearest == grain).astype(np.int32) for n, grain in enumerate(filled)}
    )
