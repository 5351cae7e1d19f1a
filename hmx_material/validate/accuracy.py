"""Stress against MD, path by path and component by component (Figures 8 to 13)."""

import numpy as np

from hmx_material.md.path import LoadPath, predicted_cauchy, stress_error
from hmx_material.mechanics.tensors import ORDERS, to_voigt
from hmx_material.model import Model
from hmx_material.plots import Curves, Panel
from hmx_material.validate.check import Check

TOLERANCE = 0.1  # of the data's own root mean square
_MOST_PANELS = 40


def stress_curves(path: LoadPath, cauchy: np.ndarray) -> Curves:
    """Each component of a stress against the path's strain, at no more than 400 rows."""
    every = slice(None, None, len(path) // 400 + 1)
    components = to_voigt(cauchy[every], "voigt").T
    return {f"σ{ij}": (path.strain[every], values) for ij, values in zip(ORDERS["voigt"], components, strict=True)}


def check_accuracy(name: str, model: Model, paths: list[LoadPath], *, necessary: bool) -> Check:
    """The rms error on the `paths` must be under `TOLERANCE`. With no paths it is skipped."""
    if not paths:
        return Check(name, None, "No such paths were given.", necessary=necessary)
    by_path = {}
    panels = []
    for path in paths:
        predicted = predicted_cauchy(model, path.F)
        squares = np.mean(to_voigt(predicted - path.cauchy, "voigt") ** 2, axis=0)
        error = float(np.sqrt(squares.mean()))
        by_path[path.name] = {"all": error} | dict(zip(ORDERS["voigt"], np.sqrt(squares), strict=True))
        curves = stress_curves(path, predicted), stress_curves(path, path.cauchy)
        panels.append((error, Panel(f"{path.name}: {error:.2g}", "|F − I|", "GPa", *curves)))
    error = stress_error(model, paths)
    relative = error / np.sqrt(np.mean(np.concatenate([to_voigt(path.cauchy, "voigt") for path in paths]) ** 2))
    shown = [panel for _, panel in sorted(panels, key=lambda item: -item[0])[:_MOST_PANELS]]
    return Check(
        name,
        bool(relative < TOLERANCE),
        f"The rms error on {len(paths)} paths is {error:.3g} GPa, {relative:.1%} of their stress (the limit is "
        f"{TOLERANCE:.0%}). The plots show the worst {len(shown)}, with the data as dots and the model as lines.",
        {"error": error, "relative_error": relative, "error_by_path": by_path},
        shown,
        necessary,
    )
