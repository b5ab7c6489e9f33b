from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer, echo

import galpost

from ..groups import with_options
from ..report_options import match_options, pair_options, report_options

app = Typer()


@app.command()
@with_options(report_options, match_options, pair_options)
def compare(
    first: Annotated[Path, Argument(help="A catalogue, of galpost or another program.")],
    second: Annotated[Path, Argument(help="Another. Offsets are first minus second.")],
    matches: Annotated[Path | None, Option(help="Table of the matched pairs to write.")] = None,
    **options: Any,
) -> None:
    """Match two catalogues and report how well they agree."""
    echo(galpost.compare(first, second, matches=matches, **options))
