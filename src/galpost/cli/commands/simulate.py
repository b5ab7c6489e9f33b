from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

import galpost

from ..run_options import Overwrite, Progress

app = Typer()


@app.command()
def simulate(
    recipe: Annotated[Path, Argument(help="A TOML file, or a shipped recipe such as default or paper-low.")],
    output: Annotated[Path, Option("--output", "-o", help="Folder to write.")],
    count: Annotated[int, Option(min=1, help="How many galaxies.")] = 1000,
    seed: Annotated[int, Option(min=0, help="Chooses the galaxies.")] = 0,
    psf_files: Annotated[
        Path | None, Option(help="Your own PSFs: a file, a folder, or a quoted pattern with *.")
    ] = None,
    sky_files: Annotated[Path | None, Option(help="Your own cutouts of blank sky, given likewise.")] = None,
    renderer: Annotated[str, Option(help="galpost, or galsim, which is far slower.")] = "galpost",
    workers: Annotated[
        int | None, Option(min=1, help="Processes to use. Default: one for a short run, else every core.")
    ] = None,
    overwrite: Overwrite = False,
    progress: Progress = True,
) -> None:
    """Write simulated galaxies: FITS cutouts, an input table and a truth table."""
    table = galpost.simulate(**locals())
    echo(f"Wrote {count:,} galaxies. The input table is {table}, and truth.csv is beside it.", err=True)
