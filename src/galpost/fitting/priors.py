"""The form of a prior, and how one is put together. `beliefs` holds those of each model."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..core.jit import kernel
from .linear import inner
from .model import ANGLE, BT, BULGE, DISK, INDEX, RADIUS

SlotLimits = Mapping[int, tuple[float, float]]
ANY = (-math.inf, math.inf)

_DEGREES = 4.0  # of a heavy tail: clear data can overrule it, and noise cannot
TAILED_AREA = 8 / 3
"""The area under such a prior with a peak of 1, over its scale."""
# A bulge is the compact component. Its radius is at most this much of the disk's, unless its index is so high
# that it still outshines the disk at the centre. A bulge that has all the light must have such an index too,
# or it would be a disk by another name.
_LARGEST_BULGE, _CUSPY_INDEX = math.log(0.75), math.log(2.2)
_TIGHTENING = 0.8  # below that index the limit falls as this power of it: to 0.4 for an exponential
_WALL_WIDTH = 0.04
_GAP = 0.002  # of a share's range; a component with no light would leave its shape without a slope


class Priors(NamedTuple):
    """A Gaussian times Student's distributions, cut off by bounds. Equal bounds fix a parameter.

    Attributes:
        tails: The scale of Student's distribution about each mean; 0 for none.
        stride: A change in each parameter beyond which the model is far from linear.
        leeway: How fast the log of the bulge's largest radius grows with that of its index; NaN for no limit.
        flattest: The log of the least index of a bulge that has little of the light; NaN for no limit.
    """

    mean: np.ndarray
    precision: np.ndarray
    tails: np.ndarray
    low: np.ndarray
    high: np.ndarray
    stride: np.ndarray
    leeway: float = math.nan
    flattest: float = math.nan

    @classmethod
    def fixed_at(cls, values: np.ndarray, stride: np.ndarray) -> "Priors":
        return cls(
            values.copy(), np.zeros(2 * values.shape), 0 * values, values.copy(), values.copy(), stride
        )

    def copy(self) -> "Priors":
        return Priors(
            self.mean.copy(),
            self.precision.copy(),
            self.tails.copy(),
            self.low.copy(),
            self.high.copy(),
            *self[5:],
        )

    def count_free(self) -> int:
        return int(np.count_nonzero(self.low < self.high))

    def free(
        self, slot: int, width: float, bounds: tuple[float, float] = ANY, mean: float | None = None
    ) -> None:
        """Give a parameter a Gaussian prior, about its present value unless `mean` is given."""
        self.low[slot], self.high[slot] = bounds
        self.precision[slot, slot] = width**-2
        if mean is not None:
            self.mean[slot] = mean

    def free_near(self, slot: int, width: float, reach: float) -> None:
        self.free(slot, width, (self.mean[slot] - reach, self.mean[slot] + reach))

    def free_with_tails(self, slot: int, scale: float, bounds: tuple[float, float], mean: float) -> None:
        self.free(slot, math.inf, bounds, mean)
        self.tails[slot] = scale

    def tie(
        self, slot: int, other: int, difference: float, width: float, bounds: tuple[float, float] = ANY
    ) -> None:
        """Make `slot` exceed `other` by about `difference`."""
        self.free(slot, width, bounds, self.mean[other] + difference)
        self.precision[other, other] += width**-2
        self.precision[slot, other] = self.precision[other, slot] = -(width**-2)

    def limit(self, limits: SlotLimits) -> None:
        """Apply a user's limits. Each replaces the parameter's prior by one that is nearly flat within it."""
        mean, precision = self.mean, self.precision
        for slot, (low, high) in limits.items():
            if slot in (DISK + ANGLE, BULGE + ANGLE):
                turn = math.pi * round((mean[slot] - (low + high) / 2) / math.pi)
                low, high = low + turn, high + turn
            for other in np.flatnonzero(precision[slot] < 0):
                precision[other, other] = max(precision[other, other] + precision[slot, other], 1.0)
                precision[slot, other] = precision[other, slot] = 0.0
            self.tails[slot] = 0
            self.free(slot, (high - low) or 1.0, (low, high), min(max(mean[slot], low), high))


@kernel
def _walls(prior: Priors, values: np.ndarray, slopes: np.ndarray) -> tuple[float, float]:
    """Return by how many widths the bulge is too large, and too flat, and fill in the slopes of those."""
    index, bt = values[BULGE + INDEX], min(max(values[BT], 0.0), 1.0)
    cuspy, rise = index - _CUSPY_INDEX, _CUSPY_INDEX - prior.flattest
    leeway = prior.leeway if cuspy > 0 else _TIGHTENING + 0 * prior.leeway
    large = (values[BULGE + RADIUS] - values[DISK + RADIUS] - _LARGEST_BULGE - leeway * cuspy) / _WALL_WIDTH
    flat = (prior.flattest + rise * bt - index) / _WALL_WIDTH
    if large > 0:
        slopes[0, BULGE + RADIUS], slopes[0, DISK + RADIUS] = 1 / _WALL_WIDTH, -1 / _WALL_WIDTH
        slopes[0, BULGE + INDEX] = -leeway / _WALL_WIDTH
    if flat > 0:
        slopes[1, BULGE + INDEX], slopes[1, BT] = -1 / _WALL_WIDTH, rise * (0 < bt < 1) / _WALL_WIDTH
    return large if large > 0 else 0.0, flat if flat > 0 else 0.0


@kernel
def add_prior(
    prior: Priors, values: np.ndarray, free: np.ndarray, downhill: np.ndarray, curvature: np.ndarray
) -> float:
    """Return minus the logarithm of a prior whose peak is 1, and add its part to the normal equations."""
    offset, walls = values - prior.mean, np.zeros((2, len(values)))
    beyond = _walls(prior, values, walls)
    cost = (beyond[0] ** 2 + beyond[1] ** 2) / 2
    for row, slot in enumerate(free):
        pull = inner(prior.precision[slot], offset)
        cost += offset[slot] * pull / 2
        downhill[row] -= pull + beyond[0] * walls[0, slot] + beyond[1] * walls[1, slot]
        for column, other in enumerate(free):
            curvature[row, column] += (
                prior.precision[slot, other]
                + walls[0, slot] * walls[0, other]
                + walls[1, slot] * walls[1, other]
            )
        if prior.tails[slot]:
            spread = _DEGREES * prior.tails[slot] ** 2
            cost += (_DEGREES + 1) / 2 * math.log1p(offset[slot] ** 2 / spread)
            stiffness = (_DEGREES + 1) / (spread + offset[slot] ** 2)
            downhill[row] -= stiffness * offset[slot]
            curvature[row, row] += stiffness
    return cost


@kernel
def prior_costs(prior: Priors, batch: np.ndarray) -> np.ndarray:
    """Return `add_prior` for each row of parameters; infinity beyond a bound."""
    free, costs = np.flatnonzero(prior.low < prior.high), np.empty(len(batch))
    downhill, curvature = np.zeros(len(free)), np.zeros((len(free), len(free)))
    for row, values in enumerate(batch):
        costs[row] = add_prior(prior, values, free, downhill, curvature)
        for slot in free:
            if not prior.low[slot] <= values[slot] <= prior.high[slot]:
                costs[row] = np.inf
    return costs


class Slice(NamedTuple):
    """One of the bell-shaped parts that add up to the flat prior of a share."""

    centre: float
    width: float
    low: float
    high: float
    log_height: float = 0.0

    @property
    def is_pure(self) -> bool:
        """Whether it lies beyond 0 or 1, and so stands for exactly that value."""
        return not 0 < self.centre < 1

    def area(self) -> float:
        low, high = (
            math.erf((end - self.centre) / self.width / math.sqrt(2)) for end in (self.low, self.high)
        )
        return self.width * math.sqrt(math.pi / 2) * (high - low)


@lru_cache(maxsize=64)
def slices_of(low: float, high: float, count: int) -> tuple[Slice, ...]:
    """Cover a share's flat prior with `count` slices from 0 to 1, and one beyond each end it passes."""
    if low == high:
        return (Slice(low, 1.0, low, high),)
    groups = [[Slice((a + b) / 2, (b - a) / 4, a, b)] for a, b in ((low, 0.0), (1.0, high)) if a < b]
    low, high = max(low, 0.0), min(high, 1.0)
    if low < high:
        # Bells of this width, at this spacing, add up to within a few percent of flat.
        span, gap = (high - low) / (count - 0.6), _GAP * (high - low)
        groups.insert(
            0, [Slice(low + span * (0.2 + step), 0.56 * span, low + gap, high - gap) for step in range(count)]
        )
    heights = [
        math.log((parts[0].high - parts[0].low) / sum(part.area() for part in parts)) for parts in groups
    ]
    return tuple(
        part._replace(log_height=height)
        for parts, height in zip(groups, heights, strict=True)
        for part in parts
    )
