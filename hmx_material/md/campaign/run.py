"""Run a campaign in LAMMPS, several paths at once, skipping what is already done."""

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock, Timeout

from hmx_material.errors import InputError, SolveError
from hmx_material.files import PathLike, bundled, replacing
from hmx_material.md.campaign.schema import Campaign, Variables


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


def _is_done(output: Path, script: str, variables: Variables) -> bool:
    if not output.exists():
        return False
    record = output.with_suffix(".json")
    if not record.exists() or json.loads(record.read_text()) != {"input": script, **variables}:
        raise InputError(f"{output} exists, but these settings did not make it. Remove it or choose another folder")
    return True


def _run(lammps: list[str], output: Path, script: str, variables: Variables) -> None:
    log = output.with_suffix(".log")
    with replacing(output) as scratch:
        options = [w for name, value in {**variables, "output": scratch.name}.items() for w in ("-var", name, value)]
        result = subprocess.run(
            [*lammps, "-in", script, "-log", log.name, "-nocite", *map(str, options)],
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
        output.with_suffix(".json").write_text(json.dumps({"input": script, **variables}))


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
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another campaign is running in {folder}") from None
    with lock:
        tables = {folder / f"{run.name}.txt": campaign.job(run) for run in campaign.runs}
        relaxed = folder / "relaxed.data", *campaign.relaxation_job()
        is_relaxed = _is_done(*relaxed)
        pending = [(table, *job) for table, job in tables.items() if not _is_done(table, *job)]
        _copy_inputs(folder, [*tables, relaxed[0]])
        if not is_relaxed:
            report("relaxing the cell")
            _run(command, *relaxed)
        report(f"{len(pending)} of {len(tables)} runs to do")

        def attempt(job: tuple[Path, str, Variables]) -> str | None:
            try:
                _run(command, *job)
            except SolveError as error:
                report(str(error))
                return str(error)
            report(f"finished {job[0].stem}")
            return None

        with ThreadPoolExecutor(jobs) as pool:
            failures = [failure for failure in pool.map(attempt, pending) if failure]
    if failures:
        raise SolveError("\n".join(failures))
    return list(tables)
