"""Plates cut on (010), (110) and (011) strike a rigid wall, and their waves are compared with theory.

A wide plate deforms alike across its face, so each is a long strip in which only the middle is read.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from dolfinx import fem, mesh
from matplotlib.figure import Figure
from mpi4py import MPI
from scipy.optimize import fsolve

import hmx_material as hmx
from hmx_material.arrays import Array
from hmx_material.fem import ExplicitDynamics, Material, PlaneWall, on_root
from hmx_material.mechanics.acoustics import acoustic_tensor, wave_speeds
from hmx_material.mechanics.orientation import from_miller

THICKNESS, SPEED, DURATION, GAUGE = 1.0, 0.1, 0.22, 0.4  # mm, km/s, µs, mm
FACES = {"010": (0, 1, 0), "110": (1, 1, 0), "011": (0, 1, 1)}
X = np.array([1.0, 0.0, 0.0])


def simulate(model: hmx.Model, R: Array, cells: int) -> tuple[Array, Array, Array]:
    """Times, positions, and the velocity on the plate's axis, (times, positions, 3)."""
    # Far wider than any wave travels, so the cells' edges leave the axis in plane-wave motion.
    corners = [[0, -200, -200], [THICKNESS, 200, 200]]
    plate = mesh.create_box(MPI.COMM_WORLD, corners, [cells, 2, 2], mesh.CellType.hexahedron)
    u = fem.Function(fem.functionspace(plate, ("Lagrange", 1, (3,))))
    run = ExplicitDynamics(u, [Material(u, model, orientation=R)], velocity=-SPEED * X, walls=[PlaneWall(0 * X, X)])
    points = u.function_space.tabulate_dof_coordinates()[: u.function_space.dofmap.index_map.size_local]
    on_axis = np.flatnonzero(np.abs(points[:, 1:]).max(axis=1, initial=0) < 1e-6)
    times, history = np.linspace(0, DURATION, 221), []
    for time in times:
        run.advance_to(time)
        history.append(run.velocity.x.array.reshape(-1, 3)[on_axis])
    x = np.concatenate(plate.comm.allgather(points[on_axis, 0]))
    return times, np.sort(x), np.concatenate(plate.comm.allgather(np.array(history)), axis=1)[:, x.argsort()]


def shock_speed(model: hmx.Model, R: Array, jump: float) -> float:
    """Of the leading front, from the jump conditions: P · X = ρ U² a for F = I + a ⊗ X, and [v] = −U a."""
    moduli, polarisations = np.linalg.eigh(acoustic_tensor(model.stress_and_tangent(np.eye(3))[1], R.T @ X))
    speed, along = np.sqrt(moduli[-1] / model.density), R @ polarisations[:, -1]

    def conditions(unknowns: Array) -> list[float]:
        a, U = unknowns[:3], unknowns[3]
        traction = model.stress((np.eye(3) + np.outer(a, X)) @ R) @ R.T @ X
        return [*(traction - model.density * U**2 * a), jump + U * a[0]]

    return fsolve(conditions, [*(-jump / speed * along / along[0]), speed])[3]


def report(out: Path, model: hmx.NetworkModel, runs: dict[str, tuple[Array, Array, Array, Array]]) -> dict[str, float]:
    figure, figures = Figure(figsize=(12, 6.6), layout="constrained"), {}
    for (face, (R, times, x, velocity)), (top, bottom) in zip(runs.items(), figure.subplots(2, 3).T, strict=True):
        gauge = np.abs(x - GAUGE).argmin()
        history = pd.DataFrame(1e3 * velocity[:, gauge], pd.Index(times, name="time [us]"), ["vx", "vy", "vz"])
        history.add_suffix(" [m/s]").to_csv(out / f"velocity_{face}.csv")
        history.plot(ax=top, title=f"({face}): gauge at {x[gauge]:.2f} mm", xlabel="time, µs", ylabel="velocity, m/s")

        change = velocity[:, :, 0] + SPEED
        rough = np.argmax(change[-1, ::-1] > SPEED / 3)  # cells ahead of the front
        jump = np.median(change[-1, -rough - len(x) // 6 : -rough - len(x) // 12])
        fronts = [np.interp(jump / 2, np.maximum.accumulate(row[::-1]), x[::-1]) for row in change[len(times) // 3 :]]
        theory = shock_speed(model, R, jump)
        figures[f"({face}) front, km/s"] = np.polyfit(times[len(times) // 3 :], fronts, 1)[0]
        figures[f"({face}) jump conditions, km/s"] = theory
        top.axvline(x[gauge] / theory, color="black", ls="--", lw=1)

        image = bottom.pcolormesh(x, times, 1e3 * np.linalg.norm(velocity + SPEED * X, axis=-1), vmin=60, vmax=110)
        bottom.plot(theory * times, times, "--", color="red", label="shock, by the jump conditions")
        shear = wave_speeds(model.stress_and_tangent(np.eye(3))[1], R.T @ X, model.density)[:2]
        bottom.plot(np.outer(times, shear), times, ":", color="white", label=["shear waves at rest", "_"])
        bottom.set(xlim=(0, THICKNESS), xlabel="distance from the wall, mm", ylabel="time, µs")
    bottom.legend(loc="lower right", facecolor="lightgrey")
    figure.colorbar(image, ax=figure.axes[3:], label="change of velocity, m/s")
    figure.savefig(out / "plate_impact.png", dpi=100)
    return figures


def main(out: Path, size: float = 1.0) -> dict[str, float]:
    model = hmx.load()
    rotations = {face: from_miller(indices, model.description.cell or (), X) for face, indices in FACES.items()}
    runs = {face: (R, *simulate(model, R, round(500 * size))) for face, R in rotations.items()}
    return on_root(lambda: report(out, model, runs))
