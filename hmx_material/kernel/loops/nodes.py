"""The two halves of a velocity-Verlet step, over a rank's own degrees of freedom."""

from hmx_material.arrays import Array, Indices
from hmx_material.kernel.compiler import kernel


@kernel
def kick_and_drift(dt: float, a: Array, v: Array, midway: Array, u: Array) -> None:
    for i in range(len(a)):
        midway[i] = v[i] + dt / 2 * a[i]
        u[i] += dt * midway[i]


@kernel
def kick(dt: float, force: Array, mass: Array, midway: Array, a: Array, v: Array) -> float:
    """Set a = −force / mass and finish the step. Return Σ m (a_old² − a²) dt² / 8, the energy that the scheme hides."""
    hidden = 0.0
    for i in range(len(a)):
        old, a[i] = a[i], -force[i] / mass[i]
        v[i] = midway[i] + dt / 2 * a[i]
        hidden += mass[i] * (old * old - a[i] * a[i])
    return hidden * dt * dt / 8


@kernel
def drive(
    dt: float, dofs: Indices, target: Array, mass: Array, v: Array, midway: Array, u: Array
) -> tuple[float, float]:
    """After `kick_and_drift`, put prescribed dofs on their target. Return the work done, and the energy hidden."""
    work = hidden = 0.0
    for i in dofs:
        change = (target[i] - u[i]) / dt
        hidden += mass[i] * change * (midway[i] - v[i] + change / 2)
        u[i] = target[i]
        midway[i] += change
        work += mass[i] * change * midway[i]
    return work, hidden


@kernel
def hold(dofs: Indices, mass: Array, midway: Array, v: Array) -> tuple[float, float]:
    """After `kick`, take it back from the prescribed dofs. Return the work done, and the energy hidden."""
    work = hidden = 0.0
    for i in dofs:
        change = midway[i] - v[i]
        work += mass[i] * change * midway[i]
        hidden += mass[i] * change * change / 2
        v[i] = midway[i]
    return work, hidden
