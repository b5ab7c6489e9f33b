"""Keeping a run's outputs from replacing its inputs, whatever the options.

A run tells which files it reads and which it would replace, in either order, and is refused as soon as one
is both. Files are compared by what they are and not by name, so no link or spelling of a path hides one.
"""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

from ..core.errors import RequestError
from ..core.options import PathName

_OUTPUT_ARGUMENTS = ("output", "matches", "figure")

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass
class _Ledger:
    """`inputs` yield paths on demand: a survey has millions, and most runs replace nothing."""

    inputs: list[Callable[[], Iterable[PathName]]] = field(default_factory=list)
    replaced: set[int] = field(default_factory=set)


_ledger: ContextVar[_Ledger | None] = ContextVar("ledger", default=None)


def guarded(verb: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a call one run, or part of its caller's. Every path among its arguments is an input, but those
    named ``output``, ``matches`` and ``figure``.
    """

    @functools.wraps(verb)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        given = dict(zip(inspect.signature(verb).parameters, args, strict=False)) | kwargs
        token = _ledger.set(_ledger.get() or _Ledger())
        try:
            note_inputs(list(_paths([given[name] for name in given if name not in _OUTPUT_ARGUMENTS])))
            return verb(*args, **kwargs)
        finally:
            _ledger.reset(token)

    return call


def note_inputs(paths: Iterable[PathName] | Callable[[], Iterable[PathName]]) -> None:
    """Tell that the run reads these files. A function is called only if some file is to be replaced."""
    if ledger := _ledger.get():
        ledger.inputs.append(paths if callable(paths) else list(paths).copy)
        _refuse_clash(ledger.inputs[-1:], ledger.replaced)


def note_outputs(paths: Iterable[PathName]) -> None:
    """Tell that the run may replace or remove these files, if they exist."""
    if ledger := _ledger.get():
        new = set(filter(None, map(_identity, paths))) - ledger.replaced
        _refuse_clash(ledger.inputs, new)
        ledger.replaced |= new


def _refuse_clash(inputs: list[Callable[[], Iterable[PathName]]], replaced: set[int]) -> None:
    for path in (path for paths in inputs for path in paths()) if replaced else ():
        if _identity(path) in replaced:
            raise RequestError(f"An output could replace the input {path}. Write it under another name.")


def _identity(path: PathName) -> int | None:
    try:
        found = os.stat(os.path.expanduser(path))  # noqa: PTH111, PTH116
    except (OSError, ValueError):
        return None
    # A new file may be given the number of one that was just replaced.
    return hash((found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns))


def _paths(value: Any) -> Iterator[PathName]:
    if isinstance(value, str | os.PathLike):
        yield value
    elif isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _paths(item)
    elif isinstance(file := getattr(value, "file", None), os.PathLike):  # a catalogue that was opened
        yield file
