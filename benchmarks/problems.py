"""The bodies that the solvers are timed on. Every mesh is warped, so that no hexahedron is affine."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import ufl
from dolfinx import fem
from scipy.spatial.transform import Rotation

from hmx_material.arrays import Array
from hmx_material.fem.meshes import box_domain

JIT = {"cffi_extra_compile_args": ["-O3", "-march=native"]}


@dataclass(frozen=True)
class Body:
    name: str
    degree: int = 1
    simplices: bool = False
    slenderness: int = 1
    grains: int = 0


BODIES = {
    body.name: body
    for body in (
        Body("Q1 cube"),
        Body("Q2 cube", degree=2),
        Body("P1 cube", simplices=True),
        Body("P2 cube", degree=2, simplices=True),
        Body("Q2 beam", degree=2, slenderness=20),
        Body("Q1 grains", grains=200),
    )
}


class Problem:
    """Clamped at x = 0. At the other end a cube is squeezed and sheared, and a beam is bent."""

    def __init__(self, body: Body, unknowns: float) -> None:
        across = max(1, round(((unknowns / 3 / body.slenderness) ** (1 / 3) - 1) / body.degree))
        size, cells = [body.slenderness, 1, 1], [across * body.slenderness, across, across]
        domain = box_domain(size, cells, simplices=body.simplices, grains=body.grains)
        self.mesh, x = domain.mesh, domain.mesh.geometry.x
        x[:, 1:] += 0.04 * np.sin(3 * x[:, [2, 1]] + 2 * x[:, [0, 0]]) * np.cos(2 * x[:, [1, 2]])
        self.V = fem.functionspace(self.mesh, ("Lagrange", body.degree, (3,)))
        self.unknowns = 3 * self.V.dofmap.index_map.size_global
        self.degree = max(2 * body.degree - 2, 1) if body.simplices else 2 * body.degree
        self.dx = ufl.dx(self.mesh, degree=self.degree)
        self.orientation: Array = Rotation.random(rng=0).as_matrix()
        if body.grains:
            self.orientation = np.empty((len(self.mesh.geometry.dofmaps[0]), 3, 3))
            for number, cells_of_grain in enumerate(domain.cell_sets.values()):
                self.orientation[cells_of_grain] = Rotation.random(rng=number).as_matrix()
        self.motion = np.array([-0.03, 0.02, 0.0] if body.slenderness == 1 else [-0.02, 1.0, 0.0])
        self.end = fem.Constant(self.mesh, np.zeros(3))
        ends = [fem.locate_dofs_geometrical(self.V, lambda x, at=at: np.isclose(x[0], at)) for at in (0, size[0])]
        self.bcs = [
            fem.dirichletbc(value, dofs, self.V) for value, dofs in zip((np.zeros(3), self.end), ends, strict=True)
        ]

    def neo_hookean(self, u: fem.Function) -> Any:
        """The residual of dolfinx's own hyperelasticity demo, with moduli like the crystal's."""
        F = ufl.variable(ufl.Identity(3) + ufl.grad(u))
        log_J = ufl.ln(ufl.det(F))
        P = ufl.diff(7.5 / 2 * (ufl.inner(F, F) - 3) - 7.5 * log_J + 10.0 / 2 * log_J**2, F)
        return ufl.inner(P, ufl.grad(ufl.TestFunction(self.V))) * self.dx
