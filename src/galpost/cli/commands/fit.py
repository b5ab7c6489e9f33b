from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

import galpost

from ...core.errors import RequestError
from ..groups import with_options
from ..input_options import Input, input_options
from ..run_options import Output, Samples, Seed, report, run_options

app = Typer()

_PRESET_HELP = "paper-low, paper-mid or paper-high: the pipeline of Ghosh et al. 2023."
Fixed = Annotated[
    list[str] | None,
    Option("--fix", metavar="NAME=VALUE", help="Hold a parameter, as in disk_n=1. Repeatable."),
]
Bounded = Annotated[
    list[str] | None,
    Option("--bound", metavar="NAME=LOW:HIGH", help="Bound a parameter, as in bulge_n=2:6. Repeatable."),
]


@app.command()
@with_options(input_options, run_options)
def fit(
    source: Input,
    output: Output,
    profile: Annotated[str, Option(help="bulge-disk, or sersic for a single profile.")] = "bulge-disk",
    preset: Annotated[str | None, Option(help=_PRESET_HELP)] = None,
    fixed: Fixed = None,
    bounded: Bounded = None,
    mcmc: Annotated[bool, Option("--mcmc", help="Sample the full posterior.")] = False,
    images: Annotated[Path | None, Option(metavar="DIR", help="Write data, model and residual here.")] = None,
    samples: Samples = 0,
    seed: Seed = 0,
    **options: Any,
) -> None:
    """Measure galaxies by fitting their light profiles."""
    catalog = galpost.fit(
        source,
        output,
        profile=profile,
        preset=preset,
        fix={name: value for name, (value,) in _numbers(fixed, "--fix", "disk_n=1").items()},
        bounds={
            name: (low, high) for name, (low, high) in _numbers(bounded, "--bound", "bulge_n=2:6").items()
        },
        mcmc=mcmc,
        images=images,
        samples=samples,
        seed=seed,
        **options,
    )
    report(catalog, output)


def _numbers(settings: list[str] | None, option: str, example: str) -> dict[str, list[float]]:
    """Parse settings that have the form of `example`."""
    parsed: dict[str, list[float]] = {}
    for setting in settings or ():
        name, _, text = (part.strip() for part in setting.partition("="))
        try:
            numbers = [float(number) for number in text.split(":")]
        except ValueError:
            numbers = []
        if len(numbers) != example.count(":") + 1:
            raise RequestError(f"Cannot read {option} {setting!r}. Write it as in {option} {example}.")
        if name in parsed:
            raise RequestError(f"{option} names {name} twice. Keep one.")
        parsed[name] = numbers
    return parsed
