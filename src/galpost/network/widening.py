"""The stored calibration of a model."""

from typing import Self

import numpy as np
from pydantic import model_validator

from ..core.validated import Positive, Settings


class Widening(Settings):
    """Factors on each target's posterior width.

    Attributes:
        signal_to_noise: A few rising values; empty for no widening.
        factors: A row for each.
        exact_psf: If not empty, the row for galaxies whose PSF is stated to be exact, however bright.
    """

    signal_to_noise: tuple[Positive, ...] = ()
    factors: tuple[tuple[Positive, ...], ...] = ()
    exact_psf: tuple[Positive, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.factors) != len(self.signal_to_noise):
            raise ValueError("its calibration needs one row of factors for each signal-to-noise")
        return self

    def at(self, signal_to_noise: np.ndarray, psf_error: np.ndarray) -> np.ndarray:
        """Return the factors for each galaxy, interpolated in the logarithm and constant beyond the ends."""
        if not self.factors:
            return np.ones((len(signal_to_noise), 1))
        places, knots = np.log1p(signal_to_noise), np.log1p(self.signal_to_noise)
        usual = np.column_stack([np.interp(places, knots, column) for column in np.transpose(self.factors)])
        return np.where(psf_error[:, None] == 0, self.exact_psf or usual, usual)
