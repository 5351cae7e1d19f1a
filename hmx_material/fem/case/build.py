"""From a case's tables to dolfinx objects. Every mistake is found here, before any solve, and named by its key."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, TypeVar

import numpy as np
import ufl
from dolfinx import fem, la
from mpi4py import MPI
from scipy.spatial.transform import Rotation

from hmx_material.arrays import Array, Indices
from hmx_material.errors import InputError
from hmx_material.fem.case.schema import Case, Fix, Load, MaterialTable, Orientation, WallTable
from hmx_material.fem.contact.walls import PlaneWall, SphereWall, Wall, check_wall
from hmx_material.fem.material.material import Material, check_cover
from hmx_material.fem.meshes import Domain, box_domain, read_mesh
from hmx_material.fem.parallel import largest, together
from hmx_material.mechanics import orientation
from hmx_material.model import Model, NeoHookean, load

Table = TypeVar("Table")
Built = TypeVar("Built")


@contextmanager
def under(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _ramp(time: float, rise: float | None) -> float:
    return min(time / rise, 1.0) if rise else 1.0


def _ramp_integral(time: float, rise: float | None) -> float:
    return time - rise / 2 if rise and time > rise else time * _ramp(time, rise) / (2 if rise else 1)


def _set(constant: fem.Constant, value: Any, shape: Callable[..., float], rise: float | None, time: float) -> None:
    constant.value = value * shape(time, rise)


def _read_domain(case: Case, comm: MPI.Comm) -> Domain:
    table = case.mesh
    if table.file:
        return read_mesh(table.file, scale=table.unit or 1.0, comm=comm)
    options = table.model_dump(include={"simplices", "grains"})
    return box_domain(table.box or [], table.cells, **options, seed=case.seed, comm=comm)


class Body:
    """A case's mesh, materials, boundary conditions, loads and walls."""

    def __init__(self, case: Case, comm: MPI.Comm, default_model: str = "beta-hmx") -> None:
        self.case, self.comm, self._default_model = case, comm, default_model
        with under("mesh"):
            self.domain = _read_domain(case, comm)
        self.mesh, self.dimension = self.domain.mesh, self.domain.mesh.topology.dim
        degree = case.mesh.degree or self.mesh.geometry.cmaps[0].degree
        self.space = fem.functionspace(self.mesh, ("Lagrange", degree, (self.dimension,)))
        self.u, self.v = fem.Function(self.space, name="displacement"), ufl.TestFunction(self.space)
        self._rng = np.random.default_rng([case.seed, 1])
        self._setters: list[Callable[[float], None]] = []
        self._motions: dict[tuple[Any, ...], int] = {}  # each prescribed motion's number
        self._taken = np.full(len(self.u.x.array), -1)  # the motion of each dof
        self._surfaces: list[tuple[int, Indices]] = []

        def each(key: str, tables: list[Table], build: Callable[[Table], Built]) -> Iterator[Built]:
            for number, table in enumerate(tables, start=1):
                with under(f"{key}[{number}]"):
                    yield build(table)

        self.materials = list(each("material", case.material, self._material))
        with under("material"):
            check_cover(self.materials)
        self.fixes = list(each("fix", case.fix, self._fix))
        self.bcs = [bc for fix in self.fixes for bc in fix]
        self.loads = sum(each("load", case.load, self._load)) or None
        self.walls = list(each("wall", case.wall, self._wall))
        self.probes = list(each("probe", case.probe, lambda probe: self.vector(probe.at, "at")))

    def set_time(self, time: float) -> None:
        """In a static case, the time is the share of the load."""
        for setter in self._setters:
            setter(time)

    def vector(self, values: list[float], key: str) -> Array:
        if len(values) != self.dimension:
            raise InputError(f"{key} needs {self.dimension} components on this mesh, not {len(values)}")
        return np.array(values)

    def _model(self, table: MaterialTable) -> Model:
        if table.neo_hookean:
            return NeoHookean(**table.neo_hookean.model_dump())
        source = table.model or "beta-hmx"
        with together(self.comm):
            model = load(self._default_model if source == "beta-hmx" else source)
        if model.description.units["stress"] != "GPa":
            raise InputError("a case needs a model in GPa, and this one was saved in SI units")
        return model

    def _rotation(self, table: Orientation, model: Model, cells: Indices) -> Array:
        if table.kind == "mesh":
            if self.domain.orientations is None:
                raise InputError("the mesh file holds no orientations")
            return self.domain.orientations[cells]
        if table.kind == "random":
            return Rotation.random(rng=self._rng).as_matrix()
        if table.bunge:
            return orientation.from_bunge(table.bunge, unit="degree" if "deg" in str(table.unit) else "radian")
        if table.miller and table.normal:
            if (cell := getattr(getattr(model, "description", None), "cell", None)) is None:
                raise InputError("Miller indices need a model that knows its crystal's cell")
            return orientation.from_miller(table.miller, cell, table.normal)
        return (
            orientation.from_rodrigues(table.rodrigues)
            if table.rodrigues
            else orientation.as_matrices(table.matrix or ())
        )

    def _material(self, table: MaterialTable) -> Material:
        names = [
            name
            for pattern in table.region
            for name in [n for n in self.domain.cell_sets if fnmatchcase(n.casefold(), pattern.casefold())] or [pattern]
        ]
        grains = [name for name in self.domain.cell_sets if re.fullmatch(r"(grain|poly)\d+", name)]
        if table.orientation and table.orientation.kind == "random" and [name.lower() for name in names] == ["all"]:
            names = grains or names
        model, regions = self._model(table), [self.domain.cells(name) for name in names]
        default = Orientation(kind="mesh") if self.domain.orientations is not None else Orientation(rodrigues=(0, 0, 0))
        with under("orientation"):
            rotations = [self._rotation(table.orientation or default, model, cells) for cells in regions]
        each_cell = [np.broadcast_to(R, (len(cells), 3, 3)) for R, cells in zip(rotations, regions, strict=True)]
        shared = all(R.ndim == 2 and np.array_equal(R, rotations[0]) for R in rotations)
        if table.velocity:
            self.vector(table.velocity, "velocity")
        return Material(
            self.u,
            model,
            cells=np.concatenate(regions),
            orientation=rotations[0] if shared else np.concatenate(each_cell),
        )

    def initial_velocity(self) -> fem.Function:
        """A node between materials takes the velocity that keeps their momentum."""
        momentum, mass = fem.Function(self.space), fem.Function(self.space)
        for table, material in zip(self.case.material, self.materials, strict=True):
            nodal = material.elements.nodal_mass()
            momentum.x.array[:] += np.outer(nodal, table.velocity or [0.0] * self.dimension).ravel()
            mass.x.array[:] += nodal.repeat(self.dimension)
        for function in (momentum, mass):
            function.x.scatter_reverse(la.InsertMode.add)
            function.x.scatter_forward()
        momentum.x.array[:] /= mass.x.array
        return momentum

    def _fix(self, table: Fix) -> list[fem.DirichletBC]:
        axes = ["xyz".index(letter) for letter in table.components or "xyz"[: self.dimension]]
        values = table.displacement or table.velocity or [0.0] * len(axes)
        if max(axes) >= self.dimension or len(set(axes)) < len(axes) or len(values) != len(axes):
            raise InputError(f"give one value for each component, out of {'xyz'[: self.dimension]}")
        rise, shape = 1.0 if self.case.static else table.rise_time, _ramp_integral if table.velocity else _ramp
        bcs = []
        for axis, value in zip(axes, values, strict=True):
            constant, component = fem.Constant(self.mesh, 0.0), self.space.sub(axis)
            dofs = np.unique(np.concatenate([self.domain.dofs(name, component) for name in table.region]))
            motion, taken = (
                self._motions.setdefault((value, rise, shape) if value else (), len(self._motions)),
                self._taken[dofs],
            )
            if largest(self.comm, ((taken >= 0) & (taken != motion)).any()):
                raise InputError(
                    f"it shares nodes with an earlier [[fix]] that moves them otherwise along {'xyz'[axis]}"
                )
            self._taken[dofs] = motion
            bcs.append(fem.dirichletbc(constant, dofs[taken < 0], component))  # so that no reaction counts twice
            if value:
                self._setters.append(partial(_set, constant, value, shape, rise))
        return bcs

    def _load(self, table: Load) -> Any:
        regions, facet = [self.domain.entities(name) for name in table.region], self.dimension - 1
        outer = self.domain.entities("boundary")[1]
        facets = np.unique(np.concatenate([entities for _, entities in regions]))
        facets = facets[facets < self.mesh.topology.index_map(facet).size_local]
        if any(dimension != facet for dimension, _ in regions) or largest(self.comm, not np.isin(facets, outer).all()):
            raise InputError("a load needs a region of facets on the outside of the body")
        pairs = fem.compute_integration_domains(fem.IntegralType.exterior_facet, self.mesh.topology, facets)
        self._surfaces.append((len(self._surfaces) + 1, pairs))
        ds = ufl.Measure("ds", self.mesh, len(self._surfaces), {"quadrature_degree": 4}, subdomain_data=self._surfaces)
        full = np.array(table.pressure) if table.traction is None else self.vector(table.traction, "traction")
        constant, rise = fem.Constant(self.mesh, 0 * full), 1.0 if self.case.static else table.rise_time
        self._setters.append(partial(_set, constant, full, _ramp, rise))
        if table.traction is not None:
            return ufl.dot(constant, self.v) * ds
        F = ufl.Identity(self.dimension) + ufl.grad(self.u)
        return -constant * ufl.dot(ufl.cofac(F) * ufl.FacetNormal(self.mesh), self.v) * ds

    def _wall(self, table: WallTable) -> Wall:
        vectors = {key: self.vector(value, key) for key, value in table if isinstance(value, list)}
        wall = SphereWall(**vectors, radius=table.radius) if table.radius else PlaneWall(**vectors)
        check_wall(wall, self.materials[0].u)
        return wall
