from typing import Any

from typer import Typer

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
    **options: Any,
) -> None:
    """Measure galaxies with the neural network."""
    report(galpost.predict(source, output, samples=samples, seed=seed, device=device, **options), output)
