"""Compilation settings for the numerical kernels, and where their machine code is kept.

Numba's own cache overlooks changes to the kernels and constants that a kernel takes from other files, and
its index can be corrupted by two workers that compile at once. So each piece of machine code has one file
here, named by a digest of all that went into it.
"""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from .compiling import Kernel

Function = TypeVar("Function", bound=Callable[..., object])

_PACKAGE = __name__.partition(".")[0]
_INSTALLED = Path(__file__).parents[1] / "__pycache__" / "kernels"


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep the machine code on disk if any folder can be written."""
    compiled: Any = Kernel(function)
    compiled._cache = _MachineCode(function)
    return cast(Function, compiled)


def reading_kernel(function: Function) -> Function:
    """A `kernel` that makes no array. Counting references to its arguments could take most of its time."""
    compiled: Any = kernel(function)
    compiled.makes_arrays = False
    return cast(Function, compiled)


class _MachineCode(NullCache):
    """The files of one kernel."""

    def __init__(self, function: Any) -> None:
        self._function, self._stem = function, f"{function.__module__}.{function.__name__}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name = self._file_name(sig, target_context.codegen())
        for folder in _folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                parts = pickle.loads((folder / name).read_bytes())
                # Setting up the whole compiler, as Numba would, is a third of a short run's time.
                rtsys.initialize(target_context)
                return CompileResult._rebuild(target_context, *parts)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses in this process
            return
        name, contents = self._file_name(sig, cres.codegen), serialize.dumps(cres._reduce())
        for folder in _folders():
            with suppress(OSError):  # such as a read-only disk, or a full quota
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    Path(scratch, name).write_bytes(contents)
                    Path(scratch, name).replace(folder / name)
                # The other folders may serve several installations.
                for file in folder.glob(f"{self._stem}-*") if folder == _INSTALLED else ():
                    if not file.name.startswith(name.rpartition("-")[0]):
                        file.unlink(missing_ok=True)
                return

    def _file_name(self, sig: Any, codegen: Any) -> str:
        tools = (sys.version_info, numba.__version__, np.__version__, numba.config.BOUNDSCHECK)  # type: ignore[attr-defined]
        source = _digest(_own_source(), _facts(self._function, set()))
        return f"{self._stem}-{source}-{_digest(tools, codegen.magic_tuple(), list(map(_layout, sig)))}"


def _facts(value: Any, seen: set[Any], names: tuple[str, ...] = ()) -> Any:
    """Return what the compiler takes from a value, of which the code may use the attributes `names`."""
    value = getattr(value, "py_func", getattr(value, "_defn", value))  # a kernel's or an intrinsic's
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_facts(one, seen) for one in value.co_consts]
    if isinstance(value, ModuleType):
        is_ours = value.__name__.startswith(_PACKAGE)
        used = [vars(value)[name] for name in names if is_ours and name in vars(value)]
        return value.__name__, [_facts(one, seen) for one in used]
    if isinstance(value, FunctionType) and value.__module__.startswith(_PACKAGE):
        if value in seen:
            return value.__module__, value.__name__
        seen.add(value)
        names = tuple(_names_in(value.__code__))
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        used += [
            value.__code__,
            value.__defaults__,
            *(cell.cell_contents for cell in value.__closure__ or ()),
        ]
        return [_facts(one, seen, names) for one in used]
    # What cannot be pickled cannot be compiled either, and merely shares a name with an attribute.
    with suppress(TypeError, AttributeError, pickle.PicklingError):
        return pickle.dumps(value), getattr(value, "_fields", ()), getattr(value, "_field_defaults", ())
    return None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


def _layout(kind: Any) -> Any:
    """Describe an argument's type. The name of a named tuple's does not give the order of its fields."""
    parts = getattr(kind, "types", ())
    home = getattr(kind, "instance_class", None)
    return str(kind), repr(home), getattr(kind, "fields", ()), list(map(_layout, parts))


@cache
def _own_source() -> str:
    return _digest(*(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "compiling.py")))


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


def _folders() -> Iterator[Path]:
    """Yield the places for machine code, the preferred first."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "galpost")
    yield _INSTALLED
    with suppress(RuntimeError):  # a container's user may have no home
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "galpost")
    with suppress(OSError):
        shared = Path(tempfile.gettempdir(), f"galpost-{os.getuid()}")
        shared.mkdir(0o700, exist_ok=True)
        # Loading machine code runs it, so nobody else may have been able to write there.
        if shared.lstat().st_uid == os.getuid() and not shared.lstat().st_mode & 0o022:
            yield shared
