"""Run a campaign in LAMMPS, several paths at once, skipping what is already done."""

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from hmx_material.errors import InputError, SolveError
from hmx_material.files import PathLike, bundled, locked, replacing
from hmx_material.md.campaign.schema import Campaign, Variables


class _Job(NamedTuple):
    output: Path
    script: str
    variables: Variables

    @property
    def record(self) -> dict[str, str | float]:
        """What is kept beside the output, to tell whether these settings made it."""
        return {"input": self.script, **self.variables}


def find_lammps(command: str | None = None) -> list[str]:
    """The words that start LAMMPS: `command`, else $HMX_LAMMPS, else what `make lammps` built, else `lmp`."""
    built = bundled("training").parent / ".conda-lammps/bin/lmp"
    words = shlex.split(command or os.environ.get("HMX_LAMMPS", "")) or [str(built) if built.exists() else "lmp"]
    if shutil.which(words[0]) is None:
        raise InputError(
            f"cannot find the program '{words[0]}'. Run `make lammps` in the repository, "
            "or name your own LAMMPS with --lammps or HMX_LAMMPS"
        )
    # LAMMPS runs in the campaign's folder, so relative paths to programs must not stay relative.
    return [os.path.abspath(word) if os.sep in word and os.path.isfile(word) else word for word in words]


def _is_done(job: _Job) -> bool:
    output = job.output
    if not output.exists():
        return False
    record = output.with_suffix(".json")
    if not record.exists() or json.loads(record.read_text()) != job.record:
        raise InputError(f"{output} exists, but these settings did not make it. Remove it or choose another folder")
    return True


def _run(lammps: list[str], job: _Job) -> None:
    output = job.output
    log = output.with_suffix(".log")
    with replacing(output) as scratch:
        options = [
            w for name, value in {**job.variables, "output": scratch.name}.items() for w in ("-var", name, value)
        ]
        result = subprocess.run(
            [*lammps, "-in", job.script, "-log", log.name, "-nocite", *map(str, options)],
            cwd=output.parent,
            env={"OMP_NUM_THREADS": "1", **os.environ},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if result.returncode or not scratch.exists():
            lines = (result.stdout + result.stderr).strip().splitlines() or ["no output"]
            cause = next((line for line in lines if "ERROR" in line), lines[-1])
            raise SolveError(f"LAMMPS failed on {output.stem}: {cause} (see {log})")
        output.with_suffix(".json").write_text(json.dumps(job.record))


def _copy_inputs(folder: Path, outputs: list[Path]) -> None:
    """Give the folder the LAMMPS inputs that it lacks. A new campaign neither runs nor replaces files that it finds."""
    # in.relax marks a campaign's folder, so it goes last.
    sources = sorted(bundled("training").glob("lammps/*"), key=lambda source: source.name == "in.relax")
    if not (folder / "in.relax").exists():
        inputs = [folder / source.name for source in sources]
        records = [output.with_suffix(ending) for output in outputs for ending in (".log", ".json")]
        for path in filter(Path.exists, inputs + records):
            raise InputError(f"{path} exists, and is not part of a campaign. Choose another folder")
    for source in sources:
        if not (folder / source.name).exists():
            shutil.copyfile(source, folder / source.name)


def run_campaign(
    campaign: Campaign,
    folder: PathLike,
    *,
    lammps: str | None = None,
    jobs: int = 1,
    report: Callable[[str], None] = lambda message: None,
) -> list[Path]:
    """Run what `folder` lacks of `campaign`, `jobs` runs at a time, and return every run's table.

    A table appears only when its run is complete, so calling this again resumes an interrupted campaign.
    One failed run does not stop the others; the failures are raised together at the end.
    """
    folder = Path(folder)
    command = find_lammps(lammps)
    with locked(folder, "campaign"):
        jobs_of_runs = [_Job(folder / f"{run.name}.txt", *campaign.job(run)) for run in campaign.runs]
        tables = [job.output for job in jobs_of_runs]
        relaxation = _Job(folder / "relaxed.data", *campaign.relaxation_job())
        is_relaxed = _is_done(relaxation)
        pending = [job for job in jobs_of_runs if not _is_done(job)]
        _copy_inputs(folder, [*tables, relaxation.output])
        if not is_relaxed:
            report("relaxing the cell")
            _run(command, relaxation)
        report(f"{len(pending)} of {len(tables)} runs to do")

        def attempt(job: _Job) -> str | None:
            try:
                _run(command, job)
            except SolveError as error:
                report(str(error))
                return str(error)
            report(f"finished {job.output.stem}")
            return None

        with ThreadPoolExecutor(jobs) as pool:
            failures = [failure for failure in pool.map(attempt, pending) if failure]
    if failures:
        raise SolveError("\n".join(failures))
    return tables
