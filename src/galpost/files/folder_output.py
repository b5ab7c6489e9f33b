"""Folders as outputs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.errors import RequestError
from .atomic import check_destination

CATALOG, TRUTH = "catalog.csv", "truth.csv"
_CONTENTS = (CATALOG, TRUTH, "cutouts", "cutouts_*", "psfs")


def check_folder(folder: Path, overwrite: bool, inputs: Any = ()) -> None:
    """Refuse a folder that holds such an output already, or any of the paths `inputs`. Makes the folder.

    With `overwrite` its tables are removed now, so that a run which is cut short cannot leave them beside
    other galaxies' images.
    """
    found = [path for pattern in _CONTENTS for path in folder.glob(pattern)]
    if found and not overwrite:
        raise RequestError(
            f"{found[0]} exists. Choose another folder, or pass `overwrite=True` to replace it."
        )
    replaced = [path.resolve() for path in found]
    for name in inputs if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]:
        if replaced and isinstance(name, str | os.PathLike):
            path = Path(name).expanduser().resolve()
            if folder.resolve() in (path, path.parent) or any(map(path.is_relative_to, replaced)):
                raise RequestError(f"Writing in {folder} could replace the input {name}. Choose another.")
    for table in (folder / CATALOG, folder / TRUTH):
        check_destination(table, overwrite)
        table.unlink(missing_ok=True)


def check_file_folder(folder: Path, suffix: str, may_replace: bool) -> None:
    """Make a folder for a file of each galaxy, and refuse one that holds such files already."""
    check_destination(folder / f"any{suffix}", overwrite=True)
    if not may_replace and any(folder.glob(f"*{suffix}")):
        raise RequestError(
            f"{folder} holds {suffix} files. Choose another folder, or pass `overwrite=True` to replace them."
        )
