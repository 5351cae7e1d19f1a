"""A model on some cells of a mesh."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import ufl
from dolfinx import fem
from dolfinx.fem.petsc import assign
from mpi4py import MPI
from numpy.typing import ArrayLike
from petsc4py import PETSc
from scipy.spatial.transform import Rotation

from hmx_material.arrays import Array, Indices
from hmx_material.errors import DeformationError, InputError, OutOfRangeError
from hmx_material.fem.material.displacement import Displacement
from hmx_material.fem.material.elements import Elements, quadrature_degree, untiled
from hmx_material.fem.material.quadrature import QuadratureStress
from hmx_material.fem.parallel import together, total
from hmx_material.kernel.loops.survey import Survey
from hmx_material.mechanics.orientation import as_matrices
from hmx_material.model import Model

TOLERATED_SHARE = 0.01  # of a material's volume, outside its model's range


def _select(u: Displacement, cells: ArrayLike | None, orientation: Any) -> tuple[Indices, Array]:
    """The cells that this rank owns, in order, and their rotations (or the one they share)."""
    index_map = u.mesh.topology.index_map(u.dimension)
    owned, local = index_map.size_local, index_map.size_local + index_map.num_ghosts
    given = np.arange(local) if cells is None else np.asarray(cells)
    if given.ndim != 1 or (len(given) and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= local)):
        raise InputError("`cells` must list this rank's cell indices, as cell_tags.find(tag) does")
    chosen, positions = np.unique(given.astype(np.int32), return_index=True)
    chosen, positions = chosen[chosen < owned], positions[chosen < owned]
    is_empty = isinstance(orientation, Sequence) and not orientation and not len(given)
    R = as_matrices(np.eye(3) if orientation is None or is_empty else orientation)
    if R.ndim == 3 and len(R) not in (len(given), owned, local):
        raise InputError(f"there are {len(R)} orientations for {len(given)} cells; give one, or one for each cell")
    return chosen, R if R.ndim == 2 else R[positions if len(R) == len(given) else chosen]


class Material:
    """A model on the cells of u's mesh. On a plane mesh the strain is plane.

    Args:
        u: the displacement: a vector Lagrange function, or `ufl.split(w)[i]` of a mixed one.
        cells: this rank's cells of the material, as from `cell_tags.find`. By default, all.
        orientation: the rotation R that takes crystal-frame vectors to the mesh frame: a matrix or SciPy `Rotation`,
            either one, or one for each of `cells` or each cell of this rank.
        degree: of the quadrature. By default full integration, which has no hourglass modes.
    """

    def __init__(
        self,
        u: Any,
        model: Model,
        *,
        cells: ArrayLike | None = None,
        orientation: ArrayLike | Rotation | None = None,
        degree: int | None = None,
    ) -> None:
        if not isinstance(model, Model):
            raise InputError(f"{type(model).__name__} is not a Model; wrap a torch module in learn.TorchModel")
        self.u, self.model = Displacement(u), model
        self.degree = quadrature_degree(self.u, degree)
        with together(self.u.comm):
            self.elements = Elements(self.u, model, *_select(self.u, cells, orientation), self.degree)
        count = total(self.u.comm, len(self.elements.cells))
        if count == 0:
            raise InputError("the material has no cells on any rank; is its tag in the mesh?")
        self.is_whole = count == self.u.mesh.topology.index_map(self.u.dimension).size_global

    @cached_property
    def quadrature(self) -> QuadratureStress:
        return QuadratureStress(self.elements, self.degree, self.is_whole)

    @property
    def P(self) -> Any:
        """The first Piola stress in the mesh frame, for any form over `dx`. `ufl.derivative` gives the exact tangent.

        It is current after a solve or a time step, and when a form is compiled. If you then change u yourself, call
        `update`; until you do, P is NaN.
        """
        return self.quadrature.P

    @property
    def dx(self) -> ufl.Measure:
        """The material's cells, with its quadrature."""
        return self.quadrature.dx

    @property
    def entity_maps(self) -> list[Any]:
        """For `fem.form`, if the material is on part of the mesh."""
        return self.quadrature.entity_maps

    def update(self) -> None:
        """Bring `P` up to date with u."""
        if "quadrature" in vars(self):
            self.quadrature.refresh()

    def _survey(self) -> Survey:
        with together(self.u.comm):
            return self.elements.survey()[0]

    def energy(self) -> float:
        """The stored energy of the whole material."""
        return float(total(self.u.comm, self._survey().energy.sum()))

    def out_of_range_share(self, survey: Survey | None = None) -> float:
        """The share of the material's volume that is outside its model's range."""
        survey = survey or self._survey()
        outside, volume = total(self.u.comm, [survey.volume_outside.sum(), survey.volume.sum()])
        return float(outside / volume)

    def most_strained_cell(self, survey: Survey | None = None) -> str:
        """Among the cells outside the range, if there are any."""
        survey, count = survey or self._survey(), len(self.elements.cells)
        energy, volume, outside = (untiled(x, count) for x in (survey.energy, survey.volume, survey.volume_outside))
        worst = [(outside[c] > 0, energy[c] / volume[c], self.u.describe_cell(self.elements.cells[c]))
                 for c in np.lexsort((energy / volume, outside > 0))[-1:]]  # fmt: skip
        return max(self.u.comm.allreduce(worst, MPI.SUM))[2]

    def check_range(self, survey: Survey | None = None) -> None:
        """Raise `OutOfRangeError` if more than 1% of the volume is outside the model's range."""
        if (share := self.out_of_range_share(survey)) > TOLERATED_SHARE:
            limits = f" ({self.model.range})" if hasattr(self.model, "range") else ""
            raise OutOfRangeError(
                f"{share:.1%} of the material is outside its model's range{limits}, worst in "
                f"{self.most_strained_cell(survey)}. Check the load and its units, or set allow_out_of_range"
            )

    def _field(self, name: str) -> fem.Function:
        with together(self.u.comm):
            values = self.elements.means()[name]
        field = fem.Function(fem.functionspace(self.u.mesh, ("DG", 0, values.shape[1:] or None)), name=name)
        field.x.array.reshape(-1, *values.shape[1:])[field.function_space.dofmap.list[self.elements.cells, 0]] = values
        field.x.scatter_forward()
        return field

    def cauchy_stress(self) -> fem.Function:
        """Each cell's mean, 3 × 3 in plane strain too. Like the other results it is zero outside the material."""
        return self._field("cauchy_stress")

    def pressure(self) -> fem.Function:
        return self._field("pressure")

    def von_mises(self) -> fem.Function:
        return self._field("von_mises")

    def energy_density(self) -> fem.Function:
        """Per unit of reference volume."""
        return self._field("energy_density")


