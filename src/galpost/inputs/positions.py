"""Making sure that no position in a table is passed over."""

import itertools
import math
import re
from collections.abc import Mapping

from ..core.errors import RequestError, RowError
from ..tables.headings import position_like
from ..tables.reading import TableStream, column_listing
from .reader import FileReader
from .settings import Row

_OFF_CENTRE = 2  # pixels


def check_positions(table: TableStream, mapped: Mapping[str, str], reader: FileReader, first: Row) -> None:
    """Refuse a table whose positions would be passed over, so that the wrong galaxy is measured."""
    names = set(table.schema.names)
    if {"ra", "dec"} <= names or {"x", "y"} <= names:
        return
    # A y with no x is usually a magnitude.
    for present, absent in (("ra", "dec"), ("dec", "ra"), ("x", "y")):
        if present in names:
            raise RequestError(
                f"{table.name} has a column {present}, but none called {absent}. "
                f"Name it with `columns={ {absent: 'NAME'} }`, "
                f"or leave {present} unused with `columns={ {present: ''} }`."
            )
    if {"ra", "x"} & mapped.keys():
        return
    on_sky = _on_the_image(first, reader)
    if unused := on_sky or position_like(table.schema.names):
        axes = ("x", "y") if not on_sky and re.search("x|col", unused[0], re.IGNORECASE) else ("ra", "dec")
        example = dict(zip(axes, unused if len(unused) == 2 else ("NAME", "NAME"), strict=True))
        raise RequestError(
            f"{table.name} has {column_listing(unused)}, but no ra and dec (ICRS) or x and y (from 0). "
            f"Name the position's two columns, as in `columns={example}`, "
            "or measure the images' centres with `columns={'ra': ''}`."
        )


def _on_the_image(row: Row, reader: FileReader) -> list[str]:
    """Return two neighbouring columns, of any headings, that are a place on the image but not its centre."""
    numbers = [name for name, cell in row.items() if isinstance(cell, float) and abs(cell) <= 360]
    try:
        frame = reader.frame(row) if len(numbers) > 1 else None
        if frame is None or frame.wcs is None:
            return []
    except RowError:
        return []
    height, width = frame.shape
    for pair in itertools.pairwise(numbers):
        for ra, dec in (pair, pair[::-1]):
            x, y = frame.wcs.to_pixel(row[ra], row[dec]) if abs(row[dec]) <= 90 else (-1, -1)
            if 0 < x < width and 0 < y < height and math.hypot(x - width / 2, y - height / 2) > _OFF_CENTRE:
                return [ra, dec]
    return []
