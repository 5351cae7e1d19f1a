"""Static problems: Newton's method with load stepping."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import ufl
from dolfinx import fem

from hmx_material.arrays import Array
from hmx_material.errors import InputError, SolveError
from hmx_material.fem.assembly.constraints import Constraints
from hmx_material.fem.assembly.system import System
from hmx_material.fem.material.material import Material, check_materials
from hmx_material.fem.parallel import largest, one_thread_each, total
from hmx_material.fem.statics.iteration import Iteration, Step

_SMALLEST_STEP = 2.0**-10  # of a nominal step


class NewtonProblem:
    """Solve residual = 0 for u, where the residual is any UFL form around the materials' `P`.

    A step that diverges or inverts a cell is cut back. Prescribed displacements and `load` then move only part of the
    way from the last converged state, and all other loads are applied in the same proportion.

    Args:
        load: a constant that scales loads in the residual. `solve` takes it from the value at which u last
            converged (at first, zero) to its present value. Name it if a load depends on u, like a pressure.
        rtol: the residual norm at which to stop, relative to the first of each load step.
        allow_out_of_range: accept a solution with more than 1% of a material outside its model's range.
        petsc_options: such as {"pc_type": "lu"}. Naming a `ksp_type` or `pc_type` replaces the default linear solver.

    Attributes:
        history: each load step that the last `solve` tried, with its residual norms.
    """

    def __init__(
        self,
        residual: ufl.Form,
        u: fem.Function,
        materials: Sequence[Material],
        *,
        bcs: Sequence[fem.DirichletBC] | None = None,
        load: fem.Constant | None = None,
        rtol: float = 1e-8,
        max_iterations: int = 25,
        allow_out_of_range: bool = False,
        petsc_options: dict[str, Any] | None = None,
    ) -> None:
        check_materials(u, materials)
        if not (0 < rtol < 1 and max_iterations >= 1) or not isinstance(load, fem.Constant | None):
            raise InputError("rtol lies between 0 and 1, max_iterations is at least 1, and load is a fem.Constant")
        self.u, self.materials, self.load, self.allow_out_of_range = u, materials, load, allow_out_of_range
        self.history: list[Step] = []
        self._comm, self._constraints = u.function_space.mesh.comm, Constraints(u, bcs)
        self.system = System(residual, u, materials)
        self.iteration = Iteration(
            self.system, materials[0].u, self._constraints.dofs, rtol, max_iterations, petsc_options or {}
        )
        self._converged_load = np.zeros(() if load is None else load.value.shape)
        self._path: list[tuple[float, Array]] = []  # the last converged states, each solve counting as a length of 1

    def _guess(self, at: float) -> Array | None:
        """The polynomial through the last three converged states."""
        if len(self._path) < 2:
            return None
        others = [[s for s, _ in self._path if s != own] for own, _ in self._path]
        weights = [
            np.prod([(at - s) / (own - s) for s in rest]) for (own, _), rest in zip(self._path, others, strict=True)
        ]
        return np.einsum("s,si->i", weights, [state for _, state in self._path])

    def _set_load(self, value: Array) -> None:
        if self.load is not None:
            self.load.value = value

    def _march(self, steps: int, monitor: Callable[[Step], None]) -> None:
        iteration, dofs, state = self.iteration, self._constraints.dofs, self._path[-1][1]
        origin, offset = self._path[-1][0], iteration.offset
        first_load = self._converged_load
        last_load = first_load if self.load is None else np.array(self.load.value, dtype=float)
        first_values, last_values = state[dofs], self._constraints.target()[dofs]
        if largest(self._comm, not (np.isfinite(last_values).all() and np.isfinite(last_load).all())):
            raise InputError("a boundary condition or the load is not finite")
        try:
            self._set_load(first_load)
            unbalanced = iteration.imbalance()
            if largest(self._comm, not np.isfinite(unbalanced).all()):
                raise InputError("the residual is not finite at the starting state; check the loads")
            done, size = 0.0, 1.0  # in nominal steps
            while done < steps:
                end = min(done + size, np.floor(done) + 1)
                s = end / steps
                self._set_load(load := (1 - s) * first_load + s * last_load)
                iteration.offset = offset - (1 - s) * unbalanced
                step = iteration.run(s, (1 - s) * first_values + s * last_values, self._guess(origin + s))
                self.history.append(step)
                if step.failure is None:
                    done, self._converged_load, state = end, load, self.u.x.array[: len(state)].copy()
                    self._path = [*self._path[-2:], (origin + s, state)]
                    size = min(1.0, 2 * size if len(step.residuals) <= 6 else size)
                else:
                    size = (end - done) / 2
                    iteration.move_to(state)
                monitor(step)
                if size < _SMALLEST_STEP:
                    raise self._failure(step, done / steps)
        finally:
            iteration.move_to(state)
            iteration.offset = offset
            self._set_load(self._converged_load)

    def _failure(self, step: Step, done: float) -> SolveError:
        shares = [material.out_of_range_share() for material in self.materials]
        worst = self.materials[int(np.argmax(shares))]
        return SolveError(
            f"the solve stopped at {done:.2%} of the load, however small the step: {step.failure}. "
            f"u is left at the last converged state, which is most strained in {worst.most_strained_cell()}"
            + (f" and has {max(shares):.1%} of a material outside its model's range" if max(shares) else "")
            + ". Check the load and its units"
        )

    def solve(self, steps: int = 1, *, monitor: Callable[[Step], None] = lambda step: None) -> fem.Function:
        """Go from the present u to equilibrium in `steps` load steps, or more if some must be cut back.

        `monitor` is called after each attempt. A failure raises `SolveError` on every rank, and leaves u and `load`
        at the last converged state.
        """
        if not isinstance(steps, int | np.integer) or steps < 1:
            raise InputError(f"the number of load steps must be a whole number of at least 1, not {steps}")
        self.u.x.scatter_forward()
        state = self.u.x.array[: self.system.owned].copy()
        if largest(self._comm, not self._path or not np.array_equal(state, self._path[-1][1])):
            self._path = [(0.0, state)]
        self.history = []
        try:
            with one_thread_each():
                self._march(steps, monitor)
        except SolveError:
            self._update()
            raise
        self._update()
        for material in () if self.allow_out_of_range else self.materials:
            material.check_range()
        return self.u

    def _update(self) -> None:
        for material in self.materials:
            material.update()

    def reaction(self, *bcs: fem.DirichletBC) -> Array:
        """The force that these boundary conditions exert on the body, a vector."""
        u, force, dofs = self.materials[0].u, np.zeros(self.system.owned), Constraints(self.u, bcs).dofs
        force[dofs] = self.system.residual()[dofs]
        return total(self._comm, force[u.node_dofs[: u.owned_nodes]].sum(axis=0))
