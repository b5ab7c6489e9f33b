from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

import galpost

from ..groups import with_options
from ..input_options import Input, input_options
from ..model_options import Device
from ..run_options import Output, Samples, Seed, model_options, report, run_options

app = Typer()


@app.command()
@with_options(model_options, input_options, run_options)
def predict(
    source: Input,
    output: Output,
    samples: Samples = 0,
    seed: Seed = 0,
    device: Device = "auto",
    format: Annotated[str, Option(help="galpost, or gampen for GaMPEN's summary columns.")] = "galpost",
    pdf_dir: Annotated[Path | None, Option(help="Folder for GaMPEN's .npy densities of each galaxy.")] = None,
    **options: Any,
) -> None:
    """Measure galaxies with the neural network."""
    options |= {"samples": samples, "seed": seed, "device": device, "format": format, "pdf_dir": pdf_dir}
    report(galpost.predict(source, output, **options), output)
