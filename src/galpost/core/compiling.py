"""Numba's compiler, without the work that galpost's kernels have no use for.

Numba would optimise each kernel and turn it into machine code on its own, with wrappers for Python and for C,
and then do all of that again inside every kernel that calls it.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.targetconfig import ConfigStack

_OPTIONS = {
    "nopython": True,
    # Sums may be reordered so that loops vectorise, but NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}


class Kernel(CPUDispatcher):
    """A compiled function. Other kernels call a twin of it, which is compiled only as a part of them."""

    makes_arrays = True

    def __init__(self, function: Any, *_: Any) -> None:
        super().__init__(function, {}, dict(_OPTIONS), _Compiler)

    @cached_property
    def _twin(self) -> CPUDispatcher:
        return _Twin(self.py_func, {}, _OPTIONS | {"no_cpython_wrapper": True, "_nrt": self.makes_arrays})

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._twin)


class _Twin(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile it again for each constant that it is called with."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class _Compiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        """Give `_Library` to all that this kernel calls, Numba's own functions too. A lock is held."""
        codegen = self.state.targetctx.codegen()
        usual, codegen._library_class = codegen._library_class, _Library
        try:
            with _garbage_left():
                return super().compile_extra(function)
        finally:
            codegen._library_class = usual


@contextmanager
def _garbage_left() -> Iterator[None]:
    """Leave the compiler's million objects to the next full collection, which a short run never makes."""
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # which makes them the oldest
        if collects:
            gc.enable()


class _Library(JITCodeLibrary):
    """One function's code. Unless Python can call it, it is left as it is for its callers to take in."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._is_whole = not getattr(ConfigStack.top_or_none(), "no_cpython_wrapper", False)

    @property
    def codegen(self) -> Any:
        """A part has no address of its own, at which Numba could store its environment."""
        return self._codegen if self._is_whole else SimpleNamespace(set_env=lambda *_: None)

    def _optimize_functions(self, module: Any) -> None:
        """Leave that to the whole kernel's turn."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        if self._is_whole:
            # Kernels that shared their parts would round differently by which of them was loaded first.
            # A private part is also inlined more readily.
            for function in self._final_module.functions:
                if function.linkage.name == "linkonce_odr":
                    function.linkage = "internal"
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_whole:
            super()._finalize_final_module()
        self._finalized = True
