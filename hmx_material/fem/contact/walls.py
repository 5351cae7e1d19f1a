"""Frictionless rigid walls, which act on the nodes of the body's boundary and let them go again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hmx_material.arrays import Array, Indices
from hmx_material.errors import InputError
from hmx_material.fem.material.displacement import Displacement
from hmx_material.fem.parallel import largest

Vector: TypeAlias = Sequence[float] | Array


@dataclass(frozen=True)
class PlaneWall:
    """A plane through `point`, whose `normal` points towards the body."""

    point: Vector
    normal: Vector
    velocity: Vector | None = None

    def gap(self, x: Array) -> Array:
        return (x - self.point) @ self.normal / np.linalg.norm(self.normal)

    def normals(self, x: Array) -> Array:
        return np.broadcast_to(np.asarray(self.normal) / np.linalg.norm(self.normal), x.shape)


@dataclass(frozen=True)
class SphereWall:
    """A ball that the body stays out of; in a plane, a disc. It should span several cells."""

    centre: Vector
    radius: float
    velocity: Vector | None = None

    def gap(self, x: Array) -> Array:
        return np.linalg.norm(x - self.centre, axis=1) - self.radius

    def normals(self, x: Array) -> Array:
        return (x - self.centre) / np.linalg.norm(x - self.centre, axis=1, keepdims=True)


Wall: TypeAlias = PlaneWall | SphereWall


def check_wall(wall: Wall, u: Displacement) -> None:
    vectors = [value for name, value in vars(wall).items() if name != "radius" and value is not None]
    if not all(np.shape(vector) == (u.dimension,) and np.isfinite(vector).all() for vector in vectors):
        raise InputError(f"each vector of a wall needs {u.dimension} finite components: {wall}")
    if not (np.any(wall.normal) if isinstance(wall, PlaneWall) else 0 < wall.radius < np.inf):
        raise InputError(f"a wall needs a normal that is not zero, or a positive radius: {wall}")
    depth = largest(u.comm, -wall.gap(u.coordinates + u.values[u.node_dofs[: u.owned_nodes]]).min(initial=0))
    if depth > 1e-9 * u.size:
        raise InputError(f"the body starts {depth:.3g} inside {wall}. A plane's normal points towards the body")


class Contact:
    """A wall gives each node that would pass it the impulse that just stops it there, so none ever does.

    Both halves of a step return the work that the wall did by moving, and the energy lost against it.
    """

    def __init__(self, wall: Wall, u: Displacement, mass: Array, prescribed: Indices) -> None:
        check_wall(wall, u)
        self.wall, nodes = wall, u.boundary_nodes()
        self.velocity = np.zeros(u.dimension) if wall.velocity is None else np.asarray(wall.velocity, dtype=float)
        self.dofs, self.positions = u.node_dofs[nodes], u.coordinates[nodes]
        self.mass, self.free = mass[self.dofs[:, 0]], ~np.isin(self.dofs, prescribed)
        self._touching, self._normals, self._directions = np.empty(0, dtype=int), self.positions[:0], self.positions[:0]

    def _account(self, change: Array, kick: Array, midway: Array, sign: int) -> tuple[float, float]:
        impulse = self.mass[self._touching, None] * change
        work = (impulse * self.velocity).sum()
        return work, work - (impulse * (midway - sign * (kick + change / 2))).sum()

    def stop(self, time: float, dt: float, u: Array, v: Array, midway: Array) -> tuple[float, float]:
        """After the drift to `time`, move the nodes that passed the wall back onto it."""
        x = self.positions + u[self.dofs] - time * self.velocity
        gap = self.wall.gap(x)
        self._touching = touching = np.flatnonzero(gap < 0)
        if not len(touching):
            return 0.0, 0.0
        self._normals, dofs = self.wall.normals(x[touching]), self.dofs[touching]
        along = self._normals * self.free[touching]  # prescribed motion outranks a wall
        share = (along * along).sum(axis=1, keepdims=True)
        self._directions = np.divide(along, share, out=np.zeros_like(along), where=share > 1e-2)
        change, kick = -gap[touching, None] * self._directions / dt, midway[dofs] - v[dofs]
        u[dofs] += dt * change
        midway[dofs] += change
        return self._account(change, kick, midway[dofs], 1)

    def hold(self, v: Array, midway: Array) -> tuple[float, float]:
        """After the last kick, take from those nodes any velocity into the wall."""
        if not len(self._touching):
            return 0.0, 0.0
        dofs = self.dofs[self._touching]
        approach = np.minimum(((v[dofs] - self.velocity) * self._normals).sum(axis=1, keepdims=True), 0)
        change, kick = -approach * self._directions, v[dofs] - midway[dofs]
        v[dofs] += change
        return self._account(change, kick, midway[dofs], -1)