def check_materials(u: fem.Function, materials: Sequence[Material]) -> None:
    if not isinstance(u, fem.Function):
        raise InputError("the unknown must be one fem.Function. For a list of them, `attach` dolfinx's own problem")
    if not isinstance(materials, Sequence) or not materials or len(set(materials)) < len(materials):
        raise InputError("give a list of the materials, each once")
    if any(material.u.function is not u for material in materials):
        raise InputError("a material was made for another function than this problem's unknown")


def check_cover(materials: Sequence[Material], *, allow_gaps: bool = False) -> None:
    u, cells = materials[0].u, np.concatenate([material.elements.cells for material in materials])
    claims = np.bincount(cells, minlength=u.mesh.topology.index_map(u.dimension).size_local)
    with together(u.comm):
        for cell in np.flatnonzero(claims > 1 if allow_gaps else claims != 1)[:1]:
            raise InputError(f"each cell needs one material, but {u.describe_cell(cell)} has {claims[cell]}")


def attach(problem: Any, materials: Sequence[Material]) -> None:
    """Make a `dolfinx.fem.petsc.NonlinearProblem` refresh the materials before each residual and Jacobian.

    An inverted cell makes SNES stop with a negative reason. The load is not cut back, nor the range checked.
    """
    snes = problem.solver

    def refreshing(callback: Callable[..., None], args: Any, keywords: Any) -> Callable[..., None]:
        def wrapped(snes: PETSc.SNES, x: PETSc.Vec, *outputs: Any) -> None:
            assign(x, problem.u)
            for function in problem.u if isinstance(problem.u, Sequence) else [problem.u]:
                function.x.scatter_forward()
            try:
                for material in materials:
                    with together(material.u.comm):
                        material.elements.deformation()
                    material.update()
            except DeformationError:
                if isinstance(outputs[0], PETSc.Vec):
                    outputs[0].set(np.inf)
                return
            callback(snes, x, *outputs, *(args or ()), **(keywords or {}))

        return wrapped

    residual, function_callback = snes.getFunction()
    jacobian, preconditioner, jacobian_callback = snes.getJacobian()
    snes.setFunction(refreshing(*function_callback), residual)
    snes.setJacobian(refreshing(*jacobian_callback), jacobian, preconditioner)
