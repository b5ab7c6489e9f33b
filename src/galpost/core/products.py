"""Products of small matrices, by one kernel that reads its inputs where they lie.

BLAS would need them copied out and rearranged at every call, which at these sizes takes as long as the
product. Its rounding may also depend on a row's place and on the number of threads.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, register_jitable

from .jit import kernel

# A tile's sums fill twelve vector registers, and the smallest processors have sixteen.
_LANES = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8
_ROWS, _VECTORS = 6, 2
COLUMNS = _VECTORS * _LANES
_BLOCK = 16 * _ROWS  # rows whose inputs stay in the cache while every panel of weights passes over them


@register_jitable
def aligned(rows: int, columns: int) -> np.ndarray:
    """Return an empty array that starts on a cache line, so that no vector straddles two."""
    store = np.empty(rows * columns + 16, np.float32)
    first = 16 - np.int64(store.ctypes.data % 64 // 4)
    return store[first : first + rows * columns].reshape(rows, columns)


@register_jitable
def in_whole_tiles(count: int) -> np.ndarray:
    """Return the numbers below `count`, with the last repeated until they fill a tile."""
    return np.minimum(np.arange(-(-count // _ROWS) * _ROWS), count - 1)


@kernel
def as_panels(rows: np.ndarray) -> np.ndarray:
    """Return the `panels` whose columns of weights are these rows, with no constants."""
    count, length = -(-len(rows) // COLUMNS), rows.shape[1]
    panels = aligned(count * (1 + length), COLUMNS).reshape(count, -1, COLUMNS)
    flat = panels.reshape(-1)
    for index in range(len(flat)):
        flat[index] = 0
    for panel in range(count):
        some = rows[panel * COLUMNS : (panel + 1) * COLUMNS]
        for tap in range(length):
            for column in range(len(some)):
                panels[panel, 1 + tap, column] = some[column, tap]
    return panels


@kernel
def product(rows: np.ndarray, panels: np.ndarray) -> np.ndarray:
    """Return the product of a matrix and some panels, whose spare columns it has too."""
    result, places = aligned(len(rows), len(panels) * COLUMNS), in_whole_tiles(len(rows))
    multiply(rows.reshape(-1), places * rows.shape[1], places, np.arange(rows.shape[1]), panels, result)
    return result


@kernel
def multiply(
    values: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    taps: np.ndarray,
    panels: np.ndarray,
    result: np.ndarray,
) -> None:
    """For each start, sum the flat `values` at ``start + taps`` with each column of weights.

    Args:
        values: Float32.
        starts: As many as `in_whole_tiles` gives.
        places: The row of the result for each.
        taps: Offsets from a start.
        panels: `aligned`, shape ``(panels, 1 + taps, COLUMNS)``: a constant, and then each tap's weights.
        result: `aligned`, with `COLUMNS` columns for each panel.
    """
    for first in range(0, len(starts), _BLOCK):
        for panel in range(len(panels)):
            for row in range(first, min(first + _BLOCK, len(starts)), _ROWS):
                _tile((values, starts, places, taps, panels, result), panel, row)  # type: ignore[call-arg]


@intrinsic
def _tile(_: Any, arrays: Any, panel: Any, row: Any) -> Any:
    """Fill in `_ROWS` rows of one panel's columns. Numba has no vector type, so this is written for LLVM."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, starts, places, taps, panels, result = (
            context.make_array(kind)(context, builder, builder.extract_value(arguments[0], index))
            for index, kind in enumerate(signature.args[0])
        )
        panel, row = arguments[1:]
        vector, number = ir.VectorType(ir.FloatType(), _LANES), row.type
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), _LANES), None)

        def moved(pointer: Any, count: Any, step: Any = number(1)) -> Any:  # noqa: B008
            return builder.gep(pointer, [builder.mul(count, step)])

        def vectors(pointer: Any) -> list[Any]:
            pointer = builder.bitcast(pointer, vector.as_pointer())
            return [moved(pointer, number(index)) for index in range(_VECTORS)]

        rows = [builder.add(row, number(index)) for index in range(_ROWS)]
        windows = [moved(values.data, builder.load(moved(starts.data, one))) for one in rows]
        bias = moved(panels.data, builder.mul(panel, builder.extract_value(panels.shape, 1)), number(COLUMNS))
        sums = [
            [cgutils.alloca_once_value(builder, builder.load(one)) for one in vectors(bias)] for _ in rows
        ]
        # Successive tiles take turns to fetch the halves of the next panel, which would otherwise stall.
        half = builder.and_(builder.udiv(row, number(_ROWS)), number(1))
        ahead = moved(
            moved(bias, taps.nitems, number(COLUMNS)), builder.mul(half, taps.nitems), number(_LANES)
        )
        with cgutils.for_range(builder, taps.nitems) as loop:
            tap = builder.load(moved(taps.data, loop.index))
            line = moved(bias, builder.add(loop.index, number(1)), number(COLUMNS))
            weights = [builder.load(one) for one in vectors(line)]
            _prefetch(builder, moved(ahead, loop.index, number(_LANES)))
            for window, totals in zip(windows, sums, strict=True):
                value = builder.insert_element(vector(None), builder.load(moved(window, tap)), number(0))
                spread = builder.shuffle_vector(value, value, first_lane)
                for weight, total in zip(weights, totals, strict=True):
                    term = builder.fmul(spread, weight, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        corner, width = moved(result.data, panel, number(COLUMNS)), builder.extract_value(result.shape, 1)
        for one, totals in zip(rows, sums, strict=True):
            line = moved(corner, builder.load(moved(places.data, one)), width)
            for total, place in zip(totals, vectors(line), strict=True):
                builder.store(builder.load(total), place)

    return types.void(arrays, panel, row), generate


def _prefetch(builder: Any, pointer: Any) -> None:
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, word(0), word(2), word(1)])  # to read, into the second cache, as data
