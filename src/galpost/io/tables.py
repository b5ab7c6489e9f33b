"""Tables in any format, as Arrow with standard column names."""

import json
import math
import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.errors import RequestError, RowError
from .options import FILES, NUMBERS, POSITIONS
from .planes import open_planes
from .positions import degrees
from .text_tables import TextTable

CARRIED_PREFIX = "input_"
BLOCK_ROWS = 65_536

_START_BYTES = 1 << 18  # enough for the header of any catalogue
_STANDARD = re.compile(rf"object_id|{'|'.join(POSITIONS)}|({'|'.join((*FILES, *NUMBERS))})(_.+)?")
_TEXT = re.compile(rf"object_id|({'|'.join(FILES)})(_.+)?")
_ARCSECONDS = {"deg": 3600, "rad": 3600 * math.degrees(1), "hourangle": 54_000, "h": 54_000, "arcmin": 60}
_ARCSECONDS |= {"arcsec": 1, "mas": 1e-3}
_ANGLE_UNITS = {"ra": "deg", "dec": "deg", "psf_fwhm_arcsec": "arcsec", "pixel_scale": "arcsec"}
_ASTROPY_FORMATS = {b"SIMPLE": "fits", b"# %ECSV": "ascii.ecsv", b"<?xml": "votable", b"<VOTABLE": "votable"}
_ASTROPY_FORMATS |= {b"\\": "ascii.ipac"}

Blocks = Callable[[list[int]], Iterator[list[pa.Array]]]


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
        try:
            raw, self._blocks = _open_file(Path(source), columns) if is_file else _in_memory(source)
        except (RequestError, RowError) as error:
            raise RequestError(str(error)) from error
        except Exception as error:  # each format's library has its own ways to fail on a damaged file
            raise self._unreadable(error) from error
        self._raw = raw
        names = _standard_names(raw.names, columns, self.name)
        self.schema = pa.schema(
            [_standard_field(field.with_name(name)) for field, name in zip(raw, names, strict=True)],
            {key: value for key, value in (raw.metadata or {}).items() if key == b"galpost"},
        )
        for index, name in enumerate(names):
            if name in ("ra", "dec") and _is_string(raw.types[index]) and self._holds_angles(index):
                self.schema = self.schema.set(index, pa.field(name, pa.float64(), metadata={"unit": "deg"}))

    def batches(self, names: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Yield the rows in order, with all columns or those named."""
        places = [self.schema.get_field_index(name) for name in names or self.schema.names]
        schema = pa.schema([self.schema.field(place) for place in places], self.schema.metadata)
        is_empty = True
        for block in self._checked_blocks(places):
            is_empty = False
            arrays = zip(block, places, schema, strict=True)
            yield pa.record_batch(
                [_converted(a, self._raw.field(i), field) for a, i, field in arrays], schema
            )
        if is_empty:
            raise RequestError(f"{self.name} is empty: it has no rows. Give a row for each galaxy.")

    def _checked_blocks(self, places: list[int]) -> Iterator[list[pa.Array]]:
        try:
            yield from (block for block in self._blocks(places) if block and len(block[0]))
        except (OSError, pa.ArrowException) as error:
            raise self._unreadable(error) from error

    def _holds_angles(self, place: int) -> bool:
        """Return whether all of a text column parses. If not, it stays text and only its bad rows fail."""
        try:
            for (cells,) in self._checked_blocks([place]):
                _angles(cells, self.schema.names[place])
        except RequestError:
            raise
        except ValueError:
            return False
        return True

    def _unreadable(self, error: Exception) -> RequestError:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)
        return RequestError(
            f"Cannot read {self.name} as a table: {' '.join(cause.split())[:300].rstrip('.')}."
        )


def _plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _open_file(path: Path, columns: Mapping[str, str]) -> tuple[pa.Schema, Blocks]:
    path = path.expanduser()
    if path.exists() and not path.is_file():
        raise RequestError(f"{path} is not a file. Give a CSV, ECSV, FITS or Parquet table.")
    with pa.input_stream(path) as stream:
        start = stream.read(_START_BYTES).removeprefix(b"\xef\xbb\xbf")
    if start.startswith(b"PAR1"):
        return _parquet(path)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise RequestError(f"{path} is a workbook or an archive. Save the table as CSV.")
    formats = [name for signature, name in _ASTROPY_FORMATS.items() if start.startswith(signature)]
    if path.suffix in (".tbl", ".ipac") and start.startswith(b"|"):
        formats.append("ascii.ipac")
    if formats == ["fits"]:
        open_planes(str(path))  # refuses the lying headers on which Astropy would hang
    if formats:
        is_own = b"GALPOST =" in start or b"galpost:" in start
        table = _read_own(path, formats[0]) if is_own else None
        return _in_memory(_read_with_astropy(path, formats[0]) if table is None else table)
    own_names = {_plain(own): name for name, own in columns.items() if own}
    text = TextTable(
        path,
        is_known=lambda name: _plain(name) in own_names or bool(_STANDARD.fullmatch(_plain(name))),
        is_text=lambda name: bool(_TEXT.fullmatch(own_names.get(_plain(name), _plain(name)))),
    )
    return text.schema, text.batches


def _parquet(path: Path) -> tuple[pa.Schema, Blocks]:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
    schema = file.schema_arrow

    def blocks(places: list[int]) -> Iterator[list[pa.Array]]:
        names = [schema.names[place] for place in places]
        for batch in file.iter_batches(BLOCK_ROWS, columns=names, use_threads=False):
            batch.validate(full=True)
            yield [batch[name] for name in names]

    return schema, blocks


def _read_own(path: Path, format_name: str) -> pa.Table | None:
    """Read a catalogue with its writer's inverse, which undoes the escapes in its text."""
    from .writers import fits, text

    rows = fits.read(path) if format_name == "fits" else text.read_ecsv(path)
    return None if rows is None else rows.read()


def _read_with_astropy(path: Path, format_name: str) -> Any:
    from astropy.table import Table

    settings: dict[str, dict[str, Any]] = {
        "fits": {"unit_parse_strict": "silent", "mask_invalid": False, "character_as_bytes": False},
        "votable": {"use_names_over_ids": True},
        "ascii.ecsv": {"encoding": "utf-8-sig"},
    }
    with warnings.catch_warnings(action="ignore"):
        return Table.read(path, format=format_name, **settings.get(format_name, {}))


def _in_memory(source: Any) -> tuple[pa.Schema, Blocks]:
    if hasattr(source, "colnames"):
        table = _from_astropy(source)
    elif isinstance(source, np.ndarray):
        table = pa.table({name: _from_numpy(source[name]) for name in source.dtype.names or ()})
    elif hasattr(source, "iloc"):
        frame = source.reset_index() if any(source.index.names) else source
        arrays = [_from_values(frame.iloc[:, index]) for index in range(frame.shape[1])]
        table = pa.table(arrays, [str(name) for name in frame.columns])
    elif isinstance(source, Mapping):
        table = pa.table({name: _from_values(values) for name, values in source.items()})
    else:
        table = source if isinstance(source, pa.Table) else pa.table(getattr(source, "table", source))
    return table.schema, lambda places: (
        batch.columns for batch in table.select(places).to_batches(BLOCK_ROWS)
    )


def _from_values(values: Any) -> pa.Array:
    kind = getattr(values, "dtype", None)
    if isinstance(kind, np.dtype) and kind.kind != "O":
        return _from_numpy(values if isinstance(values, np.ndarray) else np.asarray(values))
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):  # paths, or a mixture of numbers and text
        return pa.array([None if value is None or value != value else str(value) for value in values])


