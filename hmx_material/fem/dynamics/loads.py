"""External forces from a linear form, and the stiffness that they have if they depend on the displacement."""

from functools import cached_property
from typing import Any

import numpy as np
import ufl
from dolfinx import fem, la

from hmx_material.arrays import Array
from hmx_material.fem.assembly.forms import check_linear_form, compilable, derivatives


class Loads:
    """The nodal forces of `form`, assembled again only when something in it may have changed.

    Attributes:
        last: what `force` last returned.
        follows_the_body: whether the form holds `u`.
    """

    def __init__(self, form: ufl.Form, u: fem.Function) -> None:
        check_linear_form(form, u, "loads")
        self._u = u
        self._parts = compilable(form.integrals())
        self._forms = fem.form(self._parts)
        self._constants = form.constants()
        self._has_functions = bool(form.coefficients())
        self._seen: list[bytes] | None = None
        self.follows_the_body = any(coefficient is u for coefficient in form.coefficients())
        self.last = np.zeros_like(u.x.array)

    def force(self) -> Array:
        """This rank's own part, still to be summed over the ranks that share a node."""
        values = [constant.value.tobytes() for constant in self._constants]
        if self._has_functions or values != self._seen:
            self._seen = values
            self.last[:] = 0
            for form in self._forms:
                fem.assemble_vector(self.last, form)
        return self.last

    @cached_property
    def _motion(self) -> fem.Function:
        return fem.Function(self._u.function_space)

    @cached_property
    def _change(self) -> Any:
        return fem.Function(self._u.function_space).x

    @cached_property
    def _derivatives(self) -> list[Any]:
        jacobians = derivatives(self._parts, self._u)
        return [fem.form(0.5 * ufl.action(form + ufl.adjoint(form), self._motion)) for form in jacobians]

    def resistance(self, motion: Array) -> Array:
        """The symmetric part of −∂force/∂u times `motion`, over the dofs that this rank owns. Collective."""
        self._motion.x.array[: len(motion)] = motion
        self._motion.x.scatter_forward()
        self._change.array[:] = 0
        for form in self._derivatives:
            fem.assemble_vector(self._change.array, form)
        self._change.scatter_reverse(la.InsertMode.add)
        change = self._change.array[: len(motion)]
        return np.where(np.isfinite(change), -change, 0)  # such as the derivative of |u| at zero
