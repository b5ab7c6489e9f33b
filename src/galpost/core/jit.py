"""Compilation settings for the numerical kernels, and where their machine code is kept."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered so that loops vectorise, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_SETTINGS: Any = numba.config
_PACKAGE = Path(__file__).parents[1]
# Numba overlooks a change to a kernel that is called from another file, so each installation starts afresh.
_INSTALLATION = f"galpost-{version('galpost')}-{(_PACKAGE / '__init__.py').stat().st_mtime:.0f}"


class _QuickCache(FunctionCache):
    """Loads machine code without first setting up the compiler, which is a third of a short run's time."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # such as a home folder's full quota
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep the machine code on disk if any folder can be written."""
    compiled: Any = numba.njit(fastmath=_FAST_MATH, error_model="numpy")(function)
    if folder := _cache_folder(Path(function.__code__.co_filename).parent):
        usual, _SETTINGS.CACHE_DIR = _SETTINGS.CACHE_DIR, folder
        try:
            compiled._cache = _QuickCache(function)
        finally:
            _SETTINGS.CACHE_DIR = usual
    return cast(Function, compiled)


@cache
def _cache_folder(source: Path) -> str:
    """Return the first folder that can be written, with whatever was compiled before it became read-only."""
    installed = source / "__pycache__" / _INSTALLATION
    for parent in _cache_parents(installed.parent):
        with suppress(OSError):
            folder = parent / _INSTALLATION
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            for compiled in installed.glob("*"):
                if not (folder / compiled.name).exists():
                    (folder / compiled.name).mkdir()
                    for file in compiled.iterdir():
                        shutil.copyfile(file, folder / compiled.name / file.name)
            return str(folder)
    return ""


def _cache_parents(beside_source: Path) -> Iterator[Path]:
    if _SETTINGS.CACHE_DIR:
        yield Path(_SETTINGS.CACHE_DIR)
    yield beside_source
    with suppress(RuntimeError):  # a container's user may have no home
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "galpost"
    with suppress(OSError):
        shared = Path(tempfile.gettempdir()) / f"galpost-{os.getuid()}"
        shared.mkdir(0o700, exist_ok=True)
        # Loading machine code runs it, so nobody else may have been able to write there.
        if shared.lstat().st_uid == os.getuid() and not shared.lstat().st_mode & 0o022:
            yield shared
