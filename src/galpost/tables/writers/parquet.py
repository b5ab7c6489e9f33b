"""Parquet, which keeps every type and all metadata."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from ..rows import BATCH_ROWS, Rows, gathered

_GROUP_BYTES = 24 << 20


def write(rows: Rows, path: Path) -> None:
    # Measured values never repeat, so a dictionary of them costs time and saves nothing.
    texts = [field.name for field in rows.schema if pa.types.is_string(field.type)]
    with pyarrow.parquet.ParquetWriter(path, rows.schema, use_dictionary=texts) as writer:
        for group in gathered(rows.batches(), _GROUP_BYTES):
            writer.write_table(group.replace_schema_metadata(rows.schema.metadata))


def read(path: Path) -> Rows:
    """Open a file without loading it. It stays readable if another file then takes its name."""
    file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)

    def source(names: list[str], start: int) -> Iterator[pa.RecordBatch]:
        for group in range(file.num_row_groups):
            if start >= (size := file.metadata.row_group(group).num_rows):
                start -= size
                continue
            for batch in file.iter_batches(BATCH_ROWS, [group], names, use_threads=False):
                batch.validate(full=True)  # a damaged file may hold text that is not UTF-8
                if start < len(batch):
                    yield batch.select(names).slice(start)
                start = max(start - len(batch), 0)

    return Rows(file.schema_arrow, file.metadata.num_rows, source)
