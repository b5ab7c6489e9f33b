"""The rows to measure, and the reader that turns each into a cutout."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.csv

from ..core.cutout import Cutout
from .options import InputOptions, PathName
from .reader import FileReader

Source = PathName | list[str]


class Reader(Protocol):
    """Picklable, so that workers read their own files."""

    def read(self, row: Mapping[str, Any], window: int) -> Cutout:
        """Return at most `window` pixels a side around a row's target. Raises `RowError` for a bad row."""


@dataclass(frozen=True)
class Targets:
    """An opened input. Its rows have a text ``object_id``, and all their columns are carried to the output."""

    table: pa.Table
    reader: Reader

    @property
    def schema(self) -> pa.Schema:
        return self.table.schema

    def __len__(self) -> int:
        return len(self.table)

    def batches(self, size: int) -> Iterator[pa.RecordBatch]:
        """Yield the rows in order, at most `size` at a time."""
        yield from self.table.to_batches(size)


def open_targets(source: Source, options: InputOptions) -> Targets:
    """Open an input. Raises `RequestError` for a bad request."""
    source = source[0] if isinstance(source, list) else source
    types = pyarrow.csv.ConvertOptions(column_types={"object_id": pa.string()})
    return Targets(
        pyarrow.csv.read_csv(source, convert_options=types), FileReader(Path(source).parent, options)
    )
