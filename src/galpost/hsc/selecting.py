"""Running queries on the archive's SQL service."""

import csv
import tempfile
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..core.errors import RequestError
from ..core.options import PathName
from ..files.guard import guarded
from ..tables.rows import with_provenance
from ..tables.writers import check_output, write_table
from .query import DEFAULT_RERUN, release_of, sample_queries
from .service import Archive, Session, TransientError

_LONGEST_POLL_SECONDS = 300
_CANCEL_SECONDS = 5  # whoever pressed Ctrl-C is waiting
_TEXT_COLUMNS = ("object_id", "z_bin")


@guarded
def select(
    output: PathName | None = None,
    *,
    sql: str | None = None,
    rerun: str = DEFAULT_RERUN,
    archive: Archive | None = None,
    overwrite: bool = False,
    **cuts: Any,
) -> pa.Table:
    """Return a table of galaxies, which `download` takes. By default it is the paper's whole sample.

    Args:
        output: The table to write, if any.
        sql: A query of one's own, in place of `cuts`.
        rerun: The release and layer.
        archive: The server and the account.
        overwrite: Replace an existing output.
        cuts: The arguments of `query.sample_queries`: ``bins``, ``mag_limit``, ``area``, ``max_risk``,
            ``clean``, ``max_blendedness`` and ``columns``.
    """
    texts, release = queries(sql, rerun=rerun, **cuts), release_of(rerun)
    if output is not None:
        check_output(Path(output), overwrite)
    with closing(Session(archive or Archive())) as session, tempfile.TemporaryFile() as rows:
        jobs = []
        try:
            # The server works on all the jobs while we wait for the first.
            for text in texts:
                jobs.append(session.retrying(partial(_submit, session, text, release)))
            while jobs:
                _wait(session, jobs[0])
                names = session.retrying(partial(_append, session, jobs[0], rows, rows.tell()))
                del jobs[0]
        finally:
            _cancel(session, jobs)
        if not rows.tell():
            raise RequestError("No galaxy matches. Widen the area or the cuts.")
        rows.seek(0)
        table = _parse(rows, names)
    if sql is None:
        # A galaxy that has been matched to several spectra comes once for each.
        _, first = np.unique(table["object_id"].cast(pa.int64()).to_numpy(), return_index=True)
        table = table if len(first) == len(table) else table.take(np.sort(first))
    table = table.cast(with_provenance(table.schema, {"rerun": rerun, "sql": texts}))
    if output is not None:
        write_table(table, output, overwrite)
    return table


def queries(sql: str | None = None, *, rerun: str = DEFAULT_RERUN, **cuts: Any) -> list[str]:
    """Return what `select` would submit, given the same arguments."""
    if sql is not None and cuts:
        raise RequestError(f"A query of your own cannot take cuts too. Put {', '.join(cuts)} in it.")
    return sample_queries(rerun=rerun, **cuts) if sql is None else [sql]


def _ask(session: Session, action: str, expected: str, **fields: Any) -> dict[str, Any]:
    with session.call(action, **fields) as response:
        response.read()
        try:
            reply = response.json()
        except ValueError:
            reply = None
    if not isinstance(reply, dict) or expected not in reply:
        raise TransientError(f"its reply to {action} had no {expected}")
    return reply


def _submit(session: Session, sql: str, release: str, failures: int) -> Any:
    job = {"sql": sql, "out_format": "csv", "include_metainfo_to_body": False, "release_version": release}
    # The syntax check of a large query can outlast the gateway's patience.
    return _ask(session, "submit", "id", catalog_job=job, nomail=True, skip_syntax_check=failures > 0)["id"]


def _wait(session: Session, job: Any) -> None:
    pause = min(session.pause_seconds, 1.0)
    while (state := session.retrying(lambda _: _ask(session, "status", "status", id=job)))[
        "status"
    ] != "done":
        if state["status"] == "error":
            raise RequestError(f"The query failed: {session.quoted(str(state.get('error')))}")
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_POLL_SECONDS)


def _cancel(session: Session, jobs: list[Any]) -> None:
    """Stop the queries that nobody waits for any more, which could hold the account's queue for hours."""
    for job in jobs:
        with (
            suppress(RequestError, TransientError, httpx.RequestError),
            session.call("cancel", _CANCEL_SECONDS, id=job),
        ):
            pass


def _append(session: Session, job: Any, rows: IO[bytes], start: int, failures: int) -> list[str]:
    """Write a job's rows from the position `start`, and return its columns' names."""
    rows.seek(start)
    rows.truncate()
    with tempfile.TemporaryFile() as reply:
        with session.call("download", id=job) as response:
            reply.writelines(response.iter_bytes())
        reply.seek(0)
        header = reply.readline()
        # The names are on the last of the lines that start with #, if any do.
        while (line := reply.readline()).startswith(b"#") and header.startswith(b"#"):
            header = line
        last = line or header
        rows.write(line)
        while block := reply.read(1 << 20):
            rows.write(last := block)
    if not last.endswith(b"\n"):
        raise TransientError("its table was cut off")
    return next(csv.reader([header.decode(errors="replace").lstrip("# ").rstrip()]))


def _parse(rows: IO[bytes], names: list[str]) -> pa.Table:
    types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(_TEXT_COLUMNS, pa.string()))
    if len(set(names)) < len(names):
        raise RequestError("The query gives two columns the same name. Rename one with AS.")
    try:
        return pyarrow.csv.read_csv(rows, pyarrow.csv.ReadOptions(column_names=names), convert_options=types)
    except pa.ArrowInvalid as error:
        raise RequestError("The archive's reply is not a table. Repeat the command later.") from error
