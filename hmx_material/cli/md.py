"""`hmx md`: make, fetch and inspect MD data."""

from pathlib import Path
from typing import Annotated

import typer

from hmx_material.console import say
from hmx_material.kernel.threads import core_count

app = typer.Typer(help="Make, fetch and inspect MD data.", no_args_is_help=True)


@app.command()
def run(
    campaign: Annotated[Path | None, typer.Argument(help="A TOML campaign. By default the paper's 15 paths.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the tables and logs.")] = Path("results/md"),
    jobs: Annotated[int | None, typer.Option(min=1, help="Runs at a time. By default one for each core.")] = None,
    lammps: Annotated[str | None, typer.Option(help="The command, such as 'mpiexec -n 8 lmp'.")] = None,
) -> None:
    """Run a campaign in LAMMPS. The same command resumes an interrupted one."""
    from hmx_material.md.campaign import Campaign
    from hmx_material.md.lammps import run_campaign

    settings = Campaign.read(campaign) if campaign else Campaign(paper_paths=True)
    tables = run_campaign(settings, out, lammps=lammps, jobs=jobs or core_count(), report=say)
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
) -> None:
    """Show how a file is understood: its rows, its last state, and where it yields."""
    from hmx_material.md import find_yield, read_path

    path = read_path(file, units=units)
    row = find_yield(path)
    say(f"{len(path)} rows, with an initial stiffness of {path.initial_stiffness():.5g} GPa")
    say("no yield was found" if row is None else f"it yields at row {row + 1}")
    say(f"the last F:\n{path.F[-1].round(6) + 0}\nits Cauchy stress, GPa:\n{path.cauchy[-1] + 0}")
