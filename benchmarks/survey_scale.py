"""Time and memory to start on a huge table, and to write and export a result of that size.

    python benchmarks/survey_scale.py 8000000

Further arguments go to `galpost predict`. The result repeats its first rows at random positions, and
is put back in order from a random one, as after a run on a shuffled table. It needs 10 KB of disk a row.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from survey_tools import galpost, make_survey, watch

from galpost.tables.reorder import reordered
from galpost.tables.rows import Rows
from galpost.tables.writers import write_table


def write_result(folder: Path, count: int) -> None:
    part, rng = (
        pa.ipc.open_stream(min(folder.glob("*.parts/*-*.arrow"))).read_next_batch(),
        np.random.default_rng(0),
    )
    schema = pa.schema([*part.schema, ("ra", pa.float64()), ("dec", pa.float64())], part.schema.metadata)

    def batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, count, len(part)):
            rows = part.slice(0, count - start)
            sky = rng.uniform(130, 230, len(rows)), rng.uniform(-2, 5, len(rows))
            yield pa.record_batch([*rows.columns, *sky], schema)

    with reordered(Rows.streamed(schema, count, batches), rng.permutation(count), folder) as rows:
        write_table(rows, folder / "result.parquet")


def main(folder: Path, count: int, options: list[str]) -> None:
    command = galpost("predict", make_survey(folder / "in", count), "-o", folder / "out.parquet", *options)
    usage = watch(command, stop=lambda: any(folder.glob("*.parts/*-*.arrow")))
    print(f"To the first committed partition of {count:,} rows: {usage}", flush=True)
    print(
        f"Ordering and writing: {watch([sys.executable, __file__, str(count), '--write', str(folder)])}",
        flush=True,
    )
    result = folder / "result.parquet"
    print(f"Export to HATS: {watch(galpost('export', result, '-o', folder / 'hats', '--hats'))}", flush=True)


if __name__ == "__main__":
    if sys.argv[2:3] == ["--write"]:
        write_result(Path(sys.argv[3]), int(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as name:
            main(Path(name), int(sys.argv[1]), sys.argv[2:])
