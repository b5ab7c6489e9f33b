"""An image's light on circles about a point, measured so that other sources do not disturb it."""

import math
from typing import NamedTuple

import numpy as np

from ..core.jit import kernel, reading_kernel
from .noise import median

RINGS_AN_OCTAVE = 4
_MOST_PAIRS = 32  # of opposite samples; the sky's ripples, not their noise, then limit a ring's level
_FEWEST_SAMPLES = 6  # for a median that one source cannot move


class Rings(NamedTuple):
    """The circles that lie on enough usable pixels.

    Attributes:
        level: The median on each.
        lopsidedness: Half the median difference between opposite points.
        top: The greatest light that two opposite points share.
    """

    radius: np.ndarray
    level: np.ndarray
    lopsidedness: np.ndarray
    top: np.ndarray


@reading_kernel
def value_at(image: np.ndarray, mask: np.ndarray, x: float, y: float) -> float:
    """Interpolate between four pixels; NaN if one is masked or off the image."""
    if not (0 <= x < image.shape[1] - 1 and 0 <= y < image.shape[0] - 1):
        return np.nan
    column, row = int(x), int(y)
    if mask[row, column] | mask[row, column + 1] | mask[row + 1, column] | mask[row + 1, column + 1]:
        return np.nan
    below = image[row, column] + (x - column) * (image[row, column + 1] - image[row, column])
    above = image[row + 1, column] + (x - column) * (image[row + 1, column + 1] - image[row + 1, column])
    return below + (y - row) * (above - below)


@kernel
def rings_about(
    image: np.ndarray, mask: np.ndarray, x: float, y: float, first: float, last: float, an_octave: int
) -> Rings:
    """Measure circles with radii from `first` to at most `last`."""
    most = max(int(an_octave * math.log2(last / first)) + 1, 0)
    found, count = np.zeros((4, most)), 0
    values, differences = np.empty(2 * _MOST_PAIRS), np.empty(_MOST_PAIRS)
    for ring in range(most):
        radius = first * 2 ** (ring / an_octave)
        pairs, seen, paired, top = min(int(2 * radius) + 4, _MOST_PAIRS), 0, 0, -np.inf
        place, turn = complex(radius), complex(math.cos(math.pi / pairs), math.sin(math.pi / pairs))
        for _ in range(pairs):
            here = value_at(image, mask, x + place.real, y + place.imag)
            there = value_at(image, mask, x - place.real, y - place.imag)
            place *= turn
            for value in (here, there):
                if not math.isnan(value):
                    values[seen], seen = value, seen + 1
            if not math.isnan(here - there):
                differences[paired], paired = abs(here - there) / 2, paired + 1
                top = max(top, min(here, there))
        if seen >= min(_FEWEST_SAMPLES, pairs // 2):
            level = median(values[:seen])
            found[0, count], found[1, count], found[3, count] = radius, level, max(top, level)
            found[2, count] = median(differences[:paired]) if paired else 0.0
            count += 1
    return Rings(found[0, :count], found[1, :count], found[2, :count], found[3, :count])
