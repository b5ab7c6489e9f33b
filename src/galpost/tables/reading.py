"""Any table as Arrow, with standard names, types and units for the columns that galpost knows."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.errors import RequestError, RowError
from ..core.options import FILES, NUMBERS, POSITIONS
from .formats import in_memory, open_file
from .positions import degrees
from .rows import is_number, note

CARRIED_PREFIX = "input_"

_STANDARD = re.compile(rf"object_id|{'|'.join(POSITIONS)}|({'|'.join((*FILES, *NUMBERS))})(_.+)?")
_TEXT = re.compile(rf"object_id|({'|'.join(FILES)})(_.+)?")
_ARCSECONDS = {"deg": 3600, "rad": 3600 * math.degrees(1), "hourangle": 54_000, "h": 54_000, "arcmin": 60}
_ARCSECONDS |= {"arcsec": 1, "mas": 1e-3}
_ANGLE_UNITS = {"ra": "deg", "dec": "deg", "psf_fwhm_arcsec": "arcsec", "pixel_scale": "arcsec"}


def read_table(source: Any, columns: Mapping[str, str] | None = None) -> pa.Table:
    """Read a whole table. Raises `RequestError` if it is unreadable or empty.

    ``object_id`` comes back as exact text, and ``ra`` and ``dec`` in degrees. Units and descriptions are
    in the fields' metadata, and the provenance of a galpost catalogue in the schema's.

    Args:
        source: A CSV, ECSV, FITS, Parquet or VOTable file, or an Arrow, pandas or Astropy table, or a
            dictionary of columns.
        columns: For each name wanted, the table's own name for that column, as in ``{"ra": "RAJ2000"}``.
    """
    stream = TableStream(source, columns)
    return pa.Table.from_batches(stream.batches(), stream.schema)


class TableStream:
    """A table to go through block by block, any number of times. It takes what `read_table` takes."""

    def __init__(self, source: Any, columns: Mapping[str, str] | None = None) -> None:
        columns = dict(columns or {})
        is_file = isinstance(source, str | os.PathLike)
        self.name = os.fspath(source) if is_file else "The table"
        own_names = {_plain(own): name for name, own in columns.items() if own}

        def is_known(name: str) -> bool:
            return _plain(name) in own_names or bool(_STANDARD.fullmatch(_plain(name)))

        def is_text(name: str) -> bool:
            return bool(_TEXT.fullmatch(own_names.get(_plain(name), _plain(name))))

        try:
            raw, self._blocks = open_file(Path(source), is_known, is_text) if is_file else in_memory(source)
        except (RequestError, RowError) as error:
            raise RequestError(str(error)) from error
        except Exception as error:  # each format's library has its own ways to fail on a damaged file
            raise self._unreadable(error) from error
        self._raw, self._angles = raw, dict[int, pa.ChunkedArray]()
        names = _standard_names(raw.names, columns, self.name)
        self.schema = pa.schema(
            [_standard_field(field.with_name(name)) for field, name in zip(raw, names, strict=True)],
            {key: value for key, value in (raw.metadata or {}).items() if key == b"galpost"},
        )
        for index, name in enumerate(names):
            if name in ("ra", "dec") and _is_string(raw.types[index]):
                self._parse_angles(index)

    def batches(self, names: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Yield the rows in order, with all columns or those named."""
        places = [self.schema.get_field_index(name) for name in names or self.schema.names]
        schema = pa.schema([self.schema.field(place) for place in places], self.schema.metadata)
        start = 0
        for block in self._checked_blocks(places):
            size = len(block[0])
            arrays = [
                self._angles[i].slice(start, size).combine_chunks()
                if i in self._angles
                else _converted(cells, self._raw.field(i), field)
                for cells, i, field in zip(block, places, schema, strict=True)
            ]
            yield pa.record_batch(arrays, schema)
            start += size
        if not start:
            raise RequestError(f"{self.name} is empty: it has no rows. Give a row for each galaxy.")

    def _checked_blocks(self, places: list[int]) -> Iterator[list[pa.Array]]:
        try:
            yield from (block for block in self._blocks(places) if block and len(block[0]))
        except (OSError, pa.ArrowException) as error:
            raise self._unreadable(error) from error

    def _parse_angles(self, place: int) -> None:
        """Turn a text column into degrees if all of it parses. If not, only its bad rows fail, later."""
        name, parts = self.schema.names[place], []
        for (cells,) in self._checked_blocks([place]):
            try:
                values = [degrees(text, name == "ra") if text else None for text in cells.to_pylist()]
            except ValueError:
                return
            parts.append(pa.array(values, pa.float64()))
        self._angles[place] = pa.chunked_array(parts, pa.float64())
        self.schema = self.schema.set(place, pa.field(name, pa.float64(), metadata={"unit": "deg"}))

    def _unreadable(self, error: Exception) -> RequestError:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)
        return RequestError(
            f"Cannot read {self.name} as a table: {' '.join(cause.split())[:300].rstrip('.')}."
        )


