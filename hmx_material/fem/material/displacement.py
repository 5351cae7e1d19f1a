"""Where the displacement's values live, whether it is a function of its own or part of a mixed one."""

from functools import cached_property
from typing import Any

import basix
import numpy as np
import ufl
from dolfinx import fem, mesh

from hmx_material.arrays import Array, Indices
from hmx_material.errors import InputError
from hmx_material.fem.parallel import largest

_CELLS = ("triangle", "quadrilateral", "tetrahedron", "hexahedron")


def _parent(u: Any) -> tuple[fem.Function, int | None]:
    """The function that holds u, and which of its parts u is."""
    if isinstance(u, fem.Function):
        if len(u.function_space.component()):
            raise InputError("for a mixed function w, pass ufl.split(w)[i] and not w.sub(i), which UFL cannot vary")
        return u, None
    if isinstance(u, ufl.core.expr.Expr):
        for function in ufl.algorithms.extract_coefficients(u):
            for index, part in enumerate(ufl.split(function)):
                if part == u:
                    return function, index
    raise InputError("the displacement must be a fem.Function, or one part of ufl.split(w)")


class Displacement:
    def __init__(self, u: Any) -> None:
        self.expression = u
        self.function, self.part = _parent(u)
        whole = self.function.function_space
        self.mesh, self.comm, self.dimension = whole.mesh, whole.mesh.comm, whole.mesh.geometry.dim
        if self.mesh.topology.cell_name() not in _CELLS or self.mesh.topology.dim != self.dimension:
            raise InputError(f"the mesh must be of one of {', '.join(_CELLS)}, with as many coordinates as dimensions")
        if u.ufl_shape != (self.dimension,):
            raise InputError(f"the displacement must have shape ({self.dimension},) on this mesh, not {u.ufl_shape}")
        if self.function.dtype != np.float64 or self.mesh.geometry.x.dtype != np.float64:
            raise InputError("the mesh and the displacement must be float64")
        if self.part is None:
            self.space, dofs = whole, np.arange(len(self.values), dtype=np.int32)
        else:
            self.space, dofs = whole.sub(self.part).collapse()
        element = self.space.ufl_element()
        if (
            self.space.dofmap.bs != self.dimension
            or element.element_family != basix.ElementFamily.P
            or not element.degree
        ):
            raise InputError('the displacement must be in a vector Lagrange space, such as ("Lagrange", 1, (3,))')
        self.node_dofs: Indices = np.reshape(dofs, (-1, self.dimension)).astype(np.int32)
        self.owned_nodes: int = self.space.dofmap.index_map.size_local

    @property
    def values(self) -> Array:
        return self.function.x.array

    @cached_property
    def coordinates(self) -> Array:
        """Of the nodes that this rank owns, (nodes, dimension)."""
        return self.space.tabulate_dof_coordinates()[: self.owned_nodes, : self.dimension]

    @cached_property
    def extent(self) -> tuple[Array, Array]:
        """The corners of the box around the whole mesh."""
        x = self.mesh.geometry.x[:, : self.dimension]
        low, high = largest(self.comm, [(-x).max(axis=0, initial=-np.inf), x.max(axis=0, initial=-np.inf)])
        return -low, high

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.extent[1] - self.extent[0]))

    def boundary_nodes(self) -> Indices:
        """Those that this rank owns."""
        topology = self.mesh.topology
        topology.create_connectivity(topology.dim - 1, topology.dim)
        nodes = fem.locate_dofs_topological(self.space, topology.dim - 1, mesh.exterior_facet_indices(topology))
        return nodes[nodes < self.owned_nodes]

    def describe_cell(self, cell: int) -> str:
        centre = self.mesh.geometry.x[self.mesh.geometry.dofmaps[0][cell], : self.dimension].mean(axis=0)
        return f"cell {self.mesh.topology.original_cell_index[cell]} at ({', '.join(f'{x:.4g}' for x in centre)})"
