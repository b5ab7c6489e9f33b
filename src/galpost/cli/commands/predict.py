from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

import galpost

from ..groups import with_options
from ..input_options import Input, input_options
from ..run_options import Output, Samples, Seed, report, run_options

app = Typer()


@app.command()
@with_options(input_options, run_options)
def predict(
    source: Input,
    output: Output,
    model: Annotated[Path | None, Option(help="Model file. Default: the bundled model.")] = None,
    samples: Samples = 0,
    seed: Seed = 0,
    device: Annotated[str, Option(help="cpu, cuda, or auto for CUDA where there is one.")] = "auto",
    **options: Any,
) -> None:
    """Measure galaxies with the neural network."""
    catalog = galpost.predict(
        source, output, model=model, samples=samples, seed=seed, device=device, **options
    )
    report(catalog, output)
