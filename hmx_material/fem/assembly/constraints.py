"""Dirichlet conditions as plain arrays."""

from collections.abc import Sequence

import numpy as np
from dolfinx import fem

from hmx_material.arrays import Array, Indices
from hmx_material.errors import InputError
from hmx_material.fem.dolfinx_internals import is_on


def _owned_dofs(bc: fem.DirichletBC) -> Indices:
    dofs, owned = bc.dof_indices()
    return dofs[:owned]


class Constraints:
    """The conditions `bcs` on u, whose `dofs` are those that this rank owns."""

    def __init__(self, u: fem.Function, bcs: Sequence[fem.DirichletBC] | None) -> None:
        self.bcs = list(bcs or ())
        if not all(is_on(bc, u.function_space) for bc in self.bcs):
            raise InputError("a boundary condition is on another function space than the unknown")
        self.dofs = np.unique(np.concatenate([np.empty(0, np.int32), *map(_owned_dofs, self.bcs)]))
        self._values = np.zeros_like(u.x.array)

    def target(self) -> Array:
        """An array like u's that holds the conditions' present values at `dofs`."""
        for bc in self.bcs:
            bc.set(self._values)
        return self._values
