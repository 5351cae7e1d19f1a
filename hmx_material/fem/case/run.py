"""Running a case from start or checkpoint to its results."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from mpi4py import MPI

from hmx_material.console import Progress
from hmx_material.errors import InputError, SolveError
from hmx_material.fem.case.build import Body
from hmx_material.fem.case.drivers import DynamicDriver, StaticDriver
from hmx_material.fem.case.output.folder import Folder, fingerprint
from hmx_material.fem.case.output.frames import Frames
from hmx_material.fem.case.output.gather import Gatherer
from hmx_material.fem.case.output.pictures import plot_histories, render
from hmx_material.fem.case.output.probes import Probes
from hmx_material.fem.case.schema import Case, Static
from hmx_material.fem.parallel import largest, on_root, together
from hmx_material.files import PathLike

_EARLIER_DEFAULT = "beta-hmx-0.1"
_CHECKPOINT_SECONDS = 60  # at most between two checkpoints, beside the one at each frame


def _body(case: Case, folder: Folder, comm: MPI.Comm, note: Callable[[str], None]) -> Body:
    """A run that began with an earlier release's default model goes on with it."""
    body = Body(case, comm)
    if (saved := on_root(folder.saved_identity, comm)) not in (None, fingerprint(body)):
        earlier = Body(case, comm, _EARLIER_DEFAULT)
        if saved == fingerprint(earlier):
            note(f"resuming with {_EARLIER_DEFAULT}, the model that this run began with")
            return earlier
    return body


class _Run:
    def __init__(self, case: Case, folder: Folder, comm: MPI.Comm, note: Callable[[str], None]) -> None:
        self.case, self.folder, self.comm = case, folder, comm
        self.body = body = _body(case, folder, comm, note)
        self.probes, self.gatherer = Probes(body), Gatherer(body.space)
        self.driver: StaticDriver | DynamicDriver = (
            DynamicDriver(body, case.dynamic) if case.dynamic else StaticDriver(body, case.static or Static(), note)
        )
        self.frames = Frames(body, self.gatherer, folder.path)
        self.identity = fingerprint(body)
        self.record: dict[str, Any] = {"energy": [], "probes": [], "frames": [], "peaks": {}}

    def resume(self) -> None:
        if saved := on_root(lambda: self.folder.load(self.identity), self.comm):
            arrays, content = saved
            cell_nodes, self.record = arrays.pop("cell_nodes"), content["record"]
            self.driver.restore({n: self.gatherer.own_part(x, cell_nodes) for n, x in arrays.items()}, content["state"])

    def _checkpoint(self) -> None:
        arrays, numbers = self.driver.state()
        gathered: dict[str, Any] = {name: self.gatherer.per_node(values) for name, values in arrays.items()}
        gathered["cell_nodes"] = self.gatherer.cell_nodes
        on_root(lambda: self.folder.save(self.identity, gathered, {"state": numbers, "record": self.record}), self.comm)

    def write_histories(self) -> None:
        for name in ("energy", "probes") if self.case.probe else ("energy",):
            self.folder.write_table(f"{name}.csv", self.record[name])

    def march(self, progress: Progress) -> None:
        driver, record, saved_at = self.driver, self.record, time.monotonic()
        last = len(driver.times) - 1
        frames = min(self.case.output.frames, last)
        for sample in range(len(record["energy"]), last + 1):
            now = driver.times[sample]
            energy = driver.advance_to(now)
            record["energy"].append({driver.clock: now} | energy)
            record["probes"].append({driver.clock: now} | self.probes.read(driver.velocity))
            if is_frame := sample * frames // last == len(record["frames"]):
                record["frames"].append(now)
                for name, value in self.frames.write(record["frames"], driver.velocity).items():
                    record["peaks"][name] = max(value, record["peaks"].get(name, value))
            if largest(self.comm, is_frame or time.monotonic() > saved_at + _CHECKPOINT_SECONDS):
                self._checkpoint()
                on_root(self.write_histories, self.comm)
                saved_at = time.monotonic()
            progress(sample, last, driver.label(now))

    def summary(self, status: str, seconds: float) -> dict[str, Any]:
        body, record = self.body, self.record
        return {
            "status": status,
            "cells": body.mesh.topology.index_map(body.dimension).size_global,
            "unknowns": body.space.dofmap.index_map.size_global * body.dimension,
            "ranks": self.comm.size,
            "steps": self.driver.steps,
            "seconds": round(seconds, 2),
            **{f"peak {name} in the frames [GPa]": value for name, value in record["peaks"].items()},
            "last": record["energy"][-1] | record["probes"][-1] if record["probes"] else {},
        }

    def draw(self) -> None:
        plot_histories(self.folder.path)
        render(self.folder.path, [self.driver.label(time) for time in self.record["frames"]], self.case.output)


def run_case(
    case: Case | PathLike,
    out: PathLike | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    comm: MPI.Comm = MPI.COMM_WORLD,
    progress: Progress = lambda done, total, status: None,
    note: Callable[[str], None] = lambda message: None,
) -> dict[str, Any]:
    """Run a case, write its results to `out`, and return its summary.

    By default `out` is the case's output folder, or NAME-results beside its file.
    """
    start, beside = time.monotonic(), None
    if not isinstance(case, Case):
        file = Path(case)
        case, beside = on_root(lambda: Case.read(file), comm), file.with_name(f"{file.stem}-results")
    if (path := out or case.output.folder or beside) is None:
        raise InputError("name a folder for the results")
    run = _Run(case, on_root(lambda: Folder(Path(path), resume=resume, overwrite=overwrite), comm), comm, note)
    with ExitStack() as stack:
        with together(comm):
            if comm.rank == 0:
                stack.callback(run.folder.open().release)
        if resume:
            run.resume()
        try:
            run.march(progress)
        except SolveError as error:
            if comm.rank == 0 and run.record["energy"]:
                with suppress(OSError):
                    run.write_histories()
                    run.folder.write_summary(run.summary(f"failed: {error}", time.monotonic() - start))
            raise
        shares = [material.out_of_range_share() for material in run.body.materials]
        summary = comm.bcast(run.summary("finished", time.monotonic() - start) | {"out_of_range_share": shares})
        summary["folder"] = str(path)
        on_root(run.write_histories, comm)
        on_root(lambda: run.folder.write_summary(summary), comm)
        if case.output.pictures:
            note("drawing")
            on_root(run.draw, comm)
    return summary
