"""The commands for the HSC archive."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer, echo

import galpost

from ..core.errors import RequestError
from .groups import forwarded, with_options
from .run_options import Overwrite, Progress

app = Typer(name="hsc", no_args_is_help=True, help="Select and download galaxies from the HSC archive.")


def archive_options(
    user: Annotated[str | None, Option(help="Account name. Default: HSC_SSP_CAS_USERNAME, or ask.")] = None,
    server: Annotated[str | None, Option(metavar="URL", help="Default: the public HSC archive.")] = None,
    pause: Annotated[float, Option(min=0, help="Seconds before the first retry. Each next is doubled.")] = 30,
) -> dict[str, Any]:
    address = {} if server is None else {"server": server}
    return {"archive": galpost.hsc.Archive(user=user, pause_seconds=pause, **address)}


@app.command()
@with_options(archive_options)
def select(
    output: Annotated[Path | None, Option("--output", "-o", help="Table to write.")] = None,
    rerun: Annotated[str, Option("--rerun", "--release", help="Release and layer.")] = "pdr2_wide",
    bins: Annotated[
        list[str] | None,
        Option(
            "--bin", metavar="NAME:LOW:HIGH:BAND:SIZE", help="Repeatable. Default: the paper's three bins."
        ),
    ] = None,
    mag_limit: Annotated[float | None, Option(help="In each bin's band. Default: 23.")] = None,
    area: Annotated[
        tuple[float, float, float, float] | None,
        Option(metavar="RA_MIN RA_MAX DEC_MIN DEC_MAX", help="Degrees; RA may wrap. Default: everywhere."),
    ] = None,
    max_risk: Annotated[
        float | None, Option(help="Limit on a photometric redshift's risk. Default: 0.1.")
    ] = None,
    keep_flagged: Annotated[bool, Option("--keep-flagged", help="Keep galaxies with imaging flags.")] = False,
    max_blendedness: Annotated[
        float | None, Option(help="Limit on the neighbours' share of the light.")
    ] = None,
    columns: Annotated[
        str | None, Option(metavar="A,B,...", help="Further columns of smallcat, specz or photoz_mizuki.")
    ] = None,
    sql: Annotated[
        Path | None, Option(metavar="FILE", exists=True, dir_okay=False, help="Run this query instead.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the SQL, and contact nothing.")] = False,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Make a table of galaxies with redshifts. By default it is the sample of Ghosh et al. (2023)."""
    given = {
        "bins": [galpost.hsc.Bin.parse(text) for text in bins] if bins else None,
        "mag_limit": mag_limit,
        "area": area,
        "max_risk": max_risk,
        "clean": False if keep_flagged else None,
        "max_blendedness": max_blendedness,
        "columns": [name.strip() for name in columns.split(",")] if columns else None,
    }
    cuts: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    text = None if sql is None else sql.read_text(encoding="utf-8-sig", errors="replace")
    if dry_run:
        echo("\n\n".join(galpost.hsc.queries(text, rerun=rerun, **cuts)))
    elif output is None:
        raise RequestError("Name the table to write with --output, or pass --dry-run to see the SQL.")
    else:
        table = galpost.hsc.select(output, sql=text, rerun=rerun, overwrite=overwrite, **options, **cuts)
        echo(f"Wrote {len(table):,} rows to {output}", err=True)


@app.command()
@with_options(archive_options)
def download(
    source: Annotated[
        Path, Argument(metavar="TABLE", help="A table with ra and dec, such as select writes.")
    ],
    folder: Annotated[Path, Option("--output", "-o", help="Folder for the images and their table.")],
    band: Annotated[str | None, Option(help="For all rows. Default: that of each redshift bin.")] = None,
    size_arcsec: Annotated[
        float | None, Option("--size", help="A cutout's side in arcseconds. Default: that of each bin.")
    ] = None,
    rerun: Annotated[
        str | None, Option("--rerun", "--release", help="Default: the table's, or pdr2_wide.")
    ] = None,
    image_type: Annotated[str, Option(help="coadd, or coadd/bg to keep faint outskirts.")] = "coadd",
    connections: Annotated[int, Option(help="Requests under way at once, up to 4.")] = 4,
    overwrite: Overwrite = False,
    progress: Progress = True,
    **options: Any,
) -> None:
    """Fetch a cutout and a PSF for each galaxy. The same command again resumes."""
    result = galpost.hsc.download(**forwarded(locals()))
    echo(f"{result.count:,} galaxies are ready in {result.table}", err=True)
    if result.missing:
        echo(f"{result.missing:,} lack a cutout or a PSF: see {result.missing_table}", err=True)
    if not result.count:
        raise Exit(1)
