"""The finished partitions of a run, kept on disk so that the same command can resume it."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import pyarrow as pa

from ..core.errors import RequestError
from ..core.options import PathName
from ..files.atomic import atomic_path

_FORMAT_VERSION = 1
_RECORD, _LOCK = "run.json", "lock"


@dataclass(frozen=True)
class Checkpoint:
    """Partitions by number, each in a file that appears whole or not at all.

    Attributes:
        folder: Holds the files.
        resumed: Whether an earlier attempt at this run was cut short.
        stage: Tells apart the passes of one run.
    """

    folder: Path
    resumed: bool
    stage: str = "rows"

    def __contains__(self, index: int) -> bool:
        return self._path(index).exists()

    def __getitem__(self, index: int) -> pa.RecordBatch:
        with pa.OSFile(str(self._path(index))) as file:
            return pa.ipc.open_stream(file).read_next_batch()

    def __setitem__(self, index: int, batch: pa.RecordBatch) -> None:
        with atomic_path(self._path(index)) as path, pa.ipc.new_stream(str(path), batch.schema) as writer:
            writer.write_batch(batch)

    def _path(self, index: int) -> Path:
        return self.folder / f"{self.stage}-{index}.arrow"


@contextmanager
def open_checkpoint(output: Path, identity: Mapping[str, Any], overwrite: bool) -> Iterator[Checkpoint]:
    """Claim the folder ``<output>.parts``, which is removed once the block succeeds.

    Args:
        output: The file that the run will write.
        identity: JSON values that fix the results, under names that a message can use.
        overwrite: Whether to discard the partitions of a run with another identity.
    """
    folder = _folder(output)
    record = json.loads(json.dumps({"format version": _FORMAT_VERSION, **identity}, default=str))
    if folder.exists() and not _is_ours(folder):
        raise RequestError(f"{folder} is in the way of this run's unfinished results. Move it elsewhere.")
    folder.mkdir(exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=2)
    except filelock.Timeout:
        raise RequestError(f"Another run is writing {output}. Wait for it, or choose another name.") from None
    finished = False
    try:
        yield Checkpoint(folder, _take_over(folder, record, overwrite))
        finished = True
    finally:
        worthless = finished or not any(folder.glob("*.arrow"))
        if worthless:
            _remove(folder, "*.arrow")
        lock.release()
        if worthless:
            shutil.rmtree(folder, ignore_errors=True)


def is_unfinished(output: PathName | None) -> bool:
    """Return whether an earlier run towards this output was cut short."""
    return output is not None and _folder(Path(output)).exists()


def _folder(output: Path) -> Path:
    return output.with_name(output.name + ".parts")


def _is_ours(folder: Path) -> bool:
    return folder.is_dir() and all(
        path.name in (_RECORD, _LOCK) or ".partial" in path.name or path.match("*-[0-9]*.arrow")
        for path in folder.iterdir()
    )


def _take_over(folder: Path, record: dict[str, Any], overwrite: bool) -> bool:
    """Leave only partitions that this run can use, and return whether it was begun before."""
    _remove(folder, ".*.partial*")
    earlier = json.loads((folder / _RECORD).read_text()) if (folder / _RECORD).exists() else {}
    changed = [name for name in record if _essence(earlier.get(name)) != _essence(record[name])]
    if not changed:
        return True
    if any(folder.glob("*.arrow")) and not overwrite:
        raise RequestError(
            f"{folder} holds an unfinished run that differs from this one in its {' and '.join(changed)}. "
            "Repeat that run's command to resume it, with its `model` if an upgrade has replaced the "
            "bundled one. Or pass `overwrite=True` to start afresh."
        )
    _remove(folder, "*.arrow")
    with atomic_path(folder / _RECORD) as path:
        path.write_text(json.dumps(record, indent=1))
    return False


def _essence(value: Any) -> Any:
    """Return the part of a record that fixes the results, in a form in which NaN equals itself."""
    if isinstance(value, dict):
        # A model is known by its digest, whatever its file is called.
        incidental = ("galpost_version", "model") if "model_sha256" in value else ("galpost_version",)
        return {key: _essence(item) for key, item in value.items() if key not in incidental}
    return [_essence(item) for item in value] if isinstance(value, list) else repr(value)


def _remove(folder: Path, pattern: str) -> None:
    for path in folder.glob(pattern):
        path.unlink()
