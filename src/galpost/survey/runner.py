"""Mapping a job over the rows of an input."""

from importlib.metadata import version
from pathlib import Path
from typing import Unpack

import pyarrow as pa

from ..core.errors import RequestError
from ..io.options import InputOptions, PathName
from ..io.targets import Source, open_targets
from ..io.writers import check_output, write_table
from ..io.writers.rows import Rows, provenance_of, with_provenance
from .catalog import FORMAT_VERSION
from .jobs import Job, Task


class Options(InputOptions, total=False):
    """The options that every per-galaxy job takes."""

    overwrite: bool


def run(job: Job, source: Source, output: PathName | None, **options: Unpack[Options]) -> Rows:
    """Return a row for each of the input's, in order, and write them to `output` if one is given."""
    overwrite = options.pop("overwrite", False)
    about = provenance_of(job.schema)
    if output is not None:
        if about.get("samples") and Path(output).suffix.lower() == ".csv":
            raise RequestError("CSV cannot hold the draws of --samples. Write .parquet, .fits or .ecsv.")
        check_output(Path(output), overwrite)
    targets = open_targets(source, options)
    task = Task(job, targets.reader, targets.schema)
    about = {"format_version": FORMAT_VERSION, "galpost_version": version("galpost"), **about}
    batches = [task(batch) for batch in targets.batches(16 * job.batch_size)]
    rows = Rows.of(pa.Table.from_batches(batches, with_provenance(task.schema, about)))
    if output is not None:
        write_table(rows, output, overwrite)
    return rows
