from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

import galpost

from ..model_options import Device, ModelOutput, TrainingWorkers
from ..run_options import Overwrite

app = Typer()

RecipeArgument = Annotated[
    Path, Argument(help="A TOML file, or a shipped recipe such as default or paper-low.")
]


@app.command()
def train(
    recipe: RecipeArgument,
    output: ModelOutput,
    start: Annotated[Path | None, Option(help="A model to go on from, in place of random weights.")] = None,
    device: Device = "auto",
    workers: TrainingWorkers = None,
    minutes: Annotated[
        float | None, Option(min=0, help="Save a checkpoint and stop after this long.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on simulated galaxies. The same command resumes an unfinished run."""
    if galpost.train(**locals()):
        echo(f"Wrote {output}", err=True)
    else:
        echo("Stopped at the time limit. Run the same command to go on.", err=True)


@app.command()
def tune(
    recipe: RecipeArgument,
    output: Annotated[Path, Option("--output", "-o", help="Recipe to write, with the best settings.")],
    trials: Annotated[int, Option(min=1, help="How many short runs to make.")] = 12,
    steps: Annotated[
        int | None, Option(min=1, help="Steps in each. Default: a tenth of the recipe's.")
    ] = None,
    device: Device = "auto",
    workers: TrainingWorkers = None,
    overwrite: Overwrite = False,
) -> None:
    """Search for the training settings with the lowest validation loss."""
    best = galpost.tune(**locals())
    echo(f"Wrote {output}: " + ", ".join(f"{name} {value:.4g}" for name, value in best.items()), err=True)
