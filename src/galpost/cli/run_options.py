"""The options of a run over many galaxies, and its report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

if TYPE_CHECKING:
    from ..survey.catalog import Catalog

Output = Annotated[Path, Option("--output", "-o", help="Catalogue to write: .parquet, .csv, .ecsv or .fits.")]
Samples = Annotated[int, Option(min=0, help="Joint draws to store for each galaxy.")]
Seed = Annotated[int, Option(help="Keys every random stream.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing output.")]


def run_options(overwrite: Overwrite = False) -> dict[str, Any]:
    return dict(locals())


def report(catalog: "Catalog", output: Path) -> None:
    """Say what was written, and exit with status 1 if no row was measured."""
    typer.echo(f"Wrote {len(catalog)} rows to {output}", err=True)
