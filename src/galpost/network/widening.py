"""The stored calibration of a model."""

from typing import Self

import numpy as np
from pydantic import model_validator

from ..core.validated import Positive, Settings


class Widening(Settings):
    """Factors on each target's posterior width at a few rising signal-to-noise ratios; empty for none."""

    signal_to_noise: tuple[Positive, ...] = ()
    factors: tuple[tuple[Positive, ...], ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.factors) != len(self.signal_to_noise):
            raise ValueError("its calibration needs one row of factors for each signal-to-noise")
        return self

    def at(self, signal_to_noise: np.ndarray) -> np.ndarray:
        """Return the factors for each galaxy, interpolated in the logarithm and constant beyond the ends."""
        if not self.factors:
            return np.ones((len(signal_to_noise), 1))
        places, knots = np.log1p(signal_to_noise), np.log1p(self.signal_to_noise)
        return np.column_stack(
            [np.interp(places, knots, column) for column in zip(*self.factors, strict=True)]
        )
