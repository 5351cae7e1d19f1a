"""A check's result, as plain data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmx_material.plots import Panel


@dataclass(frozen=True)
class Check:
    """A condition on a model. A report fails only if a `necessary` one does."""

    name: str
    passed: bool | None  # None if there was nothing to check against
    summary: str
    figures: dict[str, Any] = field(default_factory=dict)
    panels: list[Panel] = field(default_factory=list)
    necessary: bool = True

    @property
    def verdict(self) -> str:
        """One of "pass", "skipped", "fail" or, for one that is not necessary, "not met"."""
        return "skipped" if self.passed is None else "pass" if self.passed else "fail" if self.necessary else "not met"


def max_norm(values: ArrayLike) -> float:
    """The largest size among the values."""
    return float(np.abs(values).max())
