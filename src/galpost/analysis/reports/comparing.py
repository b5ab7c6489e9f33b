"""Comparing two catalogues of the same galaxies, of which neither need be the truth."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...core.errors import RequestError
from ...core.options import PathName
from ...core.quantities import FLUX, LEVELS, RE, RE_MAJOR
from ...files.guard import guarded
from ...tables.writers import check_output, write_table
from ..figures.comparison import against_each_other, index_against_ratio
from ..matching import RADIUS_ARCSEC, Method, separations
from ..population.sersic_relation import SersicRelation, can_relate, index_and_ratio
from ..scoring.outcomes import NAMING_ADVICE
from ..scoring.pairs import Agreement, Pairs, pair_tables
from ..selection import TableLike
from ..translation import ColumnMap, lacking
from .report import Plot, Report, Section, Statement, Table, check_outputs, number, stamped


@guarded
def compare(
    first: TableLike,
    second: TableLike,
    output: PathName | None = None,
    *,
    quantities: Sequence[str] | None = None,
    match: Method | None = None,
    radius_arcsec: float = RADIUS_ARCSEC,
    columns: ColumnMap | None = None,
    first_columns: ColumnMap | None = None,
    band: str = "r",
    matches: PathName | None = None,
    figures: PathName | None = None,
    figure_format: str = "pdf",
    overwrite: bool = False,
) -> Report:
    """Match two catalogues one to one, and report how well their values agree.

    Args:
        first: A file's name, a `Catalog`, a dict of arrays, or a table of PyArrow, pandas or Astropy.
        second: The same. Offsets are first minus second.
        output: The page to write, with the numbers beside it as JSON; or a ``.json`` for the numbers alone.
        quantities: Those of the first table to report on; by default all.
        match: ``sky`` or ``id``. By default ``sky`` if both tables have positions.
        radius_arcsec: The furthest apart that a pair on the sky may be.
        columns: For each of galpost's names, the second table's column, or one number for all rows.
        first_columns: The same for the first table.
        band: ``g`` or ``r``, for a table of Simard et al. (2011).
        matches: A table of the matched pairs to write.
        figures: A folder for a file of each figure.
        figure_format: ``pdf`` or ``png``.
        overwrite: Whether to replace existing files.

    Examples:
        >>> ours = {"object_id": ["a", "b"], "mag": [20.5, 21.5]}
        >>> galpost.compare(ours, ours | {"mag": [20, 21]}).numbers["quantities"]["mag"]["offset"]
        0.5
    """
    check_outputs(output, figure_format, overwrite)
    if matches is not None:
        check_output(Path(matches), overwrite)
    pairs = pair_tables(first, second, match, radius_arcsec, columns, first_columns, band)
    pairs = replace(pairs, first=pairs.first.limited_to(quantities))
    paths = [pairs.first.name, pairs.second.name]
    names = short if len(set(short := [Path(path).name for path in paths])) == 2 else paths
    agreements, related = pairs.agreements(), index_and_ratio(pairs)
    notes = list(dict.fromkeys([*pairs.first.notes, *pairs.second.notes, *_cautions(pairs, agreements)]))
    numbers: dict[str, Any] = {"match": pairs.method, "matched": len(pairs.first), "notes": notes}
    numbers |= {side: {"name": table.name, "rows": len(table.source)} for side, table in pairs.sides.items()}
    numbers["quantities"] = {name: a.numbers | {"bins": a.bins} for name, a in agreements.items()}
    sections = [_agreement_section(agreements, *names)] if agreements else []
    details = [_in_words(agreement) for agreement in agreements.values()]
    if related and can_relate(*related[:2]):
        relation = SersicRelation.from_values(*related)
        numbers["sersic_relation"] = asdict(relation)
        sections.append(_relation_section(relation, *related[:2]))
        details.append(f"sersic_n against bt: Spearman {relation.spearman:.2f}")
    if not sections:
        raise RequestError(f"No pair from {paths[0]} and {paths[1]} has a quantity in both. {NAMING_ADVICE}")
    how = "by object_id"
    if pairs.method == "sky":
        typical = float(np.median(separations(pairs.first, pairs.second)))
        numbers |= {"radius_arcsec": radius_arcsec, "median_separation_arcsec": typical}
        how = f"within {radius_arcsec:g} arcsec (median separation {typical:.2g})"
    text = (
        f"Matched {len(pairs.first):,} {how}, of {len(pairs.first.source):,} galaxies in {names[0]} "
        f"and {len(pairs.second.source):,} in {names[1]}."
    )
    verdict = [Statement(text, "neutral", details)]
    report = Report(" against ".join(names), verdict, notes, sections, stamped("comparison", numbers))
    report.write(output, figures=figures, figure_format=figure_format, overwrite=overwrite)
    if matches is not None:
        write_table(_pair_table(pairs), matches, overwrite)
    return report


def _cautions(pairs: Pairs, agreements: dict[str, Agreement]) -> Iterator[str]:
    yield from lacking(pairs.second, [quantity.name for quantity in pairs.first.quantities], "columns")
    radii = (RE.name, RE_MAJOR.name)
    both_have_radii = all(any(name in table for name in radii) for table in (pairs.first, pairs.second))
    if both_have_radii and not agreements.keys() & radii:
        yield "Radii were not compared: a semi-major radius needs its axis_ratio to meet a circular one."
    if FLUX.name in agreements:
        yield "Flux is in each table's own units. If these differ, map zeropoint for each to compare mag."


def _in_words(agreement: Agreement) -> str:
    numbers = agreement.numbers
    text = f"{agreement.quantity.name}: offset {numbers['offset']:+.3f} and scatter {numbers['scatter']:.3f}"
    text += " in the logarithm" * (agreement.quantity.transform == "log")
    if np.isfinite(numbers["spearman"]):
        text += f", Spearman {numbers['spearman']:.2f}"
    if "agree68" in numbers:
        text += f", {numbers['agree68']:.0f}% agree within the 68% errors"
    return text


def _agreement_section(agreements: dict[str, Agreement], first: str, second: str) -> Section:
    rows = []
    for name, agreement in agreements.items():
        numbers = agreement.numbers
        sides = {"first": agreement.first_intervals, "second": agreement.second_intervals}
        given = [side for side, intervals in sides.items() if intervals]
        rows.append(
            [
                name,
                "both" if len(given) == 2 else "".join(given) or "neither",
                f"{numbers['count']:,}",
                number(numbers["spearman"], ".3f"),
                f"{numbers['offset']:+.3f} ± {number(numbers['offset_error'], '.3f')}",
                *(number(numbers[key], ".3f") for key in ("scatter", "err68")),
                *(number(numbers.get(f"agree{key}"), ".1f") for key in LEVELS),
            ]
        )
    header = ["Quantity", "Errors from", "Pairs", "Spearman", "Offset", "Scatter", "err68"]
    header += [f"Agree at {level:.2%}" for level in LEVELS.values()]
    text = (
        f"The offset is the median of {first} minus {second}. 68.27% of differences are within the scatter "
        "of it, and within err68 of zero. For radii, flux and Sérsic index, differences are natural "
        "logarithms of ratios, and angles differ by at most 90 degrees. "
        "A pair agrees if it differs by less than its two uncertainties in "
        "quadrature; where only one table gives them, expect less agreement than nominal."
    )
    caption = f"Values of {first}, with any intervals of its own, against those of {second}."
    plot = Plot("comparison", caption, partial(against_each_other, list(agreements.values()), first, second))
    return Section("Agreement", text, [Table(header, rows, labels=2)], [plot])


def _relation_section(relation: SersicRelation, sersic_n: np.ndarray, bt: np.ndarray) -> Section:
    tables = [
        Table(
            [given, f"Median {value}", "68.27% from", "to", "95.45% from", "to"],
            [[f"{cell:.2f}" for cell in row] for row in table],
            labels=0,
        )
        for given, value, table in (
            ("Sérsic index", "B/T", relation.bt_given_n),
            ("B/T", "Sérsic index", relation.n_given_bt),
        )
    ]
    text = (
        f"From {relation.origin}, for {relation.count:,} galaxies. To keep and use it, run galpost relation "
        "derive on these tables."
    )
    caption = "The median (solid), and the central 68.27% (dashed) and 95.45% (dotted), in each direction."
    plot = Plot("sersic-relation", caption, partial(index_against_ratio, relation, sersic_n, bt))
    return Section("Sérsic index and B/T", text, tables, [plot])


def _pair_table(pairs: Pairs) -> pa.Table:
    columns: dict[str, Any] = {}
    for side, table in pairs.sides.items():
        columns[f"row_{side}"] = table.index
        if "object_id" in table:
            columns[f"object_id_{side}"] = table.text("object_id")
        columns |= {f"{quantity.name}_{side}": table[quantity.name] for quantity in table.quantities}
    if pairs.method == "sky":
        columns["separation_arcsec"] = separations(pairs.first, pairs.second)
    return pa.table(columns)
