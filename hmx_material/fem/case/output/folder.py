"""A run's results folder, which only rank 0 touches: what may be replaced in it, and its checkpoint."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from hmx_material.errors import InputError
from hmx_material.fem.case.build import Body
from hmx_material.files import replacing
from hmx_material.model import NetworkModel
from hmx_material.model.file import read_arrays, write_arrays

FORMAT, VERSION = "hmx-material run checkpoint", 1
_RESULTS = ["checkpoint.safetensors", "summary.json", "fields.pvd", "frames", "energy.csv", "probes.csv"]
_RESULTS += ["energy.png", "probes.png", "body.png", "animation.gif"]


def fingerprint(body: Body) -> str:
    """Of all that decides a run's numbers: its settings, its mesh and its models, but not where their files lie."""
    settings = body.case.model_dump(exclude_defaults=True, exclude={"output", "allow_out_of_range"})
    settings |= {"output": body.case.output.model_dump(include={"frames", "samples"}), "digest": body.domain.digest}
    networks = [material.model.network for material in body.materials if isinstance(material.model, NetworkModel)]
    weights = b"".join(array.tobytes() for network in networks for array in network.arrays().values())
    return hashlib.sha256(json.dumps(settings, sort_keys=True, default=lambda path: "").encode() + weights).hexdigest()


class Folder:
    def __init__(self, path: Path, *, resume: bool, overwrite: bool) -> None:
        self.path, self.checkpoint = path, path / _RESULTS[0]
        if resume and overwrite:
            raise InputError("choose between resuming and overwriting")
        if not overwrite and not (resume and self.checkpoint.exists()) and any((path / n).exists() for n in _RESULTS):
            advice = "but no checkpoint. Start again" if resume else "already. Go on with --resume, or start again"
            raise InputError(f"{path} holds results {advice} in another folder (--out) or in this one (--overwrite)")
        self._clear = overwrite

    def open(self) -> FileLock:
        """Claim the folder. Old results go only now, once the case is known to be sound."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"another run is writing to {self.path}") from None
        for name in _RESULTS if self._clear else ():
            for file in (self.path / name).glob("[0-9]*.vtu") if name == "frames" else [self.path / name]:
                file.unlink(missing_ok=True)
        return lock

    def write_table(self, name: str, rows: list[dict[str, float]]) -> None:
        with replacing(self.path / name) as scratch:
            pd.DataFrame(rows).to_csv(scratch, index=False)

    def write_summary(self, summary: dict[str, Any]) -> None:
        with replacing(self.path / "summary.json") as scratch:
            scratch.write_text(json.dumps(summary, indent=1) + "\n")

    def save(self, identity: str, arrays: dict[str, np.ndarray], content: dict[str, Any]) -> None:
        write_arrays(self.checkpoint, FORMAT, VERSION, arrays, content | {"case": identity})

    def saved_identity(self) -> str | None:
        """Of the run that is to be resumed, if any."""
        is_resumed = self.checkpoint.exists() and not self._clear
        return read_arrays(self.checkpoint, FORMAT, VERSION)[1]["case"] if is_resumed else None

    def load(self, identity: str) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
        if not self.checkpoint.exists():
            return None
        arrays, content = read_arrays(self.checkpoint, FORMAT, VERSION)
        if content["case"] != identity:
            raise InputError(f"{self.checkpoint} is from another case, mesh or model, so this run cannot resume it")
        return arrays, content
