"""Downloading a cutout and a PSF for each galaxy of a table."""

import hashlib
import math
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..catalog.fields import carried_fields
from ..core.errors import RequestError, RowError
from ..core.options import PathName
from ..files.atomic import atomic_path, check_destination
from ..files.guard import guarded
from ..inputs.settings import Row, number_in
from ..running.progress import progress_bar
from ..tables.reading import read_table
from ..tables.rows import Rows
from ..tables.writers import write_table
from .bulk import BATCH_ROWS, CUTOUTS, PSFS, Service, fetch
from .query import BANDS, DEFAULT_RERUN, PAPER_BINS, release_of
from .service import MAX_CONNECTIONS, Archive, Session

_MAX_SIZE_ARCSEC = 2116
_TYPES = ("coadd", "coadd/bg")
_OUTCOME = pa.schema(dict.fromkeys(["file_name", "psf_file", "reason"], pa.string()))


@dataclass(frozen=True)
class Download:
    """What a download left in its folder.

    Attributes:
        table: The galaxies that have a cutout, as `predict` and `fit` take them.
        count: Its number of rows.
        missing_table: The galaxies that lack a cutout or a PSF, each with a ``reason``.
        missing: Its number of rows.
    """

    table: Path
    count: int
    missing_table: Path
    missing: int


