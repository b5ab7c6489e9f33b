from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer, echo

import galpost

from ...core.errors import RequestError
from ..groups import with_options
from ..input_options import column_names
from ..report_options import Band, column_option, match_options, pair_options
from ..run_options import Output, Overwrite

app = Typer(name="relation", help="Convert between Sérsic index and B/T.", no_args_is_help=True)

Relation = Annotated[Path | None, Option(help="A file from `relation derive`. Default: the bundled one.")]


@app.command()
@with_options(match_options, pair_options)
def derive(
    first: Annotated[Path, Argument(help="A table with bt, or with sersic_n.")],
    second: Annotated[Path, Argument(help="A table with the other.")],
    output: Annotated[Path, Option("--output", "-o", help="JSON file to write.")],
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Derive the relation from the galaxies that two tables share."""
    relation = galpost.SersicRelation.from_tables(first, second, **options)
    relation.save(output, overwrite=overwrite)
    echo(f"Wrote {output}, from {relation.count:,} galaxies.", err=True)


@app.command()
def convert(
    sersic_n: Annotated[float | None, Option(min=0.01, max=100, help="Print the B/T at this index.")] = None,
    bt: Annotated[float | None, Option(min=0, max=1, help="Print the index at this B/T.")] = None,
    relation: Relation = None,
) -> None:
    """Convert one value, with the scatter."""
    if (sersic_n is None) == (bt is None):
        raise RequestError("Give either --sersic-n or --bt.")
    loaded = galpost.SersicRelation.load(relation)
    form = "{} {:.2f} (68%: {:.2f} to {:.2f}; 95%: {:.2f} to {:.2f})"
    if sersic_n is not None:
        echo(form.format("bt", *loaded.bt_from_n(sersic_n)))
    if bt is not None:
        echo(form.format("sersic_n", *loaded.n_from_bt(bt)))
    echo(f"From {loaded.count:,} galaxies: {loaded.origin}", err=True)


@app.command()
def apply(
    table: Annotated[Path, Argument(help="A table with sersic_n or bt.")],
    output: Output,
    relation: Relation = None,
    columns: Annotated[list[str] | None, column_option("--column", "the table")] = None,
    band: Band = "r",
    overwrite: Overwrite = False,
) -> None:
    """Copy a table, adding the converted values and their ranges."""
    converted = galpost.SersicRelation.load(relation).apply(table, columns=column_names(columns), band=band)
    converted.write(output, overwrite=overwrite)
    echo(f"Wrote {len(converted):,} rows to {output}", err=True)
