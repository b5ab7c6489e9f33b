from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer, echo

import galpost

from ..groups import with_options
from ..input_options import column_names, input_options
from ..report_options import Images, column_option, match_options, report_options

app = Typer()


@app.command()
@with_options(report_options, match_options, input_options)
def evaluate(
    results: Annotated[list[Path], Argument(metavar="RESULT...", help="Catalogues to set side by side.")],
    truth: Annotated[Path | None, Option(help="Table of true values. Without it, a quality report.")] = None,
    names: Annotated[list[str] | None, Option("--name", help="What to call each result, in order.")] = None,
    truth_columns: Annotated[list[str] | None, column_option("--truth-column", "the truth")] = None,
    result_columns: Annotated[list[str] | None, column_option("--result-column", "a result")] = None,
    measured_only: Annotated[
        bool,
        Option(
            "--measured-only", help="Leave out galaxies with no result, rather than count them as misses."
        ),
    ] = False,
    images: Images = None,
    **options: Any,
) -> None:
    """Test a result's accuracy and uncertainties against true values."""
    report = galpost.evaluate(
        results,
        truth=truth,
        names=names,
        truth_columns=column_names(truth_columns),
        result_columns=column_names(result_columns),
        measured_only=measured_only,
        images=images,
        **options,
    )
    echo(report)
