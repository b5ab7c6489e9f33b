from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

import galpost

from ..groups import with_options
from ..input_options import Input, input_options
from ..model_options import Device, ModelFile
from ..run_options import report, run_options

app = Typer()


@app.command()
@with_options(input_options, run_options)
def crop(
    source: Input,
    output: Annotated[Path, Option("--output", "-o", help="Folder to write.")],
    model: ModelFile = None,
    galleries: Annotated[bool, Option(help="Draw examples.png and extremes.png too.")] = True,
    device: Device = "auto",
    **options: Any,
) -> None:
    """Cut each image down to its galaxy with the network's spatial transformer."""
    crops = galpost.crop(source, output, model=model, device=device, **options)
    report(crops, output / "catalog.csv")
    if galleries:
        images = None if crops.provenance["input"]["source"] else source
        galpost.crop_galleries(crops, output, images=images, overwrite=options["overwrite"])
