from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

import galpost

from ..input_options import Columns, column_names
from ..model_options import ModelOutput
from ..run_options import Overwrite

app = Typer()


@app.command()
def import_gampen(
    checkpoint: Annotated[Path, Argument(help="GaMPEN's .pt file. Only its weights are loaded.")],
    output: ModelOutput,
    scaling: Annotated[Path, Option(help="The train split, whose labels give the scaling.")],
    dropout_rate: Annotated[float, Option(help="The rate that the model was tuned for.")],
    cutout_size: Annotated[
        int | None, Option(help="Side of its input. Default: 239, 143 or 96, whichever fits.")
    ] = None,
    pixel_scale: Annotated[float, Option(help="Arcseconds a pixel of its training images.")] = 0.168,
    zeropoint: Annotated[float, Option(help="Zero point of its training images.")] = 27.0,
    columns: Columns = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn a GaMPEN checkpoint into a galpost model."""
    galpost.import_gampen(**{**locals(), "columns": column_names(columns)})
    echo(f"Wrote {output}", err=True)
