"""The round Sérsic profile of unit flux and half-light radius: its Fourier transform and growth curve."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ..core.jit import kernel

INDEX_RANGE = (0.3, 8.0)
_INDEX_STEP = 0.06
_FIRST_LOG_INDEX = math.log(INDEX_RANGE[0]) - _INDEX_STEP
_INDEX_COUNT = math.ceil(math.log(INDEX_RANGE[1] / INDEX_RANGE[0]) / _INDEX_STEP) + 4
_INDICES = np.exp(_FIRST_LOG_INDEX + _INDEX_STEP * np.arange(_INDEX_COUNT))[:, None]

# A curve is tabulated at the float32 numbers whose low bits are zero, 32 to an octave. The bits of an
# argument then give its node and the fraction to the next one, with no logarithm.
_FRACTION_BITS = 18
_SMALLEST, _LARGEST = np.float32(2.0**-28), np.float32(2.0**26)
_FIRST_NODE = int(_SMALLEST.view(np.int32)) >> _FRACTION_BITS
_NODE_COUNT = (int(_LARGEST.view(np.int32)) >> _FRACTION_BITS) - _FIRST_NODE + 2


class SersicTables(NamedTuple):
    """Curves for a ladder of Sérsic indices, each of shape ``(indices, nodes)``.

    Attributes:
        transform: The Fourier transform against the squared wavenumber.
        slope: Its derivative with respect to the logarithm of the radius.
        growth: The share of the light inside a circle against its squared radius.
    """

    transform: np.ndarray
    slope: np.ndarray
    growth: np.ndarray


def nodes() -> np.ndarray:
    """Return the arguments at which every curve is tabulated."""
    return ((np.arange(_NODE_COUNT, dtype=np.int32) + _FIRST_NODE) << _FRACTION_BITS).view(np.float32)


@cache
def tables() -> SersicTables:
    """Compute the tables, the transform by a fast Hankel transform."""
    from scipy import fft, special

    index, steepness = _INDICES, special.gammaincinv(2 * _INDICES, 0.5)
    log_radius, step = np.linspace(-26, 26, 8192, retstep=True)
    log_peak = 2 * index * np.log(steepness) - np.log(index) - special.gammaln(2 * index)
    ring_light = np.exp(log_peak + log_radius - steepness * np.exp(log_radius / index))
    transforms = fft.fht(ring_light, step, mu=0) / np.exp(log_radius)
    log_nodes = np.log(nodes().astype(float)) / 2
    transform = np.array([np.interp(log_nodes, log_radius, curve) for curve in transforms])
    growth = special.gammainc(2 * index, steepness * np.exp(log_nodes / index))
    slope = np.gradient(transform, log_nodes, axis=1)
    return SersicTables(*(curves.astype(np.float32) for curves in (transform, slope, growth)))


def radii_holding(indices: np.ndarray, count: int) -> np.ndarray:
    """Return, for each index, the middle radii of `count` rings of equal light, to 0.5%."""
    position = (np.log(indices) - _FIRST_LOG_INDEX) / _INDEX_STEP
    row, table = position.astype(int), _log_ring_radii(count)
    return np.asarray(np.exp(table[row] + (position - row)[:, None] * (table[row + 1] - table[row])))


@cache
def _log_ring_radii(count: int) -> np.ndarray:
    from scipy.special import gammaincinv

    shares = (np.arange(count) + 0.5) / count
    return np.asarray(_INDICES * np.log(gammaincinv(2 * _INDICES, shares) / gammaincinv(2 * _INDICES, 0.5)))


@kernel
def curve_for(table: np.ndarray, index: float) -> np.ndarray:
    """Interpolate a table to one Sérsic index within `INDEX_RANGE`, cubically in its logarithm."""
    row, t = _place_index(index)
    before, after = -t * (t - 1) * (t - 2) / 6, (t + 1) * t * (t - 1) / 6
    return _blend(table, row, before, (t + 1) * (t - 1) * (t - 2) / 2, -(t + 1) * t * (t - 2) / 2, after)


@kernel
def index_slope_for(table: np.ndarray, index: float) -> np.ndarray:
    """Return the derivative of `curve_for` with respect to the logarithm of the index."""
    row, t = _place_index(index)
    square, rate = 3 * t * t, 1 / (6 * _INDEX_STEP)
    before, after = (6 * t - 2 - square) * rate, (square - 1) * rate
    return _blend(table, row, before, 3 * (square - 4 * t - 1) * rate, 3 * (2 * t + 2 - square) * rate, after)


@kernel
def _place_index(index: float) -> tuple[int, float]:
    position = (math.log(index) - _FIRST_LOG_INDEX) / _INDEX_STEP
    row = min(max(int(position), 1), _INDEX_COUNT - 3)
    return row, position - row


@kernel
def _blend(table: np.ndarray, row: int, before: float, low: float, high: float, after: float) -> np.ndarray:
    curve = np.empty(_NODE_COUNT, np.float32)
    for node in range(_NODE_COUNT):
        inner = np.float32(low) * table[row, node] + np.float32(high) * table[row + 1, node]
        outer = np.float32(before) * table[row - 1, node] + np.float32(after) * table[row + 2, node]
        curve[node] = inner + outer
    return curve


@kernel
def locate(argument: float | np.float32) -> tuple[np.uint32, np.float32]:
    """Return the node below an argument, and the fraction of the way to the next."""
    bits = np.float32(min(max(np.float32(argument), _SMALLEST), _LARGEST)).view(np.int32)
    fraction = np.float32(bits & ((1 << _FRACTION_BITS) - 1)) * np.float32(2.0**-_FRACTION_BITS)
    return np.uint32((bits >> _FRACTION_BITS) - _FIRST_NODE), fraction


@kernel
def look_up(curve: np.ndarray, argument: float | np.float32) -> np.float32:
    """Evaluate a curve at a squared wavenumber or squared radius."""
    node, fraction = locate(argument)
    return curve[node] + fraction * (curve[node + np.uint32(1)] - curve[node])


@kernel
def argument_at(curve: np.ndarray, value: float) -> float:
    """Undo `look_up`, for a rising curve."""
    low, high = 0, len(curve) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if curve[middle] < value else (low, middle)
    start = np.int32((low + _FIRST_NODE) << _FRACTION_BITS).view(np.float32)
    end = np.int32((high + _FIRST_NODE) << _FRACTION_BITS).view(np.float32)
    return start + (end - start) * (value - curve[low]) / (curve[high] - curve[low])


@kernel
def index_of_row(row: float) -> float:
    """Return the Sérsic index at a place along the tables' first axis."""
    return math.exp(_FIRST_LOG_INDEX + _INDEX_STEP * row)
