"""The checks together, as JSON and as one self-contained page."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hmx_material.extras import explaining_missing_packages
from hmx_material.files import PathLike, replacing
from hmx_material.plots import draw
from hmx_material.validate.check import Check


def _plain(value: Any) -> Any:
    """Python's own types, with null for what JSON cannot hold."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not np.isfinite(value) else value


@dataclass(frozen=True)
class Report:
    """The checks of one model. `report["growth"]` gives one by its name."""

    model: str
    range: str
    checks: list[Check]

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]

    @property
    def failed(self) -> list[str]:
        """The necessary conditions that do not hold."""
        return [check.name for check in self.checks if check.verdict == "fail"]

    @property
    def passed(self) -> bool:
        """Whether every necessary condition holds."""
        return not self.failed

    def to_json(self) -> str:
        """Every verdict and figure."""
        checks = [
            {"name": c.name, "verdict": c.verdict, "necessary": c.necessary, "summary": c.summary, "figures": c.figures}
            for c in self.checks
        ]
        content = {"model": self.model, "range": self.range, "passed": self.passed, "checks": checks}
        return json.dumps(_plain(content), indent=1)

    def to_html(self) -> str:
        """One page, with its plots inside it."""
        with explaining_missing_packages():
            import jinja2

        template = jinja2.Template(Path(__file__).with_name("report.html").read_text("utf-8"), autoescape=True)
        images = {check.name: base64.b64encode(draw(check.panels)).decode() for check in self.checks if check.panels}
        numbers = {check.name: json.dumps(_plain(check.figures), indent=1, ensure_ascii=False) for check in self.checks}
        return template.render(report=self, images=images, numbers=numbers)

    def write(self, page: PathLike) -> None:
        """Write the page, and the JSON beside it."""
        for path, text in ((Path(page), self.to_html()), (Path(page).with_suffix(".json"), self.to_json())):
            with replacing(path) as scratch:
                scratch.write_text(text, "utf-8")
