"""Arrays that take long to make, and that all the processes of a run need."""

import hashlib
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

import filelock
import numpy as np

from .atomic import atomic_path

Arrays = dict[str, Any]
Made = TypeVar("Made")

_REMEMBERED = 256  # all of a mosaic's cells in a few bands


class SharedArrays:
    """Remembers the latest results, and leaves them in its folder, if any. A pickled copy has only that."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._held: dict[Hashable, tuple[Arrays, Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedArrays, (self._folder,)

    def share_in(self, folder: Path) -> None:
        self._folder = folder.absolute()
        for key, (arrays, _) in self._held.items():
            self._stored(key, arrays.copy)

    def get(
        self, key: Hashable, make: Callable[[], Arrays], unpack: Callable[[Arrays], Made], share: bool
    ) -> Made:
        """Return what `unpack` makes of a key's arrays. To `share` them, its repr names them."""
        if key not in self._held:
            if len(self._held) >= _REMEMBERED:
                del self._held[next(iter(self._held))]
            arrays = self._stored(key, make) if share else make()
            self._held[key] = arrays, unpack(arrays)
        made: Made = self._held[key][1]
        return made

    def _stored(self, key: Hashable, make: Callable[[], Arrays]) -> Arrays:
        if self._folder is None or not self._folder.is_dir():  # as on a cluster's node with a disk of its own
            return make()
        # Named as scratch, which a resumed run clears: an image may have been mended since.
        path = self._folder / f".{hashlib.sha256(ascii(key).encode()).hexdigest()}.partial.npz"
        with filelock.FileLock(path.with_suffix(".lock")):
            if not path.exists():
                arrays = make()
                with atomic_path(path) as temporary:
                    np.savez(temporary, **arrays)
                return arrays
        with np.load(path) as file:
            return {name: part if part.ndim else part.item() for name, part in file.items()}
