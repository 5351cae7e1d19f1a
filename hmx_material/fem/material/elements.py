"""A material's cells, laid out for the compiled loops, and those loops for any model."""

from typing import Any

import basix
import numpy as np

from hmx_material.arrays import Array, Indices
from hmx_material.errors import DeformationError, InputError
from hmx_material.fem.material.displacement import Displacement
from hmx_material.kernel.laws.dispatch import Law, TableLaw
from hmx_material.kernel.loops.cells import (
    STACK_LANES,
    Cells,
    Viscosity,
    Watch,
    add_internal_force,
    deformation_gradients,
    measure,
)
from hmx_material.kernel.loops.survey import Survey, survey
from hmx_material.kernel.simd import LANES
from hmx_material.mechanics import tensors
from hmx_material.model import CompiledModel, Model, Range
from hmx_material.model.deformation import check_points


def tiled(per_cell: np.ndarray) -> np.ndarray:
    """(cells, …) to (tiles, …, LANES)."""
    filled = np.concatenate([per_cell, per_cell[-1:].repeat(-len(per_cell) % LANES, axis=0)])
    return np.ascontiguousarray(np.moveaxis(filled.reshape(len(filled) // LANES, LANES, *filled.shape[1:]), 1, -1))


def untiled(tiles: np.ndarray, count: int) -> np.ndarray:
    return np.moveaxis(tiles, -1, 1).reshape(len(tiles) * LANES, *tiles.shape[1:-1])[:count]


def quadrature_degree(u: Displacement, degree: int | None) -> int:
    """By default full integration: no hourglass modes, and exact for a uniform stress on curved simplices."""
    element, cell = u.space.ufl_element(), u.mesh.basix_cell()
    if degree is None:
        p, g = element.degree, u.mesh.geometry.cmaps[0].degree
        degree = (
            max(2 * p - 2, (u.dimension - 1) * (g - 1) + p - 1, 1) if u.mesh.ufl_cell().is_simplex else 2 * max(p, g)
        )
    if not isinstance(degree, int | np.integer) or not 0 <= degree <= 15:
        raise InputError(f"the quadrature degree must be a whole number from 0 to 15, not {degree}")
    while (basix.make_quadrature(cell, degree)[1] <= 0).any():  # a negative weight would make a negative stiffness
        degree += 1
    return int(degree)


def _gradients(element: Any, points: Array) -> Array:
    """(points, nodes, 3), with zeros along a plane cell's thickness."""
    table = np.moveaxis(element.tabulate(1, points)[1:, :, :, 0], 0, -1)
    return np.pad(table, [(0, 0), (0, 0), (0, 3 - table.shape[-1])])


class Elements:
    """The part of a material that one rank owns. Nothing here communicates."""

    def __init__(self, u: Displacement, model: Model, cells: Indices, rotations: Array, degree: int) -> None:
        self.u, self.model, self.cells, self.degree = u, model, cells, degree
        self.element = u.space.element.basix_element
        self.points, weights = basix.make_quadrature(u.mesh.basix_cell(), degree)
        if len(weights) * (108 + 3 * self.element.dim) > STACK_LANES:
            raise InputError(f"{len(weights)} quadrature points are too many for this element; lower the degree")

        coordinate_element = u.mesh.ufl_domain().ufl_coordinate_element().basix_element
        geometry = _gradients(coordinate_element, self.points)
        x = u.mesh.geometry.x[u.mesh.geometry.dofmaps[0][cells]]
        x -= x[:, :1].copy()
        linear = np.column_stack([np.ones(coordinate_element.dim), coordinate_element.points])
        if np.abs(x - linear @ np.linalg.pinv(linear) @ x).max(initial=0) <= 1e-13 * np.abs(x).max(initial=0):
            geometry = geometry[:1]
        if u.dimension == 2:  # one more node, a unit away, gives the thickness
            x = np.concatenate([x, np.broadcast_to([0.0, 0.0, 1.0], (len(x), 1, 3))], axis=1)
            geometry = np.concatenate([geometry, np.broadcast_to([0.0, 0.0, 1.0], (len(geometry), 1, 3))], axis=1)
        self.data = Cells(
            dofs=tiled(u.node_dofs[self.nodes]),
            live=(np.arange(len(cells) + -len(cells) % LANES) < len(cells)).astype(float).reshape(-1, LANES),
            rotation=tiled(rotations.reshape(-1, 3, 3)),
            coordinates=tiled(x @ rotations),
            geometry=np.ascontiguousarray(geometry),
            gradients=np.ascontiguousarray(_gradients(self.element, self.points)),
            weights=weights,
        )
        jacobian = self._measure()[1]
        size = np.abs(self.data.coordinates[:, : coordinate_element.dim]).max(axis=(1, 2), initial=0)
        tangled = (jacobian * np.sign(jacobian[:, :1])).min(axis=1) <= 1e-12 * size**u.dimension
        if len(bad := np.flatnonzero(tangled)):
            raise InputError(f"the mesh is invalid: {u.describe_cell(cells[bad[0]])} is flat or folded over")

    @property
    def nodes(self) -> Indices:
        return self.u.space.dofmap.list[self.cells]

    def only(self, cell: int) -> "Elements":
        tile, lane = divmod(int(np.searchsorted(self.cells, cell)), LANES)
        R = self.data.rotation[min(tile, len(self.data.rotation) - 1), :, :, lane]
        return Elements(self.u, self.model, np.array([cell], dtype=np.int32), R, self.degree)

    def point_array(self, *shape: int) -> Array:
        return np.zeros((len(self.data.dofs), len(self.points), LANES, *shape))

    def _measure(self) -> tuple[Array, Array, Array]:
        arrays = self.point_array(), self.point_array(), self.point_array()
        measure(self.data, *arrays)
        return arrays

    def lengths(self) -> Array:
        """Each cell's node spacing across its thinnest direction, (tiles, LANES)."""
        steepness = self._measure()[2].max(axis=1) - (3 - self.u.dimension)
        return np.sqrt(self.u.dimension / steepness) / self.element.degree

    def nodal_mass(self) -> Array:
        """The consistent mass's diagonal, scaled to each cell's mass. Row sums can be negative."""

        def squares(points: Array) -> Array:
            return self.element.tabulate(0, points)[0, :, :, 0] ** 2

        points, weights = basix.make_quadrature(self.u.mesh.basix_cell(), 2 * self.element.degree)
        volume, local = untiled(self._measure()[0], len(self.cells)), squares(self.points) + 1e-12
        diagonal = (weights @ squares(points)) * (volume @ local) / (self.data.weights @ local)
        lumped = self.model.density * diagonal * (volume.sum(axis=1) / diagonal.sum(axis=1))[:, None]
        return np.bincount(self.nodes.ravel(), lumped.ravel(), len(self.u.node_dofs))

    def _inverted(self, cell: int) -> DeformationError:
        where = self.u.describe_cell(self.cells[min(cell, len(self.cells) - 1)])
        return DeformationError(f"{where} is inverted (det F ≤ 0) or its displacement is not finite")

    def deformation(self) -> Array:
        """F in the crystal frame, (tiles, points, LANES, 3, 3)."""
        F = self.point_array(3, 3)
        deformation_gradients(self.data, self.u.values, F)
        try:
            check_points(F.reshape(-1, 3, 3), F.shape[:3])
        except DeformationError as error:
            tile, _, lane = np.unravel_index(error.index, F.shape[:3])
            raise self._inverted(int(tile * LANES + lane)) from None
        return F

    def law(self, *, energy: bool = False, tangent: bool = False) -> Law:
        """The model's compiled law or, if it has none, a table of its answers at the present state."""
        if isinstance(self.model, CompiledModel):
            return self.model.law
        F = self.deformation().reshape(-1, 3, 3)
        psi, P, A = np.empty(0), F, np.empty(0)
        if len(F):
            psi = self.model.energy(F) if energy else psi
            P, A = self.model.stress_and_tangent(F) if tangent else (self.model.stress(F), A)
        shapes = (psi, ()), (P, (3, 3)), (A, (9, 9))
        return TableLaw(*(tiled(np.asarray(part, dtype=float).reshape(-1, *shape)) for part, shape in shapes))

    def add_force(self, force: Array, viscosity: Viscosity | None = None) -> Watch:
        watch = Watch(*add_internal_force(self.law(), self.data, self.u.values, viscosity, force))
        if watch.inverted >= 0:
            raise self._inverted(watch.inverted)
        return watch

    def survey(self, *, stiffness: bool = False) -> tuple[Survey, float]:
        """Integrals over each cell, in tiles; and if asked, a bound on the eigenvalues of A."""
        tiles, model = len(self.data.dofs), self.model
        out = Survey._make([*np.zeros((4, tiles, LANES)), np.zeros((tiles, 3, 3, LANES))])
        stiffest = np.zeros((1, LANES))
        bounds = (model.range if isinstance(model, CompiledModel) else Range()).bounds
        law = self.law(energy=True, tangent=stiffness)
        survey(law, bounds, self.data, self.u.values, out, stiffest if stiffness else None)
        if tiles and not isinstance(model, CompiledModel):
            inside = np.reshape(model.in_range(self.deformation().reshape(-1, 3, 3)), (tiles, -1, LANES))
            out.volume_outside[:] = (self._measure()[0] * ~inside).sum(axis=1)
        return out, float(stiffest.max())

    def means(self) -> dict[str, Array]:
        """Each cell's results."""
        sums = Survey(*(untiled(part, len(self.cells)) for part in self.survey()[0]))
        cauchy = tensors.symmetric_part(sums.kirchhoff) / sums.deformed_volume[:, None, None]
        return {
            "cauchy_stress": cauchy,
            "pressure": tensors.pressure(cauchy),
            "von_mises": tensors.von_mises(cauchy),
            "energy_density": sums.energy / sums.volume,
            "out_of_range": sums.volume_outside / sums.volume,
        }
