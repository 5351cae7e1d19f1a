"""Slender plane structures with known critical loads. Their solid has E = 4 and no Poisson effect."""

import basix.ufl
import numpy as np
import ufl
from bodies import block, displacement, facets, fix, integral, internal, side
from dolfinx import fem

import hmx_material as hmx
from hmx_material.fem import Material, NewtonProblem

SOLID = hmx.NeoHookean(shear_modulus=2, bulk_modulus=4 / 3, density=1)
LENGTH, BENDING = 60.0, 4 / 12  # on a thickness of 1
EULER = np.pi**2 * BENDING / (2 * LENGTH) ** 2


class Column:
    """Clamped at y = 0, under a dead load at its tip that leans towards +x; or under a pressure that follows it."""

    def __init__(self, load, lean=0.0, follower=False, mixed=False, **options):
        body = block("quadrilateral", (1, 30), (1, LENGTH))
        self.load, self.end = fem.Constant(body, load), side(body, 1, LENGTH)
        if mixed:  # a second field that only follows the dilatation, with the sign of a multiplier
            parts = [basix.ufl.element("P", "quadrilateral", 2, shape=(2,)), basix.ufl.element("P", "quadrilateral", 1)]
            W = fem.functionspace(body, basix.ufl.mixed_element(parts))
            unknown = fem.Function(W)
            (self.u, p), (v, q) = ufl.split(unknown), ufl.TestFunctions(W)
            solid, F = Material(self.u, SOLID), ufl.Identity(2) + ufl.grad(self.u)
            coupling = -p * ufl.inner(ufl.cofac(F), ufl.grad(v)) + q * (ufl.det(F) - 1 + 1e4 * p)
            residual = (ufl.inner(solid.P, ufl.grad(v)) + coupling) * solid.dx
            dofs = [fem.locate_dofs_topological(W.sub(0).sub(i), 1, facets(body, 1, 0)) for i in range(2)]
            bcs = [fem.dirichletbc(0.0, dofs[i], W.sub(0).sub(i)) for i in range(2)]
        else:
            unknown = self.u = displacement(body, 2)
            solid, v = Material(self.u, SOLID), ufl.TestFunction(self.u.function_space)
            residual, bcs = internal(self.u, solid), [fix(self.u.function_space, 1, 0)]
        normal = ufl.cofac(ufl.Identity(2) + ufl.grad(self.u)) * ufl.FacetNormal(body)
        residual += self.load * (ufl.dot(normal, v) if follower else v[1] - lean * v[0]) * self.end
        self.problem = NewtonProblem(residual, unknown, [solid], bcs=bcs, load=self.load, **options)

    def tip(self):
        return np.array([integral(self.u[i] * self.end) for i in range(2)])


class Arch:
    """Half of a shallow sinusoidal arch, pinned at x = 0 and under a sinusoidal load. It snaps at a `load` of 1."""

    SPAN, RISE = 600.0, 2.0  # so long that the give of the pin, at one node, hardly counts

    def __init__(self, load, **options):
        body = block("quadrilateral", (100, 1), (self.SPAN / 2, 1))
        x, wave = body.geometry.x, np.pi / self.SPAN
        x[:, 1] += self.RISE * np.sin(wave * x[:, 0]) - 0.5
        self.u = displacement(body, 2)
        V, self.load = self.u.function_space, fem.Constant(body, float(load))
        pin = fem.dirichletbc(np.zeros(2), fem.locate_dofs_geometrical(V, lambda x: np.hypot(x[0], x[1]) < 1e-9), V)
        # With the crown at the height b, shallow-arch theory gives the load (π/L)⁴ (EI (H − b) + EA b (H² − b²) / 4).
        b = np.linspace(0, self.RISE, 10_000)
        limit = wave**4 * np.max(BENDING * (self.RISE - b) + b * (self.RISE**2 - b**2))
        weight = self.load * limit * ufl.sin(wave * ufl.SpatialCoordinate(body)[0]) * ufl.TestFunction(V)[1]
        solid, bcs = Material(self.u, SOLID), [pin, fix(V, 0, self.SPAN / 2, component=0)]
        residual = internal(self.u, solid) + weight * ufl.dx(degree=4)
        self.problem = NewtonProblem(residual, self.u, [solid], bcs=bcs, load=self.load, **options)


def critical_load(structure, steps=1):
    """That at which the solve stops, for loss of stability."""
    full = float(structure.load.value)
    try:
        structure.problem.solve(steps)
    except hmx.InstabilityError as error:
        assert f"stability is lost at {error.fraction:.2%} of the load" in str(error)
        assert np.isclose(structure.load.value, error.fraction * full)
        return error.fraction * full
    raise AssertionError("the solve finished")
