"""Opening a catalogue's file."""

from pathlib import Path

import pyarrow as pa

from ..core.errors import RequestError
from ..tables.reading import read_table
from ..tables.rows import Rows, provenance_of
from ..tables.writers import fits, parquet, text
from .fields import ERROR, FLAGS


def open_stored(path: Path) -> Rows:
    """Open one of our files without loading it, where its format allows, or else load any table."""
    if not path.is_file():
        raise RequestError(f"There is no file {path}.")
    try:
        return _open(path)
    except RequestError:
        raise
    except (OSError, ValueError, KeyError) as error:
        reason = " ".join(str(error).split())
        raise RequestError(f"Cannot read the catalogue {path}: {reason}") from error


def reopen(path: Path, written: Rows) -> Rows:
    """Open a file that was just written, without loading it."""
    if path.suffix.lower() in (".csv", ".ecsv"):
        return text.stream(path, written.schema, len(written))
    return open_stored(path)


def _open(path: Path) -> Rows:
    suffix = path.suffix.lower()
    readers = {".parquet": parquet.read, ".ecsv": text.read_ecsv, ".fits": fits.read}
    rows = readers[suffix](path) if suffix in readers else None
    if rows is not None and provenance_of(rows.schema):
        return rows
    table = read_table(path)
    for index, field in enumerate(table.schema):
        values = table[index]
        is_blank = field.name in (FLAGS.name, ERROR.name) and values.null_count == len(values)
        if is_blank or field.type == pa.string():
            values = values.cast(pa.string()).fill_null("")
        table = table.set_column(index, field.with_type(values.type), values)
    return Rows.of(table)