def _plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _standard_names(names: list[str], columns: Mapping[str, str], table: str) -> list[str]:
    """Return unique names: those that `columns` maps, standard ones in lower case, the rest unchanged."""
    names = [name.strip() or f"column_{index + 1}" for index, name in enumerate(names)]
    plain = [_plain(name) for name in names]
    chosen: dict[int, str] = {}
    for wanted, own in columns.items():
        if not own:
            continue
        if _plain(own) not in plain:
            raise RequestError(
                f"{table} has no column {own!r} for `columns={ {wanted: own} }`. "
                f"It has {column_listing(names)}."
            )
        chosen[names.index(own) if own in names else plain.index(_plain(own))] = wanted
    for index, name in enumerate(plain):
        if index in chosen or name in columns or not _STANDARD.fullmatch(name):
            continue
        rivals = [names[i] for i in range(len(names)) if plain[i] == name and i not in chosen]
        if len(rivals) > 1 and rivals.count(name) != 1:
            raise RequestError(f"{table} has {len(rivals)} columns called {name}. Rename all but one.")
        if len(rivals) == 1 or names[index] == name:
            chosen[index] = name
    taken, results = {*chosen.values(), *columns}, []
    for index, name in enumerate(names):
        while index not in chosen and name in taken:
            name = CARRIED_PREFIX + name
        results.append(chosen.get(index, name))
        taken.add(results[-1])
    return results


def column_listing(names: Sequence[str]) -> str:
    """Return columns' names for a message."""
    return ", ".join(" ".join(name.split())[:40] for name in names[:20]) + ", ..." * (len(names) > 20)


def _is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _angle_factor(raw: pa.Field, name: str) -> float:
    """Return what turns a numeric column from its stated unit into the one that its name implies."""
    unit = note(raw, "unit").partition("/")[0].strip()
    if is_number(raw.type) and name in _ANGLE_UNITS and unit in _ARCSECONDS:
        return _ARCSECONDS[unit] / _ARCSECONDS[_ANGLE_UNITS[name]]
    return 1


def _standard_field(field: pa.Field) -> pa.Field:
    if _TEXT.fullmatch(field.name):
        return field.with_type(pa.string()).with_nullable(True)
    if _angle_factor(field, field.name) != 1:
        return pa.field(field.name, pa.float64(), metadata={"unit": _ANGLE_UNITS[field.name]})
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field


def _converted(cells: pa.Array, raw: pa.Field, field: pa.Field) -> pa.Array:
    if (factor := _angle_factor(raw, field.name)) != 1:
        return pc.multiply(cells.cast(pa.float64()), factor)
    if cells.type == field.type:
        return cells
    if pa.types.is_floating(cells.type) and field.type == pa.string():
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        largest = pc.max(pc.abs(cells)).as_py() or 0
        if largest > 2 ** (np.finfo(f"f{cells.type.byte_width}").nmant + 1):
            raise RequestError(
                f"{field.name} holds floating-point numbers as large as {largest:.3g}, which have lost their "
                "last digits. Read or store that column as text or as 64-bit integers."
            )
        if pc.all(pc.equal(pc.floor(cells), cells)).as_py():
            cells = cells.cast(pa.int64())
    try:
        return cells.cast(field.type)
    except pa.ArrowException as error:
        raise RequestError(f"{field.name} holds values of type {cells.type}. Give it as text.") from error
