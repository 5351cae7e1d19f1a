"""Contact with a wall in an explicit step: each node that would pass it gets the impulse that just stops it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hmx_material.arrays import Array, Indices
from hmx_material.errors import SolveError
from hmx_material.fem.contact.surface import CoarseFacets, Surface
from hmx_material.fem.contact.walls import SphereWall, Wall, check_wall
from hmx_material.fem.material.displacement import Displacement

_LEAST_FREEDOM = 1e-2  # the squared length of the normal's part along a node's free dofs, for a wall to move it
_TOLERATED_DEPTH = 1e-3  # of the node spacing, for a node that it cannot move
_SWEEPS = 200  # at most, over walls that meet at a sharp angle


class Exchange(NamedTuple):
    """Of energy, in half a step."""

    work: float = 0.0  # done by the wall's motion
    loss: float = 0.0  # of that work and the nodes' kinetic energy


class _Touch(NamedTuple):
    """The nodes that are at the wall, a row each."""

    nodes: Indices  # among the surface's
    dofs: Indices
    mass: Array
    normals: Array
    directions: Array  # of a motion of the free dofs that opens the gap by one; zero if there is none
    speed: Array  # at which the wall closes the gap, less that at which prescribed motion opens it


class _Contact:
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
        return _Touch(nodes, dofs, self._mass[nodes], normals, directions, speed)

    def _push(self, touch: _Touch, opening: Array, v: Array) -> Exchange:
        """Give the impulse that makes each gap open faster by `opening`."""
        change = opening[:, None] * touch.directions
        impulse = touch.mass[:, None] * change
        work = (impulse * touch.directions).sum(axis=1) @ touch.speed
        gained = (impulse * (v[touch.dofs] + change / 2)).sum()
        v[touch.dofs] += change
        return Exchange(float(work), float(work - gained))

    def _relative_positions(self, time: float, u: Array) -> Array:
        return self._at_rest + u[self._dofs] - time * self.velocity

    @property
    def touched_dofs(self) -> Indices:
        """Of the nodes that the wall has stopped in this step."""
        return np.empty(0, int) if self._touch is None else self._touch.dofs.ravel()

    def release(self) -> None:
        """Begin a step."""
        self._touch = self._overrun = None

    def stop(self, time: float, dt: float, u: Array, v: Array, midway: Array) -> Exchange:
        """Move the nodes that have passed the wall back onto it, and add that change of `midway` to v too."""
        x = self._relative_positions(time, u)
        gap = self.wall.gap(x)
        nodes = (
            np.flatnonzero(gap < 0) if self._touch is None else np.union1d(np.flatnonzero(gap < 0), self._touch.nodes)
        )
        if not len(nodes):
            return Exchange()
        self._touch = touch = self._touching(nodes, x, midway)
        depth = np.maximum(-gap[nodes], 0)
        for node in nodes[~touch.directions.any(axis=1) & (depth > _TOLERATED_DEPTH * self._spacing)][:1]:
            self._overrun = self._at_rest[node]
        u[touch.dofs] += depth[:, None] * touch.directions
        midway[touch.dofs] += depth[:, None] * touch.directions / dt
        return self._push(touch, depth / dt, v)

    def hold(self, v: Array) -> Exchange:
        """Take from those nodes any velocity into the wall."""
        if self._touch is None:
            return Exchange()
        return self._push(self._touch, np.maximum(-self._opening(self._touch, v), 0), v)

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


def _sum(exchanges: list[Exchange]) -> Exchange:
    return Exchange(sum(part.work for part in exchanges), sum(part.loss for part in exchanges))


class Walls:
    """All the walls of a run. Only making it is collective.

    In a groove, one wall pushes a node into the other. So they take turns until its velocity has settled.

    Args:
        mass: of each dof that this rank owns.
        prescribed: the dofs that no wall can move.
    """

    def __init__(self, walls: Sequence[Wall], u: Displacement, mass: Array, prescribed: Indices) -> None:
        surface = Surface(u) if walls else None
        self._contacts = [_Contact(wall, u, surface, mass, prescribed) for wall in walls if surface]
        self.velocities = [contact.velocity for contact in self._contacts]

    def _in_turns(self, act: Callable[[_Contact], Exchange], v: Array) -> Exchange:
        exchanges = [act(contact) for contact in self._contacts]
        for _ in range(_SWEEPS if len(self._contacts) > 1 else 0):
            dofs = np.concatenate([contact.touched_dofs for contact in self._contacts])
            if not len(dofs):
                break
            before = v[dofs]
            exchanges += [act(contact) for contact in self._contacts]
            if np.abs(v[dofs] - before).max() <= 1e-9 * np.abs(v).max():
                break
        return _sum(exchanges)

    def stop(self, time: float, dt: float, u: Array, v: Array, midway: Array) -> Exchange:
        """After the drift from the velocity v to `time`, at the velocity `midway`: put nodes back onto the walls."""
        if not self._contacts:
            return Exchange()
        for contact in self._contacts:
            contact.release()
        pushed = v.copy()
        return self._in_turns(lambda contact: contact.stop(time, dt, u, pushed, midway), pushed)

    def hold(self, v: Array) -> Exchange:
        """After the last kick, take from those nodes any velocity into their walls."""
        return self._in_turns(lambda contact: contact.hold(v), v)

    def find_touching(self, time: float, u: Array, v: Array) -> None:
        """Start from a state that `stop` has not seen."""
        for contact in self._contacts:
            contact.find_touching(time, u, v)

    def pressing(self, dt: float, v: Array, a: Array) -> float:
        """Σ m a² over the accelerations that the walls cancel, at the nodes which rest on them."""
        return sum(contact.pressing(dt, v, a) for contact in self._contacts)

    def check(self, time: float) -> None:
        """Raise, on this rank alone, if a wall is passing through the body."""
        for contact in self._contacts:
            contact.check(time)
