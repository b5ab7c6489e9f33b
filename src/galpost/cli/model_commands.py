"""The commands that simulate galaxies, and make or adapt models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer, echo

import galpost

from .groups import forwarded, with_options
from .input_options import Columns, Input, column_names, input_options
from .model_options import Device, ModelFile, ModelOutput, TrainingWorkers
from .report_options import column_option
from .run_options import Folder, Overwrite, Progress, Seed, Workers, report, run_options

app = Typer()

RecipeName = Annotated[Path, Argument(help="A TOML file, or a shipped recipe such as default or paper-low.")]
RecipeOption = Annotated[
    Path | None, Option("--recipe", help="A recipe that sets the population or the targets.")
]


def label_options(
    labels: Annotated[
        Path | None, Option(help="A table, or a folder of GALFIT output. Default: the input's own columns.")
    ] = None,
    label_columns: Annotated[list[str] | None, column_option("--label-column", "the table of labels")] = None,
) -> dict[str, Any]:
    return {"labels": labels, "label_columns": column_names(label_columns)}


@app.command()
def simulate(
    recipe: RecipeName,
    output: Folder,
    count: Annotated[int, Option(min=1, help="How many galaxies.")] = 1000,
    seed: Annotated[int, Option(min=0, help="Chooses the galaxies.")] = 0,
    psf_files: Annotated[
        Path | None, Option(help="Your own PSFs: a file, a folder, or a quoted pattern with *.")
    ] = None,
    sky_files: Annotated[Path | None, Option(help="Your own cutouts of blank sky, given likewise.")] = None,
    renderer: Annotated[str, Option(help="galpost, or galsim, which is far slower.")] = "galpost",
    workers: Workers = None,
    overwrite: Overwrite = False,
    progress: Progress = True,
) -> None:
    """Write simulated galaxies: FITS cutouts, an input table and a truth table."""
    table = galpost.simulate(**locals())
    echo(f"Wrote {count:,} galaxies. The input table is {table}, and truth.csv is beside it.", err=True)


@app.command()
def train(
    recipe: RecipeName,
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
    recipe: RecipeName,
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


@app.command()
@with_options(input_options)
def sample(
    source: Input,
    output: Annotated[Path, Option("--output", "-o", help="Table to write.")],
    count: Annotated[int, Option(help="How many galaxies to pick.")],
    magnitude_column: Annotated[str | None, Option(help="Default: mag, or else measured by predict.")] = None,
    bins: Annotated[
        list[float] | None, Option("--bin-edge", help="A magnitude between two bins. Repeatable.")
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Pick the galaxies that are worth labelling, evenly over magnitude bins."""
    chosen = galpost.sample(**forwarded(locals()))
    echo(f"Wrote {len(chosen):,} rows to {output}", err=True)


@app.command()
@with_options(input_options, run_options)
def inject(
    source: Input,
    output: Folder,
    recipe: RecipeOption = None,
    per_image: Annotated[int, Option(min=1, help="Cutouts to make from each input row.")] = 1,
    seed: Seed = 0,
    **options: Any,
) -> None:
    """Add simulated galaxies to your own images, and write cutouts with a truth table."""
    report(galpost.inject(**forwarded(locals())), output)


@app.command()
@with_options(label_options, input_options)
def finetune(
    source: Input,
    output: ModelOutput,
    inject: Annotated[
        bool, Option("--inject", help="Learn from simulated galaxies added to the images.")
    ] = False,
    recipe: RecipeOption = None,
    model: ModelFile = None,
    steps: Annotated[int | None, Option(min=1, help="The most steps. Default: up to 700.")] = None,
    learning_rate: Annotated[
        float | None, Option(help="Default: 6e-5, or a tenth of an SGD model's own.")
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
    workers: TrainingWorkers = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Adapt a model to your survey, from labels or from injected galaxies."""
    echo(galpost.finetune(**forwarded(locals())))
    echo(f"Wrote {output}", err=True)


@app.command()
@with_options(label_options, input_options)
def calibrate(
    source: Input,
    output: ModelOutput,
    model: ModelFile = None,
    dropout: Annotated[float | None, Option(help="A new dropout rate to store.")] = None,
    figure: Annotated[Path | None, Option(help="Coverage against dropout rate. Default: OUTPUT.png.")] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Scan dropout rates against coverage, and recalibrate a model on held-out labels."""
    echo(galpost.calibrate(**forwarded(locals())))
    echo(f"Wrote {output}", err=True)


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
