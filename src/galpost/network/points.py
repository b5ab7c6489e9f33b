"""What is left of a source once the best-fitting point source is taken away.

A bright nucleus swamps the moments of its host. These features hold the same information with the nucleus
cancelled, which a network would otherwise have to learn to do for every PSF.
"""

import math

import numpy as np

from ..core.jit import kernel
from .moments import EVEN_TERMS, PSF_SCALES, SCALES, image_moments, turned
from .pyramid import LIGHT, SIDE, WEIGHT

_INNER_SCALES = 6  # those that the finest view holds
_LOBES = 6  # of the interpolant: right to 0.2% of the peak for a PSF of 2.5 samples
POINT_FEATURES = 3 + PSF_SCALES + _INNER_SCALES * len(EVEN_TERMS)


def point_source(psf: np.ndarray, oversampling: float, x: float, y: float) -> np.ndarray:
    """Return the finest view of a unit point source. The view's centre is at the PSF's sample ``(x, y)``."""
    return _resampled(_resampled(psf, oversampling, y).T.copy(), oversampling, x).T.copy()


@kernel
def _resampled(image: np.ndarray, step: float, middle: float) -> np.ndarray:
    """Interpolate `SIDE` rows that are `step` apart around `middle`, each with the light of `step` rows."""
    height, width = image.shape
    result, weights = np.empty((SIDE, width), np.float32), np.empty(2 * _LOBES)
    total, weighted_for = 0.0, -1.0
    for index in range(SIDE):
        place = middle + (index - (SIDE - 1) / 2) * step
        first, fraction = math.floor(place) + 1 - _LOBES, place - math.floor(place)
        if abs(fraction - weighted_for) > 1e-6:
            total, weighted_for = 0.0, fraction
            for tap in range(len(weights)):
                u = math.pi * (tap + 1 - _LOBES - fraction + 1e-9)
                weights[tap] = math.sin(u) * math.sin(u / _LOBES) / (u * u)
                total += weights[tap]
        for column in range(width):
            result[index, column] = 0
        for row in range(max(first, 0), min(first + 2 * _LOBES, height)):
            weight = np.float32(step * weights[row - first] / total)
            for column in range(width):
                result[index, column] += weight * image[row, column]
    return result


def write_point_features(
    features: np.ndarray,
    view: np.ndarray,
    point: np.ndarray,
    offset: tuple[float, float],
    galaxy: np.ndarray,
    psf: np.ndarray,
    flux: float,
    turn: tuple[bool, int, int],
) -> None:
    """Fill in `POINT_FEATURES` values.

    Args:
        features: Gets them.
        view: The finest view.
        point: The result of `point_source`.
        offset: The source's position from the view's centre.
        galaxy: The moments of the light.
        psf: The PSF's moments.
        flux: The rough flux.
        turn: As for `write_features`.
    """
    weighted = point * view[WEIGHT]
    amplitude = float(np.vdot(weighted, view[LIGHT])) / (float(np.vdot(weighted, point)) + 1e-6)
    residual = (view[LIGHT] - amplitude * point) * (view[WEIGHT] > 0)
    inner = image_moments(residual, *offset, SCALES[:_INNER_SCALES])
    _write(features, amplitude, inner, galaxy, psf, flux, turn)


@kernel
def _write(
    features: np.ndarray,
    amplitude: float,
    inner: np.ndarray,
    galaxy: np.ndarray,
    psf: np.ndarray,
    flux: float,
    turn: tuple[bool, int, int],
) -> None:
    power = 0.0
    for index in range(len(inner)):
        power += inner[index, 0, 0] * inner[index, 0, 0]
    # The floor is a few times the noise of these sums.
    size = 30 + math.sqrt(power)
    features[0], features[1], features[2] = (
        math.asinh(3 * amplitude / flux),
        math.log(size / flux),
        math.log(size),
    )
    place = 3
    for index in range(PSF_SCALES):
        light = (
            inner[index, 0, 0]
            if index < _INNER_SCALES
            else galaxy[index, 0, 0] - amplitude * psf[index, 0, 0]
        )
        features[place] = math.asinh(2 * light / size)
        place += 1
    for index in range(len(inner)):
        for term in EVEN_TERMS:
            features[place] = math.asinh(2 * turned(inner[index], term, turn) / size)
            place += 1
