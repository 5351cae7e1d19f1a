"""Splitting a user's residual into the materials' own terms, which compiled loops assemble, and the rest."""

from collections.abc import Iterator, Sequence
from typing import Any

import ufl
from dolfinx import fem

from hmx_material.errors import InputError
from hmx_material.fem.material.material import Material
from hmx_material.fem.material.quadrature import PointValues


def check_linear_form(form: ufl.Form, u: fem.Function, name: str) -> None:
    """Raise unless `form`, which the user knows as `name`, gives a vector like u's."""
    if not isinstance(form, ufl.Form) or [a.ufl_function_space() for a in form.arguments()] != [u.function_space]:
        raise InputError(f"the {name} must be a UFL form that is linear in one test function of the unknown's space")


def derivatives(forms: Sequence[ufl.Form], u: fem.Function) -> list[ufl.Form]:
    """The Jacobian forms of those `forms` that depend on u."""
    expanded = [ufl.algorithms.expand_derivatives(ufl.derivative(form, u)) for form in forms]
    return [form for form in expanded if isinstance(form, ufl.Form) and not form.empty()]


def _terms(expression: Any) -> Iterator[Any]:
    if isinstance(expression, ufl.algebra.Sum):
        for operand in expression.ufl_operands:
            yield from _terms(operand)
    else:
        yield expression


def materials_in(expression: Any, materials: Sequence[Material]) -> list[Material]:
    """Those whose stress is in a UFL expression or form."""
    owners = {c.owner for c in ufl.algorithms.extract_coefficients(expression) if isinstance(c, PointValues)}
    used = [material for material in materials if material.has_quadrature and material.quadrature in owners]
    if len(used) < len(owners):
        raise InputError("the residual holds the stress of a material that is not in the list of materials")
    return used


def split_residual(residual: ufl.Form, materials: Sequence[Material]) -> tuple[list[Material], list[ufl.Form]]:
    """The materials whose term is just inner(P, grad(v)) * dx, and forms for all else."""
    (test,) = residual.arguments()
    plain: list[Material] = []
    rest: list[ufl.Integral] = []
    for integral in residual.integrals():
        for term in _terms(integral.integrand()):
            used = materials_in(term, materials)
            is_cell = integral.integral_type() == "cell"
            on_its_cells = [is_cell and integral.subdomain_id() == m.dx.subdomain_id() for m in used]
            if not all(own or (is_cell and m.is_whole) for m, own in zip(used, on_its_cells, strict=True)):
                raise InputError("a material's P exists at its own quadrature points alone: integrate it over its dx")
            if on_its_cells == [True] and used[0].u.part is None:
                P = used[0].P
                gradient = ufl.grad(test)
                if term in (ufl.inner(P, gradient), ufl.inner(gradient, P)):
                    plain.append(used[0])
                    continue
            rest.append(integral.reconstruct(integrand=term))
    return plain, compilable(rest)


def compilable(integrals: Sequence[ufl.Integral]) -> list[ufl.Form]:
    """dolfinx takes one table of subdomains for a form, so integrals over other tables go in forms of their own."""
    groups: dict[int, list[ufl.Integral]] = {}
    for integral in integrals:
        groups.setdefault(id(integral.subdomain_data()), []).append(integral)
    return [ufl.Form(group) for group in groups.values()]
