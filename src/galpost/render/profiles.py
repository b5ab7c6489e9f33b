"""The renderer: elliptical Sérsic profiles seen through a PSF."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.jit import kernel
from . import sersic
from .fourier import Grid, grid_for, waves

_BANDWIDTHS = (
    1.0,
    1.25,
    1.5,
    2.0,
)  # few, so that grids are shared; a square pixel passes nothing at the last
_LOST_POWER = 1e-5  # an rms error of 0.3% on a point source, and far less on a galaxy


class Component(NamedTuple):
    """An elliptical Sérsic profile. Every field is a float.

    Attributes:
        flux: Total light, integrated to infinity.
        x: Column of the centre, counted from 0 at the first pixel's centre.
        y: Row of the centre.
        radius: Semi-major half-light radius in pixels; 0 is a point source.
        n: Sérsic index, within `sersic.INDEX_RANGE`.
        axis_ratio: Minor over major axis.
        angle: Direction of the major axis, in radians from +x towards +y.
    """

    flux: float
    x: float
    y: float
    radius: float
    n: float = 1.0
    axis_ratio: float = 1.0
    angle: float = 0.0


class Psf:
    """A PSF image that remembers its transform on each grid.

    Attributes:
        image: Sums to 1, and includes the response of the galaxy's pixels.
        oversampling: Its samples along one of those pixels.
        reach: Half its side, in pixels.
        bandwidth: That of the `Grid` which holds all of its detail.
    """

    def __init__(self, image: np.ndarray, oversampling: float = 1.0) -> None:
        self.image, self.oversampling = image, oversampling
        self.reach = max(image.shape) / 2 / oversampling
        self.bandwidth = _bandwidth(image, oversampling) if oversampling > 1 else 1.0
        self._spectra: dict[Grid, np.ndarray] = {}

    def spectrum(self, grid: Grid) -> np.ndarray:
        if grid not in self._spectra:
            self._spectra[grid] = grid.psf_spectrum(self.image, self.oversampling)
        return self._spectra[grid]


def _bandwidth(image: np.ndarray, oversampling: float) -> float:
    power = abs(np.fft.rfft2(image)) ** 2
    nyquists = (
        2 * oversampling * np.maximum.outer(abs(np.fft.fftfreq(len(image))), np.fft.rfftfreq(image.shape[1]))
    )
    usable = [bandwidth for bandwidth in _BANDWIDTHS if bandwidth <= oversampling]
    lost = (power[nyquists > bandwidth].sum() / power.sum() for bandwidth in usable)
    return next((width for width, share in zip(usable, lost, strict=True) if share < _LOST_POWER), usable[-1])


def render(components: Sequence[Component], psf: Psf, shape: tuple[int, int]) -> np.ndarray:
    """Return the noiseless float32 image of some components."""
    grid = grid_covering(components, psf, shape)
    return grid.draw(spectrum_of(components, grid), psf.spectrum(grid), shape)


def grid_covering(components: Sequence[Component], psf: Psf, shape: tuple[int, int]) -> Grid:
    """Return the smallest grid that keeps every component's periodic copies off the stamp."""
    period = 0.0
    for part in components:
        reach = max(part.x, shape[1] - 1 - part.x, part.y, shape[0] - 1 - part.y)
        # Beyond this the light is either faint, or smooth enough for the crowded wavenumbers.
        extent = part.radius * min(2.0, 0.4 / part.axis_ratio)
        period = max(period, reach + psf.reach + extent)
    return grid_for(period, psf.bandwidth)


def spectrum_of(components: Sequence[Component], grid: Grid) -> np.ndarray:
    """Return the transform of some components' summed light, before the PSF."""
    spectrum = grid.blank()
    for part in components:
        if part.flux:
            add_component(spectrum, grid.wavenumbers, sersic.tables().transform, part)
    return spectrum


@kernel
def add_component(spectrum: np.ndarray, wavenumbers: np.ndarray, table: np.ndarray, part: Component) -> None:
    """Add a component's transform to a spectrum."""
    curve = sersic.curve_for(table, part.n)
    shift = waves(wavenumbers, np.array([part.x, part.y]))
    cos, sin = math.cos(part.angle), math.sin(part.angle)
    major, minor = part.radius, part.radius * part.axis_ratio
    major_x, minor_x = np.float32(major * cos), np.float32(-minor * sin)
    for sign in range(2):
        for row in range(len(wavenumbers)):
            ky = -wavenumbers[row] if sign else wavenumbers[row]
            major_y, minor_y = np.float32(major * sin * ky), np.float32(minor * cos * ky)
            phase = np.complex64(part.flux * (shift[1, row].conjugate() if sign else shift[1, row]))
            line = spectrum[sign, row]
            for node in range(len(wavenumbers)):
                along = major_x * wavenumbers[node] + major_y
                across = minor_x * wavenumbers[node] + minor_y
                value, wave = sersic.look_up(curve, along * along + across * across), phase * shift[0, node]
                line[node] += complex(value * wave.real, value * wave.imag)
