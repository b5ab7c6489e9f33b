"""Single random numbers, without the overhead of NumPy's array-valued methods."""

import math
import random
from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np


class _Weighted(Protocol):
    @property
    def weight(self) -> float: ...


Weighted = TypeVar("Weighted", bound=_Weighted)


class Dice(random.Random):
    """A seeded source of scalars, with a NumPy generator, `arrays`, beside it."""

    def __init__(self, *keys: int) -> None:
        self.arrays = np.random.default_rng(keys)
        super().__init__(int(self.arrays.integers(2**63)))

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def log_uniform(self, low: float, high: float) -> float:
        return low * (high / low) ** self.random()

    def angle(self) -> float:
        return self.uniform(-math.pi, math.pi)

    def pick(self, options: Sequence[Weighted]) -> Weighted:
        return self.choices(options, [option.weight for option in options])[0]

    def magnitude(self, bright: float, faint: float, slope: float) -> float:
        """Draw from counts that rise by `slope` dex a magnitude."""
        if not slope:
            return self.uniform(bright, faint)
        return bright + math.log10(self.uniform(1, 10 ** (slope * (faint - bright)))) / slope
