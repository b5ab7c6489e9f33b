"""Opening a catalogue's file."""

from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from ..core.errors import RequestError
from ..io.writers import parquet, text
from ..io.writers.rows import Rows
from .jobs import ERROR, FLAGS


def open_stored(path: Path) -> Rows:
    if not path.is_file():
        raise RequestError(f"There is no file {path}.")
    try:
        return _open(path)
    except RequestError:
        raise
    except (OSError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise RequestError(f"Cannot read the catalogue {path}: {reason}") from error


def _open(path: Path) -> Rows:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return parquet.read(path)
    if suffix == ".fits":
        from ..io.writers import fits

        if (rows := fits.read(path)) is not None:
            return rows
    if suffix == ".ecsv" and (rows := text.read_ecsv(path)) is not None:
        return rows
    types = dict.fromkeys(["object_id", FLAGS.name, ERROR.name], pa.string())
    options = pyarrow.csv.ConvertOptions(column_types=types, null_values=[""])
    return Rows.of(text.unguarded(pyarrow.csv.read_csv(path, convert_options=options)))
