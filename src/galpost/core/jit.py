"""Compilation settings for the numerical kernels."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered so that loops vectorise, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep the machine code on disk."""
    return cast(Function, numba.njit(cache=True, fastmath=_FAST_MATH, error_model="numpy")(function))