def _from_numpy(values: np.ndarray) -> pa.Array:
    hidden, values = np.ma.getmaskarray(values), np.asarray(values)
    if values.dtype.kind == "O":
        cells = [_from_numpy(v).to_pylist() if isinstance(v, np.ndarray) else v for v in values]
        return _from_values([None if gone else cell for cell, gone in zip(cells, hidden, strict=True)])
    if values.dtype.kind in "SU":
        values = np.strings.rstrip(values.astype(str))
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    flat = pa.array(values.ravel(), mask=hidden.ravel())
    if values.ndim == 1:
        return flat
    return pa.ListArray.from_arrays(np.arange(len(values) + 1) * math.prod(values.shape[1:]), flat)


def _from_astropy(table: Any) -> pa.Table:
    from astropy.table import Table
    from astropy.utils.masked import Masked

    fields: list[pa.Field] = []
    arrays: list[Any] = []
    for name, column in table.columns.items():
        if hasattr(column, "icrs"):  # a SkyCoord
            parts = {"ra": column.icrs.ra, "dec": column.icrs.dec}
            prefix = f"{name}_" if parts.keys() & table.colnames else ""
            expanded = _from_astropy(Table({prefix + key: part for key, part in parts.items()}))
            fields, arrays = [*fields, *expanded.schema], [*arrays, *expanded.columns]
            continue
        if isinstance(column, Masked):
            values: Any = np.ma.array(np.asarray(column.unmasked), mask=column.mask)
        else:
            values = column if isinstance(column, np.ndarray) else np.array([str(item) for item in column])
        arrays.append(_from_numpy(values))
        about = {"unit": getattr(column, "unit", None), "description": column.info.description}
        fields.append(
            pa.field(name, arrays[-1].type, metadata={k: str(v) for k, v in about.items() if v} or None)
        )
    provenance = table.meta.get("galpost", table.meta.get("GALPOST"))
    if provenance is not None and not isinstance(provenance, str):
        provenance = json.dumps(provenance)
    return pa.table(arrays, schema=pa.schema(fields, {"galpost": provenance} if provenance else None))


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
                f"{table} has no column {own!r} for --column {wanted}={own}. It has {column_listing(names)}."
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
    return ", ".join(" ".join(name.split())[:40] for name in names[:20]) + (
        ", ..." if len(names) > 20 else ""
    )


def _is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _angle_factor(raw: pa.Field, name: str) -> float:
    """Return what turns a numeric column from its stated unit into the one that its name implies."""
    unit = (raw.metadata or {}).get(b"unit", b"").decode(errors="replace").partition("/")[0].strip()
    is_number = pa.types.is_floating(raw.type) or pa.types.is_integer(raw.type)
    if is_number and name in _ANGLE_UNITS and unit in _ARCSECONDS:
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
    if _is_string(cells.type) and field.type == pa.float64():
        return _angles(cells, field.name)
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


def _angles(cells: pa.Array, name: str) -> pa.Array:
    hours = name == "ra"
    return pa.array([degrees(text, hours) if text else None for text in cells.to_pylist()], pa.float64())
