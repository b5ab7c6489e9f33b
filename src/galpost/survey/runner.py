"""Mapping a job over the rows of an input."""

from collections.abc import Sequence
from typing import Protocol, Unpack

import pyarrow as pa
import pyarrow.parquet

from ..core.cutout import Cutout
from ..io.options import InputOptions, PathName
from ..io.targets import Source, open_targets


class Options(InputOptions, total=False):
    """The options that every per-galaxy job takes."""

    overwrite: bool


class Job(Protocol):
    """Picklable work on cutouts, which gives one row for each."""

    @property
    def schema(self) -> pa.Schema:
        """The result's columns, with a text ``flags`` among them, and its metadata."""

    @property
    def window(self) -> int:
        """The side of the largest square of pixels that it needs."""

    @property
    def batch_size(self) -> int:
        """The most cutouts to give it at once."""

    def __call__(self, cutouts: Sequence[Cutout]) -> pa.RecordBatch:
        """Process a batch. Raises `RowError` if it holds a hopeless cutout."""


def run(job: Job, source: Source, output: PathName | None, **options: Unpack[Options]) -> pa.Table:
    """Return a row for each of the input's, in order, and write them to `output` if one is given."""
    targets = open_targets(source, options)
    results = []
    for batch in targets.batches(job.batch_size):
        results.append(job([targets.reader.read(row, job.window) for row in batch.to_pylist()]))
    table = pa.Table.from_batches(results, job.schema)
    for index, field in enumerate(targets.schema):
        table = table.add_column(index, field, targets.table[field.name])
    if output is not None:
        pyarrow.parquet.write_table(table, output)
    return table
