"""The files that an input's rows and options name."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..core.options import FILES
from ..tables.rows import as_text
from .open_files import located, split_hdu
from .reader import FileReader


@dataclass(frozen=True)
class NamedFiles:
    """`folders` are where to look for them, and `shared` has the names that the options give to every row."""

    folders: tuple[str, ...]
    shared: tuple[str, ...]

    @classmethod
    def of(cls, reader: object) -> "NamedFiles":
        if not isinstance(reader, FileReader):
            return cls(("",), ())
        return cls(reader.folders or ("",), tuple(reader.options[n] for n in FILES if n in reader.options))

    def paths(self, batches: Iterable[pa.RecordBatch]) -> Iterator[str]:
        for rows in batches:
            for paths, _ in self._columns(rows):
                yield from paths

    def states(self, rows: pa.RecordBatch) -> np.ndarray:
        """Return a number for each row, which changes if one of its files is written, replaced or removed."""
        total = np.zeros(len(rows), np.uint64)
        for paths, indices in self._columns(rows):
            total += np.array([_state(path) for path in paths], np.uint64)[indices]
        return total

    def _columns(self, rows: pa.RecordBatch) -> Iterator[tuple[list[str], np.ndarray]]:
        """Yield the distinct paths of each column of files, and which of them each row has."""
        named = [as_text(rows[name]).fill_null("") for name in rows.schema.names if name.startswith(FILES)]
        for column in (*named, *(pa.repeat(name, len(rows)) for name in self.shared)):
            coded = column.dictionary_encode()
            names = (split_hdu(name.strip())[0] for name in coded.dictionary.to_pylist())
            yield [located(name, self.folders) for name in names], coded.indices.to_numpy()


def _state(path: str) -> int:
    try:
        found = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return 0
    # An empty cell leads to a folder. Copying can keep the time of modification, but never that of change.
    facts = stat.S_ISREG(found.st_mode) and (path, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
    return int.from_bytes(hashlib.blake2b(repr(facts).encode(errors="replace"), digest_size=8).digest())
