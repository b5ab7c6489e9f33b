from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer, echo

import galpost

from ..groups import with_options
from ..input_options import input_options
from ..report_options import Images
from ..run_options import Overwrite

app = Typer()


@app.command()
@with_options(input_options)
def show(
    result: Annotated[Path, Argument(help="A catalogue of predict or fit.")],
    output: Annotated[Path, Option("--output", "-o", help="Picture to write: .png or .pdf.")],
    object_id: Annotated[str | None, Argument(help="The galaxy. Default: the first.")] = None,
    images: Images = None,
    quantities: Annotated[
        list[str] | None, Option("--quantity", help="For the corner plot. Default: bt, re_arcsec and mag.")
    ] = None,
    truth: Annotated[Path | None, Option(help="Table of true values to mark.")] = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Draw one galaxy with its crop or its fitted model, and its posterior."""
    galpost.show(
        result,
        object_id,
        output,
        images=images,
        quantities=quantities,
        truth=truth,
        overwrite=overwrite,
        **options,
    )
    echo(f"Wrote {output}", err=True)
