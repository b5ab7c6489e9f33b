from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

import galpost

from ..model_options import Device, ModelOutput, TrainingWorkers
from ..run_options import Overwrite

app = Typer()


@app.command()
def train(
    recipe: Annotated[Path, Argument(help="A TOML file, or a shipped recipe such as default or paper-low.")],
    output: ModelOutput,
    device: Device = "auto",
    workers: TrainingWorkers = None,
    minutes: Annotated[
        float | None, Option(min=0, help="Save a checkpoint and stop after this long.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on simulated galaxies. The same command resumes an unfinished run."""
    if galpost.train(recipe, output, device=device, workers=workers, minutes=minutes, overwrite=overwrite):
        echo(f"Wrote {output}", err=True)
    else:
        echo("Stopped at the time limit. Run the same command to go on.", err=True)
