"""Simulated PSFs, and the errors that a survey's model of them makes."""

import math
from typing import NamedTuple

import numpy as np

from .draws import Dice


class Seeing(NamedTuple):
    """A Moffat core inside a wider, displaced Moffat halo, each with its own elongation.

    Attributes:
        fwhm: Of the core, in pixels, before the pixel response.
        stretch: The core's and the halo's ellipticity, as complex numbers.
        halo_shift: In units of `fwhm`.
        aberrations: The strength and direction of one- to four-fold patterns, near the core and further out.
        rings: The depth, frequency and phase of a radial ripple.
        centre: Offset from the image's middle, in pixels.
        shape: The image's rows and columns.
        taper: The width, in pixels, over which it fades to zero at a circular edge; 0 for a square edge.
    """

    fwhm: float
    core_slope: float
    halo_share: float
    halo_width: float
    halo_slope: float
    stretch: tuple[complex, complex]
    halo_shift: complex
    aberrations: np.ndarray
    rings: tuple[float, float, float]
    centre: complex
    shape: tuple[int, int]
    taper: float

    def image(self) -> np.ndarray:
        """Return the PSF, integrated over pixels and summing to 1."""
        factor = 3 if self.fwhm < 3 else 2
        y, x = ((np.arange(side * factor, dtype=np.float32) + 0.5) / factor - side / 2 for side in self.shape)
        place = (x + 1j * y[:, None] - self.centre) / self.fwhm
        halo = _moffat((place - self.halo_shift) / self.halo_width, self.halo_slope, self.stretch[1])
        light = (1 - self.halo_share) * _moffat(
            place, self.core_slope, self.stretch[0]
        ) + self.halo_share * halo
        radius, (depth, frequency, phase) = abs(place), self.rings
        pattern = depth * np.sin(frequency * np.log1p(radius) + phase)
        for scale, strengths in zip((0.7, 2.0), self.aberrations, strict=True):
            direction = place / np.hypot(radius, scale)
            pattern += (direction * np.polyval(strengths, direction)).real
        light *= np.exp(pattern)
        if self.taper:
            light *= np.clip((min(self.shape) / 2 - radius * self.fwhm) / self.taper, 0, 1)
        pixels = light.reshape(self.shape[0], factor, self.shape[1], factor).sum((1, 3))
        return (pixels / pixels.sum()).astype(np.float32)


def _moffat(place: np.ndarray, slope: float, stretch: complex) -> np.ndarray:
    sheared = place - stretch * place.conj()
    light = (1 + 4 * (2 ** (1 / slope) - 1) * (sheared.real**2 + sheared.imag**2)) ** -slope
    return light / light.sum()


def _scatter(dice: Dice, width: float) -> complex:
    return complex(dice.gauss(0, width), dice.gauss(0, width))


def draw_seeing(dice: Dice, fwhm: float) -> Seeing:
    """Draw a PSF whose image has about this FWHM in pixels."""
    side = dice.choice((41, 43, 43, dice.randint(19, 65)))
    side = max(side, math.ceil(5 * fwhm))
    stretch = _scatter(dice, dice.choice((0.015, 0.03, 0.05)))
    return Seeing(
        fwhm=0.98 * math.sqrt(max(fwhm**2 - 0.5, 1)),
        core_slope=dice.log_uniform(2.2, 12),
        halo_share=dice.uniform(0, 0.3),
        halo_width=dice.log_uniform(1.4, 4),
        halo_slope=dice.log_uniform(1.4, 4),
        stretch=(stretch, stretch * dice.random() + _scatter(dice, 0.025)),
        halo_shift=_scatter(dice, dice.choice((0.02, 0.08))),
        aberrations=dice.arrays.normal(0, dice.log_uniform(0.02, 0.2), (2, 8))
        .astype(np.float32)
        .view(np.complex64),
        rings=(dice.gauss(0, 0.1), dice.uniform(2, 8), dice.angle()),
        centre=_scatter(dice, dice.choice((0.02, 0.02, 0.25))),
        shape=(side, side + dice.choice((0, 0, 0, 2))),
        taper=dice.uniform(0.5, side / 8) if dice.chance(0.6) else 0.0,
    )


def perturbed(dice: Dice, seeing: Seeing) -> Seeing:
    """Return the PSF that really applies where a survey's model gives `seeing`."""
    error = dice.choices((0.005, 0.015, 0.06), (0.55, 0.37, 0.08))[0]
    return seeing._replace(
        fwhm=seeing.fwhm * math.exp(dice.gauss(0, error)),
        halo_share=max(seeing.halo_share + dice.gauss(0, error), 0),
        stretch=(seeing.stretch[0] + _scatter(dice, error / 3), seeing.stretch[1]),
    )


def stretched(psf: np.ndarray, factor: float) -> np.ndarray:
    """Return a PSF image enlarged about its middle."""
    offsets = (np.arange(side) - (side - 1) / 2 for side in psf.shape)
    along_y, along_x = (np.sinc(offset[:, None] / factor - offset) for offset in offsets)
    image = along_y @ psf @ along_x.T
    return (image / image.sum()).astype(np.float32)


def with_model_noise(dice: Dice, psf: np.ndarray) -> np.ndarray:
    """Add the noise of the stars that a PSF model is built from."""
    level = dice.log_uniform(5e-4, 5e-3) if dice.chance(0.06) else dice.log_uniform(2e-6, 5e-4)
    noisy = psf + dice.arrays.normal(0, psf.max() * level, psf.shape) * (psf > 0)
    return (noisy / noisy.sum()).astype(np.float32)