@guarded
def download(
    source: Any,
    folder: PathName,
    *,
    band: str | None = None,
    size_arcsec: float | None = None,
    rerun: str | None = None,
    image_type: str = "coadd",
    connections: int = MAX_CONNECTIONS,
    archive: Archive | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Download:
    """Fetch cutouts, with their mask and variance, and PSFs. The same call again fetches only what is absent.

    Args:
        source: A table with ``ra`` and ``dec``, such as `select` gives.
        folder: Where to put the images and the two tables.
        band: For all rows. By default the column ``hsc_band``, or else the paper's band for ``redshift``.
        size_arcsec: A cutout's side. By default ``hsc_size_arcsec``, or else the paper's for ``redshift``.
        rerun: By default the column ``hsc_rerun``, or else ``pdr2_wide``.
        image_type: ``coadd``, or ``coadd/bg`` for the sky model that keeps faint outskirts.
        connections: How many requests to have under way, up to the archive's limit of 4.
        archive: The server and the account.
        overwrite: Replace the tables of a different download in the same folder.
        progress: Whether to show progress on standard error.
    """
    if not 1 <= connections <= MAX_CONNECTIONS:
        raise RequestError(f"`connections` must be from 1 to {MAX_CONNECTIONS}, the archive's limit.")
    if image_type not in _TYPES:
        raise RequestError(f"`image_type` must be {' or '.join(_TYPES)}, but is {image_type!r}.")
    table, folder = read_table(source), Path(folder)
    orders = _Orders(table, band, size_arcsec, rerun, image_type)
    starts = range(0, len(table), BATCH_ROWS)
    with closing(Session(archive or Archive())) as session:
        _claim(folder, orders.fingerprint(), overwrite)

        def fetch_batch(start: int) -> int:
            batch = [order for order in orders.batch(start) if isinstance(order, _Order)]
            for release in sorted({order.release for order in batch}):
                own = [order for order in batch if order.release == release]
                fetch(session, CUTOUTS, release, {folder / o.file(CUTOUTS): o.lines[CUTOUTS] for o in own})
                covered = [order for order in own if (folder / order.file(CUTOUTS)).exists()]
                fetch(session, PSFS, release, {folder / o.file(PSFS): o.lines[PSFS] for o in covered})
            return min(BATCH_ROWS, len(table) - start)

        # Unlike an executor's threads, these do not hold up Ctrl-C while they wait for the server.
        with ThreadPool(connections) as threads, progress_bar(len(table), 0, progress) as bar:
            try:
                for count in threads.imap_unordered(fetch_batch, starts):
                    bar.update(count)
            except OSError as error:
                raise RequestError(
                    f"The download stopped: {error}. Mend this, and repeat the command."
                ) from error
    return _write_tables(orders, folder)


@dataclass(frozen=True)
class _Order:
    """What to ask each service for one galaxy."""

    label: str
    release: str
    lines: dict[Service, str]

    def file(self, service: Service) -> str:
        """The name holds a digest of the request, so a file that exists is the one that is wanted."""
        digest = hashlib.sha256(self.lines[service].encode()).hexdigest()[:12]
        return f"{service.folder}/{digest[:2]}/{self.label}_{digest}.fits"


class _Orders:
    """Works out each row's requests when they are needed, since there may be millions."""

    def __init__(
        self, table: pa.Table, band: str | None, size: float | None, rerun: str | None, image_type: str
    ) -> None:
        self.table, self._type = table, image_type
        self._given = {"hsc_band": band, "hsc_size_arcsec": size, "hsc_rerun": rerun}
        names = {name.lower() for name in table.column_names}
        if not {"ra", "dec"} <= names:
            raise RequestError(
                f"The table needs the columns ra and dec, but has {', '.join(table.column_names)}."
            )
        for column, option in (("hsc_band", "`band`"), ("hsc_size_arcsec", "`size_arcsec`")):
            if self._given[column] is None and not {column, "redshift"} & names:
                raise RequestError(f"The table has neither {column} nor redshift. Give {option}.")

    def batch(self, start: int) -> list["_Order | RowError"]:
        orders: list[_Order | RowError] = []
        for row in self.table.slice(start, BATCH_ROWS).to_pylist():
            try:
                orders.append(self._order({name.lower(): value for name, value in row.items()}))
            except RowError as error:
                orders.append(error)
        return orders

    def __iter__(self) -> Iterator[list["_Order | RowError"]]:
        return map(self.batch, range(0, len(self.table), BATCH_ROWS))

    def fingerprint(self) -> str:
        """Return a digest of all the requests. Raises `RequestError` if no row can be asked for."""
        digest, usable = hashlib.sha256(), False
        for order in chain.from_iterable(self):
            if isinstance(order, _Order):
                digest.update(order.file(CUTOUTS).encode())
                usable = True
        if not usable:
            raise RequestError(f"No row can be downloaded. For the first, {self.batch(0)[0]}.")
        return digest.hexdigest()

    def _order(self, row: Row) -> _Order:
        ra, dec, redshift = (number_in(row.get(name)) for name in ("ra", "dec", "redshift"))
        if not (math.isfinite(ra) and -90 <= dec <= 90):
            raise RowError("its ra and dec are not a position")
        settings: dict[str, Any] = {"hsc_rerun": DEFAULT_RERUN}
        for one in PAPER_BINS:
            if one.low < redshift <= one.high:
                settings |= {"hsc_band": one.band, "hsc_size_arcsec": one.size_arcsec}
        for layer in (row, self._given):
            settings |= {name: layer[name] for name in self._given if layer.get(name) not in (None, "")}
        if len(settings) < len(self._given):
            raise RowError(
                "its redshift is in none of the paper's bins, so it needs `band` and `size_arcsec`"
            )
        band, size = (
            str(settings["hsc_band"]).lower().removeprefix("hsc-"),
            number_in(settings["hsc_size_arcsec"]),
        )
        if band not in BANDS and not re.fullmatch(r"nb\d{4}", band):
            raise RowError(f"the band {band!r} is not one of {', '.join(BANDS)} or a narrow band like NB0816")
        if not 0 < size <= _MAX_SIZE_ARCSEC:
            raise RowError(f"the size must be above 0 and at most {_MAX_SIZE_ARCSEC} arcsec, but is {size}")
        rerun = str(settings["hsc_rerun"])
        common = f"{rerun} {self._type} {'HSC-' * (band in BANDS)}{band.upper()}"
        place = f"{ra % 360:.8f}deg {dec:.8f}deg"
        lines = {
            CUTOUTS: f"{common} any {place} {size / 2:g}arcsec {size / 2:g}arcsec true true true",
            PSFS: f"{common.replace('coadd/bg', 'coadd')} auto auto {place} true",
        }
        label = re.sub(r"[^A-Za-z0-9]", "_", str(row.get("object_id") or "galaxy"))[:64]
        return _Order(label, release_of(rerun), lines)


def _claim(folder: Path, fingerprint: str, overwrite: bool) -> None:
    """Refuse to replace tables that another download, or anything else, left in the folder."""
    record, content = folder / ".download", f"1 {fingerprint}\n"
    for name in ("catalog.csv", "missing.csv"):
        check_destination(folder / name, overwrite or (record.is_file() and record.read_text() == content))
    with atomic_path(record) as path:
        path.write_text(content)


def _write_tables(orders: _Orders, folder: Path) -> Download:
    def outcome(order: _Order | RowError) -> dict[str, str | None]:
        if isinstance(order, RowError):
            return {"reason": str(order)}
        cutout, psf = (
            name if (folder / name).exists() else None for name in map(order.file, (CUTOUTS, PSFS))
        )
        return {
            "file_name": cutout,
            "psf_file": psf,
            "reason": "no coverage" if not cutout else None if psf else "no PSF",
        }

    found = pa.Table.from_batches(
        pa.RecordBatch.from_pylist(list(map(outcome, batch)), _OUTCOME) for batch in orders
    )
    table, missing = folder / "catalog.csv", folder / "missing.csv"
    count = _write_rows(orders.table, found.drop_columns("reason"), table)
    return Download(table, count, missing, _write_rows(orders.table, found.select(["reason"]), missing))


def _write_rows(table: pa.Table, added: pa.Table, path: Path) -> int:
    """Write, with the added columns, the rows that have a value in the first of them."""
    # Pixel positions refer to some other image, and would be taken for positions in the cutout.
    reserved = [*added.column_names, *(["x", "y"] if {"x", "y"} <= set(table.column_names) else [])]
    schema = pa.schema([*carried_fields(table.schema, reserved), *added.schema])
    joined = Rows.of(pa.table([*table.columns, *added.columns], schema=schema))
    key, count = added.column_names[0], len(added) - added[0].null_count
    kept = Rows.streamed(schema, count, lambda: (b.filter(b[key].is_valid()) for b in joined.batches()))
    write_table(kept, path, overwrite=True)
    return count
