"""The two halves of a velocity-Verlet step, over a rank's own degrees of freedom.

    midway = v + a dt/2;   u += midway dt;   a = −force(u) / m;   v = midway + a dt/2

For a linear body the scheme conserves kinetic + stored − Σ m (a dt/2)² / 2. The last term is its hidden energy.
"""

from hmx_material.arrays import Array, Indices
from hmx_material.kernel.compiler import kernel


@kernel
def kick_and_drift(dt: float, a: Array, v: Array, midway: Array, u: Array) -> None:
    """Set the velocity over the step, and move u by it."""
    for i in range(len(a)):
        midway[i] = v[i] + dt / 2 * a[i]
        u[i] += dt * midway[i]


@kernel
def kick(dt: float, force: Array, mass: Array, midway: Array, a: Array, v: Array) -> float:
    """Set a = −force / mass and finish the step. Return the fall in the hidden energy."""
    fall = 0.0
    for i in range(len(a)):
        old = a[i]
        a[i] = -force[i] / mass[i]
        v[i] = midway[i] + dt / 2 * a[i]
        fall += mass[i] * (old * old - a[i] * a[i])
    return fall * dt * dt / 8


@kernel
def drive(
    dt: float, dofs: Indices, target: Array, mass: Array, v: Array, midway: Array, u: Array
) -> tuple[float, float]:
    """After `kick_and_drift`, put prescribed dofs on their target.

    Returns the work that this does, on their inertia and against the body; and the hidden energy that `kick` is about
    to count for them, though they have none.
    """
    work = hidden = 0.0
    for i in dofs:
        free_kick = midway[i] - v[i]
        midway[i] += (target[i] - u[i]) / dt
        u[i] = target[i]
        work += mass[i] * ((midway[i] * midway[i] - v[i] * v[i]) / 2 - free_kick * midway[i])
        hidden += mass[i] * free_kick * free_kick / 2
    return work, hidden


@kernel
def hold(dofs: Indices, mass: Array, midway: Array, v: Array) -> tuple[float, float]:
    """After `kick`, take it back from the prescribed dofs. Returns the same two energies as `drive`."""
    work = hidden = 0.0
    for i in dofs:
        free_kick = v[i] - midway[i]
        v[i] = midway[i]
        work -= mass[i] * free_kick * midway[i]
        hidden += mass[i] * free_kick * free_kick / 2
    return work, hidden
