from typing import Annotated, Any

from typer import Exit, Option, Typer, echo

import galpost

from ..groups import with_options
from ..input_options import Input, input_options

app = Typer()


@app.command()
@with_options(input_options)
def inspect(
    source: Input,
    rows: Annotated[int, Option(min=1, help="How many rows to look at.")] = 3,
    **options: Any,
) -> None:
    """Show how an input is read, and where each value comes from."""
    inspection = galpost.inspect(source, rows=rows, **options)
    echo(str(inspection))
    if all("error" in findings for _, findings in inspection.rows):
        raise Exit(1)
