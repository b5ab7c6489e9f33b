from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, Typer

import galpost

from ..run_options import Overwrite

app = Typer()


@app.command()
def export(
    catalog: Annotated[Path, Argument(help="A catalogue from predict or fit.")],
    output: Annotated[
        Path, Option("--output", "-o", help="A .parquet, .fits, .ecsv or .csv file, or a folder for --hats.")
    ],
    hats: Annotated[bool, Option("--hats", help="Write a HATS catalogue, which LSDB opens.")] = False,
    columns: Annotated[str | None, Option(metavar="A,B,...", help="Keep only these columns.")] = None,
    skip_unplaced: Annotated[
        bool, Option("--skip-unplaced", help="Leave rows without a position out of HATS.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a catalogue in another format."""
    names = [name.strip() for name in columns.split(",")] if columns else None
    count = galpost.export(
        catalog, output, hats=hats, columns=names, skip_unplaced=skip_unplaced, overwrite=overwrite
    )
    typer.echo(f"Wrote {count:,} rows to {output}", err=True)
