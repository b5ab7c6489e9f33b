"""Medians, modes, moments and highest-density intervals of transformed 1-D Gaussian mixtures.

They are integrated on a grid rather than sampled, so they carry no Monte Carlo noise.
"""

import math

import numpy as np

from .jit import kernel
from .quantities import Quantity

FRACTION_BINS = 100
_NODES = 161
_NEGLIGIBLE_WEIGHT = 1e-5


def summarise(
    quantity: Quantity, weights: np.ndarray, means: np.ndarray, widths: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Summarise ``(rows, components)`` mixtures on the latent axis of `quantity`, in its own units.

    Returns:
        For each row: median, mode, mean, standard deviation, then the ends of an interval for each level.
    """
    nodes = _place_nodes(weights, means, widths)
    cumulative = cumulative_probability(weights, means, widths, nodes)
    summary = _summarise_grids(quantity.from_latent(nodes), cumulative, levels)
    if quantity.transform == "fraction":
        inner_edges = np.tile((np.arange(FRACTION_BINS) + 0.5) / FRACTION_BINS, (len(nodes), 1))
        _rebin_fraction(cumulative_probability(weights, means, widths, inner_edges), levels, summary)
    return summary


@kernel
def cumulative_probability(
    weights: np.ndarray, means: np.ndarray, widths: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """Return each row's probability below each of its latent `nodes`."""
    below = np.zeros(nodes.shape)
    for row in range(len(nodes)):
        for part in range(weights.shape[1]):
            weight, mean, rate = weights[row, part], means[row, part], math.sqrt(0.5) / widths[row, part]
            for node in range(nodes.shape[1]):
                z = (nodes[row, node] - mean) * rate
                if z > 4.5:
                    below[row, node] += weight
                elif not z < -4.5:
                    below[row, node] += weight * 0.5 * (1 + math.erf(z))
    return below


@kernel
def _place_nodes(weights: np.ndarray, means: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Span every component, with the nodes closest together at the tallest."""
    nodes = np.empty((len(weights), _NODES))
    for row in range(len(weights)):
        tallest, low, high = 0, np.inf, -np.inf
        for part in range(weights.shape[1]):
            if weights[row, part] * widths[row, tallest] > weights[row, tallest] * widths[row, part]:
                tallest = part
            if weights[row, part] > _NEGLIGIBLE_WEIGHT:
                low = min(low, means[row, part] - 5 * widths[row, part])
                high = max(high, means[row, part] + 5 * widths[row, part])
        centre, scale = means[row, tallest], 2 * widths[row, tallest]
        first, last = math.asinh((low - centre) / scale), math.asinh((high - centre) / scale)
        growth, ratio = math.exp(first), math.exp((last - first) / (_NODES - 1))
        for node in range(_NODES):
            nodes[row, node] = centre + scale * (growth - 1 / growth) / 2
            growth *= ratio
    return nodes


@kernel
def _at(values: np.ndarray, position: float) -> float:
    index = min(int(position), len(values) - 2)
    return values[index] + (position - index) * (values[index + 1] - values[index])


@kernel
def _position_of(cumulative: np.ndarray, probability: float, start: int) -> float:
    index = start
    while index < len(cumulative) - 2 and cumulative[index + 1] < probability:
        index += 1
    step = max(cumulative[index + 1] - cumulative[index], 1e-300)
    return index + min((probability - cumulative[index]) / step, 1.0)


@kernel
def _position_of_minimum(values: np.ndarray, count: int) -> float:
    """Locate the least of the first `count` values, between nodes by a parabola."""
    best = 0
    for index in range(count):
        if values[index] < values[best]:
            best = index
    if best == 0 or best == count - 1:
        return float(best)
    curvature = values[best - 1] - 2 * values[best] + values[best + 1]
    return best + 0.5 * (values[best - 1] - values[best + 1]) / max(curvature, 1e-300)


@kernel
def _summarise_grids(grids: np.ndarray, cumulatives: np.ndarray, levels: np.ndarray) -> np.ndarray:
    summary = np.full((len(grids), 4 + 2 * len(levels)), np.nan)
    work = np.empty(_NODES)
    for row in range(len(grids)):
        values, cumulative = grids[row], cumulatives[row]
        total = cumulative[-1] - cumulative[0]
        if not (total > 0.5 and np.isfinite(values[-1] - values[0])):
            continue
        median = _at(values, _position_of(cumulative, 0.5, 0))
        shift = square = 0.0
        for cell in range(_NODES - 1):
            share = (cumulative[cell + 1] - cumulative[cell]) / total
            offset = (values[cell] + values[cell + 1]) / 2 - median
            shift += share * offset
            square += share * offset**2
            # A transform can squeeze a far tail into a spike that holds no probability to speak of.
            work[cell] = -share / max(values[cell + 1] - values[cell], 1e-300) if share > 1e-4 else 0.0
        summary[row, 0] = median
        summary[row, 1] = _at(values, _position_of_minimum(work, _NODES - 1) + 0.5)
        summary[row, 2] = median + shift
        summary[row, 3] = math.sqrt(max(square - shift**2, 0.0))
        for index in range(len(levels)):
            count, end = 0, 0.0
            while count < _NODES and cumulative[count] + levels[index] <= cumulative[-1]:
                end = _position_of(cumulative, cumulative[count] + levels[index], int(end))
                work[count] = _at(values, end) - values[count]
                count += 1
            start = _position_of_minimum(work, count)
            end = _position_of(cumulative, _at(cumulative, start) + levels[index], 0)
            summary[row, 4 + 2 * index] = _at(values, start)
            summary[row, 5 + 2 * index] = _at(values, end)
    return summary


@kernel
def _rebin_fraction(inner: np.ndarray, levels: np.ndarray, summary: np.ndarray) -> None:
    """Replace the mode and intervals by those of a histogram, in which point masses have a height."""
    below = np.zeros(FRACTION_BINS + 2)
    below[-1] = 1.0
    for row in range(len(inner)):
        if np.isnan(summary[row, 0]):
            continue
        for edge in range(FRACTION_BINS):
            below[edge + 1] = inner[row, edge]
        first, last = _shortest_run(below, 1e-9)
        summary[row, 1] = first / FRACTION_BINS
        for index in range(len(levels)):
            first, last = _shortest_run(below, levels[index])
            summary[row, 4 + 2 * index] = max(first - 0.5, 0.0) / FRACTION_BINS
            summary[row, 5 + 2 * index] = min(last + 0.5, FRACTION_BINS) / FRACTION_BINS


@kernel
def _shortest_run(below: np.ndarray, level: float) -> tuple[int, int]:
    """Return the first and last of the fewest adjacent bins that hold `level`; the fuller run wins a tie."""
    best_first, best_last, best_held, last = 0, len(below) - 2, 0.0, 0
    for first in range(len(below) - 1):
        last = max(last, first)
        while last < len(below) - 2 and below[last + 1] - below[first] < level:
            last += 1
        held, saved = below[last + 1] - below[first], (best_last - best_first) - (last - first)
        if held >= level and (saved > 0 or (saved == 0 and held > best_held)):
            best_first, best_last, best_held = first, last, held
    return best_first, best_last
