"""The ``galpost`` command. It parses arguments and calls the public API.

Each module in `commands` has a Typer ``app``. They import nothing heavy until run, so that help is quick.
"""

import gc
import importlib
import pkgutil
import sys

import typer

from ..core.errors import RequestError
from . import commands
from .wording import for_command, option_names

app = typer.Typer(
    help="Measure galaxies' bulge-to-total ratio, radius and flux, each with a Bayesian posterior.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{_module.name}").app)


def main() -> None:
    # Sweeping the libraries' objects for garbage, as they load and again at exit, is a fifth of a short run.
    gc.set_threshold(100_000)
    try:
        app(prog_name="galpost")
    except RequestError as error:
        typer.echo(for_command(f"Error: {error}", dict(option_names(typer.main.get_command(app)))), err=True)
        sys.exit(2)
    finally:
        gc.freeze()
