"""Contact with a wall in an explicit step: each node that would pass it gets the impulse that just stops it."""

from typing import NamedTuple

import numpy as np

from hmx_material.arrays import Array, Indices
from hmx_material.errors import SolveError
from hmx_material.fem.contact.surface import CoarseFacets, Surface
from hmx_material.fem.contact.walls import SphereWall, Wall, check_wall
from hmx_material.fem.material.displacement import Displacement

_LEAST_FREEDOM = 1e-2  # the squared length of the normal's part along a node's free dofs, for a wall to move it
_TOLERATED_DEPTH = 1e-3  # of the node spacing, for a node that it cannot move


class Exchange(NamedTuple):
    """Of energy, in half a step."""

    work: float = 0.0  # done by the wall's motion
    loss: float = 0.0  # of that work and the nodes' kinetic energy


class _Touch(NamedTuple):
    """The nodes that are at the wall, a row each."""

    dofs: Indices
    mass: Array
    normals: Array
    directions: Array  # of a motion of the free dofs that opens the gap by one; zero if there is none
    speed: Array  # at which the wall closes the gap, less that at which prescribed motion opens it


class Contact:
    """One wall against the nodes that this rank owns. Only making it is collective.

    Args:
        mass: of each dof.
        prescribed: the dofs that the wall cannot move.
    """

    def __init__(self, wall: Wall, u: Displacement, surface: Surface, mass: Array, prescribed: Indices) -> None:
        check_wall(wall, u)
        self.wall = wall
        self.velocity = np.zeros(u.dimension) if wall.velocity is None else np.asarray(wall.velocity, dtype=float)
        self._dofs = u.node_dofs[surface.nodes]
        self._at_rest = u.coordinates[surface.nodes]
        self._mass = mass[self._dofs[:, 0]]
        self._is_free = ~np.isin(self._dofs, prescribed)
        self._u = u
        self._spacing = u.spacing
        self._coarse = CoarseFacets(wall, u, surface) if isinstance(wall, SphereWall) else None
        self._touch: _Touch | None = None
        self._overrun: Array | None = None  # where, at rest, a prescribed node has entered the wall

    def _touching(self, nodes: Indices, x: Array, velocity: Array) -> _Touch:
        dofs = self._dofs[nodes]
        normals = self.wall.normals(x[nodes])
        along = normals * self._is_free[nodes]
        freedom = (along * along).sum(axis=1, keepdims=True)
        directions = np.divide(along, freedom, out=np.zeros_like(along), where=freedom > _LEAST_FREEDOM)
        speed = normals @ self.velocity - ((normals - along) * velocity[dofs]).sum(axis=1)
        return _Touch(dofs, self._mass[nodes], normals, directions, speed)

    def _exchange(self, touch: _Touch, change: Array, v: Array) -> Exchange:
        """Of an impulse that changes the velocity v."""
        impulse = touch.mass[:, None] * change
        work = (impulse * touch.directions).sum(axis=1) @ touch.speed
        gained = (impulse * (v[touch.dofs] + change / 2)).sum()
        return Exchange(float(work), float(work - gained))

    def _relative_positions(self, time: float, u: Array) -> Array:
        return self._at_rest + u[self._dofs] - time * self.velocity

    def stop(self, time: float, dt: float, u: Array, v: Array, midway: Array) -> Exchange:
        """After the drift to `time` at the velocity `midway`, move the nodes that passed the wall back onto it."""
        x = self._relative_positions(time, u)
        gap = self.wall.gap(x)
        nodes = np.flatnonzero(gap < 0)
        self._touch = self._overrun = None
        if not len(nodes):
            return Exchange()
        self._touch = touch = self._touching(nodes, x, midway)
        depth = -gap[nodes]
        for node in nodes[~touch.directions.any(axis=1) & (depth > _TOLERATED_DEPTH * self._spacing)][:1]:
            self._overrun = self._at_rest[node]
        change = depth[:, None] * touch.directions / dt
        u[touch.dofs] += dt * change
        midway[touch.dofs] += change
        return self._exchange(touch, change, v)

    def hold(self, v: Array) -> Exchange:
        """After the last kick, take from those nodes any velocity into the wall."""
        touch = self._touch
        if touch is None:
            return Exchange()
        change = np.maximum(-self._opening(touch, v), 0)[:, None] * touch.directions
        exchange = self._exchange(touch, change, v)
        v[touch.dofs] += change
        return exchange

    def _opening(self, touch: _Touch, v: Array) -> Array:
        return ((v[touch.dofs] - self.velocity) * touch.normals).sum(axis=1)

    def find_touching(self, time: float, u: Array, v: Array) -> None:
        """Start from a state that `stop` has not seen."""
        if self._coarse:
            self._coarse.forget()
        x = self._relative_positions(time, u)
        self._touch = self._touching(np.flatnonzero(self.wall.gap(x) < 1e-9 * self._spacing), x, v)

    def pressing(self, dt: float, v: Array, a: Array) -> float:
        """Σ m a² over the accelerations into the wall that it cancels, at the nodes which rest on it."""
        touch = self._touch
        if touch is None:
            return 0.0
        lengths = np.linalg.norm(touch.directions, axis=1)
        inward = -(a[touch.dofs] * touch.directions).sum(axis=1) / np.where(lengths > 0, lengths, np.inf)
        rests = np.abs(self._opening(touch, v)) < 1e-6 * dt * inward
        return float(touch.mass @ (rests * inward**2))

    def check(self, time: float) -> None:
        """Raise, on this rank alone, if the wall is passing through the body."""
        if self._overrun is not None:
            raise SolveError(
                f"at time {time:.6g}, {self.wall} meets the node at {self._u.describe_point(self._overrun)}, whose "
                "motion is prescribed, and would pass through it. Free the node along the normal, or move the wall"
            )
        place = self._coarse.struck(time * self.velocity) if self._coarse else None
        if place is not None:
            raise SolveError(
                f"at time {time:.6g}, {self.wall} meets the surface around {self._u.describe_point(place)}, where it "
                "would pass between the nodes. Refine the mesh there, until the sphere spans three cells"
            )
