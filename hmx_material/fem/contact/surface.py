"""The outside of a body, as the nodes of its facets."""

import basix
import numpy as np
from dolfinx import fem, la, mesh

from hmx_material.arrays import Array, Indices
from hmx_material.fem.contact.walls import SphereWall
from hmx_material.fem.material.displacement import Displacement

_FINE = 0.5  # of a sphere's radius: the furthest that a point of a facet that it touches may be from a node


class Surface:
    """Collective.

    Attributes:
        nodes: those on the outside that this rank owns.
        corners: the nodes at the vertices of this rank's outer facets, (facets, vertices).
    """

    def __init__(self, u: Displacement) -> None:
        topology = u.mesh.topology
        facet = u.dimension - 1
        topology.create_connectivity(facet, u.dimension)
        outer = mesh.exterior_facet_indices(topology)
        cells, sides = (
            fem.compute_integration_domains(fem.IntegralType.exterior_facet, topology, outer).reshape(-1, 2).T
        )
        # A discontinuous space has its nodes in the same places, but counts none as a facet's.
        degree = u.space.ufl_element().degree
        element = basix.create_element(
            basix.ElementFamily.P, u.mesh.basix_cell(), degree, basix.LagrangeVariant.equispaced
        )
        places = np.array(element.entity_closure_dofs[facet])
        facet_nodes = u.space.dofmap.list[cells[:, None], places[sides]]
        self.corners: Indices = facet_nodes[:, : len(basix.topology(u.mesh.basix_cell())[facet][0])]
        marks = la.vector(u.space.dofmap.index_map)
        marks.array[facet_nodes] = 1
        marks.scatter_reverse(la.InsertMode.add)
        self.nodes: Indices = np.flatnonzero(marks.array[: u.owned_nodes])


def _radii(corners: Array) -> Array:
    return np.linalg.norm(corners - corners.mean(axis=1, keepdims=True), axis=-1).max(axis=1, initial=0)


def _normals(corners: Array) -> Array:
    edges = corners[:, 1:] - corners[:, :1]
    normals = np.cross(edges[:, 0], edges[:, 1]) if corners.shape[-1] == 3 else edges[:, 0, ::-1] * [1, -1]
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


class CoarseFacets:
    """This rank's outer facets whose nodes are so far apart that a sphere would sink or pass between them."""

    def __init__(self, sphere: SphereWall, u: Displacement, surface: Surface) -> None:
        self._sphere = sphere
        self._u = u
        at_rest = u.space.tabulate_dof_coordinates()[surface.corners, : u.dimension]
        is_coarse = _radii(at_rest) / u.space.ufl_element().degree > _FINE * sphere.radius
        self._at_rest = at_rest[is_coarse]
        self._dofs = u.node_dofs[surface.corners[is_coarse]]
        self._last_heights: Array | None = None

    def forget(self) -> None:
        """Take the next state as the first."""
        self._last_heights = None

    def struck(self, shift: Array) -> Array | None:
        """The centre at rest of one that the sphere, moved by `shift`, touches or has crossed since the last call."""
        if not len(self._dofs):
            return None
        corners = self._at_rest + self._u.values[self._dofs]
        offsets = self._sphere.centre + shift - corners.mean(axis=1)
        heights = (offsets * _normals(corners)).sum(axis=1)
        sideways = np.sqrt(np.maximum((offsets**2).sum(axis=1) - heights**2, 0))
        beyond_the_rim = np.maximum(sideways - _radii(corners), 0)
        stayed = True if self._last_heights is None else heights * self._last_heights > 0
        self._last_heights = heights
        hits = np.flatnonzero(np.hypot(heights * stayed, beyond_the_rim) < (1 - 1e-6) * self._sphere.radius)
        return self._at_rest[hits[0]].mean(axis=0) if len(hits) else None
