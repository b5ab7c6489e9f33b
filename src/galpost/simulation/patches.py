"""Patches of sky, which simulated galaxies are added to."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from ..core import psf_widths
from ..render.profiles import Psf
from .atmosphere import draw_seeing, perturbed, with_model_noise
from .description import Band, Conditions, Instrument, Simulation
from .draws import Dice
from .galaxies import Observing
from .given import given_psfs, given_skies
from .neighbours import Crowd, draw_crowd

_MARGIN = 128


@dataclass(frozen=True)
class Exposure:
    """One band of a patch of sky.

    Attributes:
        image: Neighbours, sky and the sky's noise.
        sigma: The sky's noise in each pixel.
        mask: Unusable pixels.
        neighbours: The neighbours' light alone, as far as it is known.
        psf: The true PSF.
        stated_psf: The PSF as a user would be given it.
        noise: The typical `sigma`.
        gain: Photons for each unit of flux; infinite for no shot noise.
        has_shot_noise: Whether `image` holds the neighbours' shot noise already.
    """

    image: np.ndarray
    sigma: np.ndarray
    mask: np.ndarray
    neighbours: np.ndarray
    psf: Psf
    stated_psf: np.ndarray
    noise: float
    gain: float
    has_shot_noise: bool = False


@dataclass(frozen=True)
class Sky:
    """A patch of sky in every band, with the observing conditions of the first."""

    exposures: tuple[Exposure, ...]
    observing: Observing


def draw_sky(dice: Dice, simulation: Simulation) -> Sky:
    """Simulate a patch that is large enough to give many different stamps."""
    instrument, conditions = dice.pick(simulation.instrument), simulation.conditions
    side = fft.next_fast_len(max(high for _, high in conditions.stamp_pixels) + _MARGIN, real=True)
    seeing = [_draw_psfs(dice, instrument, conditions) for _ in simulation.band]
    noise = [_draw_noise(dice, instrument, conditions, side) for _ in simulation.band]
    observing = Observing(
        instrument.pixel_scale, instrument.zeropoint, noise[0][1], psf_widths.fwhm(seeing[0][0])
    )
    crowd = draw_crowd(dice, observing, side) if dice.chance(conditions.neighbours) else None
    exposures = (
        _expose(dice, conditions, band, crowd, *kernels, *grain)
        for band, kernels, grain in zip(simulation.band, seeing, noise, strict=True)
    )
    return Sky(tuple(exposures), observing)


def _expose(
    dice: Dice,
    conditions: Conditions,
    band: Band,
    crowd: Crowd | None,
    true_psf: np.ndarray,
    stated_psf: np.ndarray,
    deviates: np.ndarray,
    noise: float,
) -> Exposure:
    psf, side = Psf(true_psf), len(deviates)
    neighbours = crowd.image(dice, band, psf, noise) if crowd else np.zeros_like(deviates)
    sigma, level = np.full_like(deviates, noise), np.float32(0)
    if dice.chance(conditions.uneven_sky):
        for _ in range(dice.randint(0, 3)):
            cut = slice(dice.randrange(side), None, dice.choice((-1, 1)))
            sigma[dice.choice(((cut,), (slice(None), cut)))] *= dice.lognormvariate(0, 0.1)
        level = noise * dice.log_uniform(0.003, 0.1) * _ripples(dice, side)
    gain = dice.log_uniform(15, 2000) / noise if dice.chance(conditions.shot_noise) else math.inf
    image = neighbours + level + sigma * deviates
    return Exposure(image, sigma, np.zeros(image.shape, bool), neighbours, psf, stated_psf, noise, gain)


def _draw_psfs(dice: Dice, instrument: Instrument, conditions: Conditions) -> tuple[np.ndarray, np.ndarray]:
    """Return the true PSF and the stated one."""
    if instrument.psf_files:
        return (dice.choice(given_psfs(instrument)),) * 2
    seeing = draw_seeing(dice, dice.log_uniform(*instrument.psf_fwhm_arcsec) / instrument.pixel_scale)
    model = seeing.image()
    stated = with_model_noise(dice, model)
    return perturbed(dice, seeing).image() if dice.chance(conditions.psf_error) else stated, stated


def _draw_noise(
    dice: Dice, instrument: Instrument, conditions: Conditions, side: int
) -> tuple[np.ndarray, float]:
    """Return a field of deviates with unit variance, and the noise that scales it."""
    if instrument.sky_files:
        pixels = dice.choice(given_skies(instrument)).astype(float)
        standard = ((pixels - pixels.mean()) / pixels.std()).astype(np.float32)
        return dice.arrays.choice(standard, (side, side)), float(pixels.std())
    deviates = dice.arrays.standard_normal((side, side), np.float32)
    if dice.chance(conditions.correlated_noise):
        # Resampling keeps long waves and damps those near the Nyquist limit, usually by a little.
        cutoff = dice.uniform(0.44, 0.62) if dice.chance(0.68) else dice.uniform(0.29, 0.44)
        response = 1 / np.sqrt(1 + (abs(fft.fftfreq(side)) / cutoff) ** dice.uniform(4, 14)).astype(
            np.float32
        )
        deviates = fft.irfft2(
            fft.rfft2(deviates) * response[:, None] * response[: side // 2 + 1], deviates.shape
        )
        deviates /= deviates.std()
    return deviates, dice.log_uniform(*instrument.noise)


def _ripples(dice: Dice, side: int) -> np.ndarray:
    """Return a smooth random field of unit variance, with more power in longer waves."""
    cycles = np.arange(1, 9) / 2
    phases = 2 * np.pi * np.outer(np.arange(side) / side, cycles)
    basis, frequency = np.hstack([np.cos(phases), np.sin(phases)]), np.tile(cycles, 2)
    amplitudes = dice.arrays.normal(size=(16, 16)) / np.hypot(frequency, frequency[:, None]) ** 1.5
    field = (basis @ amplitudes @ basis.T).astype(np.float32)
    return field / field.std()
