"""`hmx md`: make, fetch and inspect MD data."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hmx_material.console import say
from hmx_material.kernel.threads import core_count

app = typer.Typer(help="Make, fetch and inspect MD data.", no_args_is_help=True)


@app.command()
def run(
    campaign: Annotated[Path | None, typer.Argument(help="A TOML campaign. By default the paper's 15 paths.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the tables and logs.")] = Path("results/md"),
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Runs at a time. By default one a core, or one under a launcher.")
    ] = None,
    lammps: Annotated[str | None, typer.Option(help="The command, such as 'mpiexec -n 8 lmp'.")] = None,
) -> None:
    """Run a campaign in LAMMPS. The same command resumes an interrupted one."""
    from hmx_material.md.campaign.run import find_lammps, run_campaign
    from hmx_material.md.campaign.schema import Campaign

    settings = Campaign.read(campaign) if campaign else Campaign(paper_paths=True)
    launches = len(find_lammps(lammps)) > 1  # a launcher spreads one run over the cores itself
    tables = run_campaign(settings, out, lammps=lammps, jobs=jobs or (1 if launches else core_count()), report=say)
    say(f"{len(tables)} tables are in {out}")


@app.command()
def fetch() -> None:
    """Download the paper's MD data, 38 MB, into the cache."""
    from hmx_material.md import authors

    files = [authors.fetch(name) for name in authors.CHECKSUMS]
    say(f"{len(files)} paths are in {files[0].parent}")


@app.command()
def read(
    file: Annotated[Path, typer.Argument(help="A LAMMPS log or table, or a CSV file.")],
    units: Annotated[str | None, typer.Option(help="Of the stress, if the file does not say.")] = None,
    runs: Annotated[list[int] | None, typer.Option(help="A run of a log, from 1. Repeat it to join several.")] = None,
    stress: Annotated[str | None, typer.Option(help="cauchy, pressure, first-piola or second-piola.")] = None,
    columns: Annotated[str | None, typer.Option(help="The names of all columns, with commas between.")] = None,
    zero: Annotated[str | None, typer.Option(help="Absent columns that are zero, with commas between.")] = None,
) -> None:
    """Show how a file is understood: its rows, its first and last states, and where it yields."""
    from hmx_material.md import find_yield, read_path

    names: dict[str, Any] = {key: text.split(",") for key, text in {"columns": columns, "zero": zero}.items() if text}
    names["stress"] = stress
    path = read_path(file, units=units, runs=runs, relaxed_only=True, **names)
    row = find_yield(path)
    say(f"{len(path)} rows, with an initial stiffness of {path.initial_stiffness():.5g} GPa")
    say("no yield was found" if row is None else f"it yields at row {row + 1}")
    for label, index in (("first", 0), ("last", -1)):
        say(f"the {label} F:\n{path.F[index].round(6) + 0}\nits Cauchy stress, GPa:\n{path.cauchy[index] + 0}")
