"""The name, unit, range and transform of every measured quantity."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Transform = Literal["linear", "log", "logit", "fraction"]
Scaling = Literal["none", "length", "flux"]

MAGNITUDES_PER_LOG_FLUX = -2.5 / np.log(10)
LEVELS = {"68": 0.6827, "95": 0.9545, "99": 0.9973}
"""The probability inside each interval, by the suffix of its columns."""


@dataclass(frozen=True)
class Quantity:
    """A number measured for each galaxy.

    Attributes:
        name: The catalogue's column.
        transform: Leads to the latent axis on which posteriors are Gaussian mixtures. It sets the range:
            ``log`` is positive, ``logit`` lies strictly between 0 and 1, and ``fraction`` is a linear
            axis clipped to [0, 1], so that exactly 0 and exactly 1 have a probability.
        scaling: Whether it is proportional to the pixel scale or to the image's units. Needs ``log``.
        unit: As Astropy spells it.
        description: One line, for the catalogue's metadata.
    """

    name: str
    transform: Transform = "linear"
    scaling: Scaling = "none"
    unit: str = ""
    description: str = ""

    def to_latent(self, values: np.ndarray) -> np.ndarray:
        if self.transform == "log":
            return np.log(values)
        if self.transform == "logit":
            inside = np.clip(values, 1e-3, 1 - 1e-3)
            return np.log(inside / (1 - inside))
        return np.asarray(values)

    def stretch(self, values: np.ndarray) -> np.ndarray:
        """Return how fast the quantity changes along its latent axis, which converts densities."""
        if self.transform == "log":
            return values
        return values * (1 - values) if self.transform == "logit" else np.ones_like(values)

    def from_latent(self, latent: np.ndarray) -> np.ndarray:
        if self.transform == "log":
            return np.exp(latent)
        if self.transform == "logit":
            return 0.5 + 0.5 * np.tanh(latent / 2)
        return np.clip(latent, 0, 1) if self.transform == "fraction" else latent


BT = Quantity("bt", "fraction", description="Bulge share of the light")
RE = Quantity("re_arcsec", "log", "length", "arcsec", "Radius of the circle that holds half the light")
RE_MAJOR = Quantity("re_major_arcsec", "log", "length", "arcsec", "Semi-major axis of the half-light ellipse")
AXIS_RATIO = Quantity("axis_ratio", "logit", description="Light-weighted minor-to-major ratio")
FLUX = Quantity("flux", "log", "flux", description="Total flux in the image's units")
MAG = Quantity("mag", unit="mag", description="Total magnitude, zeropoint - 2.5 log10(flux)")

STRUCTURE = (BT, RE, RE_MAJOR, AXIS_RATIO, FLUX)
"""The axes of the standard posterior. `MAG` follows from `FLUX`."""


def log_units(axes: tuple[Quantity, ...], length: np.ndarray, flux: np.ndarray) -> np.ndarray:
    """Return the shift of each latent axis for units of length and flux, shape ``(rows, axes)``."""
    logs = {"none": np.zeros(len(length)), "length": np.log(length), "flux": np.log(flux)}
    return np.column_stack([logs[axis.scaling] for axis in axes])


def reported(axes: tuple[Quantity, ...]) -> tuple[Quantity, ...]:
    """Return the quantities that a catalogue gives for a posterior with these axes."""
    return (*axes, MAG) if any(axis.name == FLUX.name for axis in axes) else axes
