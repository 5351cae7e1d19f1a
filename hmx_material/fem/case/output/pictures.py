"""A picture of the body, an animation, and plots of the histories. Rank 0 draws them from what the run wrote."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hmx_material.fem.case.output.frames import frame_path
from hmx_material.fem.case.schema import Output
from hmx_material.plots import Panel, draw

_UNITS = {"velocity": "km/s", "displacement": "mm"}
_MOST_FRAMES = 60  # in the animation


def _panels(table: pd.DataFrame, groups: dict[str, str]) -> list[Panel]:
    """One panel for the columns that match each pattern."""
    x = table.columns[0]
    selections = {title: table.iloc[:, 1:].filter(regex=pattern) for title, pattern in groups.items()}
    return [
        Panel(title, x, part.columns[0].split("[")[-1][:-1], {n.split(" [")[0]: (table[x], part[n]) for n in part})
        for title, part in selections.items()
        if len(part.columns)
    ]


def plot_histories(folder: Path) -> None:
    energy = {"energy": r"\[J", "momentum": "^momentum", "reactions": "^reaction"}
    probes = {"displacement": r" u[xyz] \[", "velocity": r" v[xyz] \[", "stress": r" (pressure|von_mises) \["}
    for name, groups in (("energy", energy), ("probes", probes)):
        if (table := folder / f"{name}.csv").exists():
            table.with_suffix(".png").write_bytes(draw(_panels(pd.read_csv(table), groups)))


def render(folder: Path, labels: list[str], options: Output) -> None:
    """The frame in which the coloured field is strongest as body.png, and all as animation.gif."""
    import pyvista
    from PIL import Image

    chosen = np.unique(np.linspace(0, len(labels) - 1, _MOST_FRAMES).round().astype(int))
    name = options.colour

    def surface(number: int) -> Any:
        grid = pyvista.read(frame_path(folder, number))
        grid.points = grid.points + options.magnify * grid["displacement"]
        if options.cut:
            grid = grid.linear_copy().clip("-y")
        if grid[name].ndim > 1:
            grid[name] = np.linalg.norm(grid[name], axis=1)
        return grid.extract_surface(algorithm="dataset_surface", nonlinear_subdivision=1)

    surfaces = [surface(number) for number in chosen]
    limits = np.quantile(np.concatenate([shape[name] for shape in surfaces]), [0.001, 0.999])
    limits[np.abs(limits) < 1e-6 * np.abs(limits).max()] = 0
    with pyvista.vtk_verbosity("error"):  # VTK warns of a missing screen before it draws without one
        plotter = pyvista.Plotter(off_screen=True, window_size=[800, 600])
    title = f"{name.replace('_', ' ').replace('mises', 'Mises')}\n({_UNITS.get(name, 'GPa')})\n"
    bar = {"title": title, "fmt": "%.2g", "vertical": True, "position_x": 0.86, "position_y": 0.25, "width": 0.07}
    shown = surfaces[0].copy()
    plotter.add_mesh(shown, scalars=name, clim=limits, cmap="viridis", ambient=0.35, diffuse=0.7, scalar_bar_args=bar)
    plotter.view_xy() if np.ptp(shown.points[:, 2]) == 0 else plotter.view_vector((-1.0, -1.4, 0.9), (0, 0, 1))
    corners = np.array([shape.bounds for shape in surfaces]).reshape(-1, 3, 2)
    plotter.reset_camera(bounds=np.column_stack([corners[..., 0].min(axis=0), corners[..., 1].max(axis=0)]).ravel())
    plotter.add_axes()
    images = []
    for number, shape in zip(chosen, surfaces, strict=True):
        shown.copy_from(shape)
        plotter.add_text(labels[number], name="label", font_size=11)
        plotter.render()
        images.append(Image.fromarray(plotter.screenshot()))
    plotter.close()
    images[int(np.argmax([np.abs(shape[name]).mean() for shape in surfaces]))].save(folder / "body.png")
    images[0].save(folder / "animation.gif", save_all=True, append_images=images[1:], duration=120, loop=0)
