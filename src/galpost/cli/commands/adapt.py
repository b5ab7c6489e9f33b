from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer, echo

import galpost

from ..groups import with_options
from ..input_options import Input, column_names, input_options
from ..model_options import Device, ModelFile, ModelOutput, TrainingWorkers
from ..run_options import Overwrite, Seed, report, run_options

app = Typer()

RecipeOption = Annotated[
    Path | None, Option("--recipe", help="A recipe that sets the population or the targets.")
]


def label_options(
    labels: Annotated[
        Path | None, Option(help="A table, or a folder of GALFIT output. Default: the input's own columns.")
    ] = None,
    label_column: Annotated[
        list[str] | None, Option(metavar="NAME=OWN", help="The labels' own name for a target, as in bt=B_T.")
    ] = None,
) -> dict[str, Any]:
    return {"labels": labels, "label_columns": column_names(label_column)}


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
    chosen = galpost.sample(
        source,
        output,
        count=count,
        magnitude_column=magnitude_column,
        bins=bins,
        seed=seed,
        overwrite=overwrite,
        **options,
    )
    echo(f"Wrote {len(chosen):,} rows to {output}", err=True)


@app.command()
@with_options(input_options, run_options)
def inject(
    source: Input,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Folder to write.")],
    recipe: RecipeOption = None,
    per_image: Annotated[int, Option(min=1, help="Cutouts to make from each input row.")] = 1,
    seed: Seed = 0,
    **options: Any,
) -> None:
    """Add simulated galaxies to your own images, and write cutouts with a truth table."""
    report(galpost.inject(source, output, recipe=recipe, per_image=per_image, seed=seed, **options), output)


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
    settings = dict(locals())
    echo(galpost.finetune(**settings.pop("options"), **settings))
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
    settings = dict(locals())
    echo(galpost.calibrate(**settings.pop("options"), **settings))
    echo(f"Wrote {output}", err=True)
