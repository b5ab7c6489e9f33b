"""What is left of a source once the best-fitting point source is taken away.

A bright nucleus swamps the moments of its host. These features hold the same information with the nucleus
cancelled, which a network would otherwise have to learn to do for every PSF.
"""

import math

import numpy as np

from ..core.jit import kernel
from .moments import EVEN_TERMS, PSF_SCALES, SCALES, psf_moments, turned
from .pyramid import SIDE

_INNER_SCALES = 6  # those that the finest view holds
_LOBES = 6  # of the interpolant: right to 0.2% of the peak for a PSF of 2.5 samples
POINT_FEATURES = 3 + PSF_SCALES + _INNER_SCALES * len(EVEN_TERMS)


@kernel
def point_source(psf: np.ndarray, oversampling: float, x: float, y: float) -> np.ndarray:
    """Return the finest view of a unit point source. The view's centre is at the PSF's sample ``(x, y)``."""
    return _resampled(_resampled(psf, oversampling, y), oversampling, x) * np.float32(oversampling**2)


@kernel
def _resampled(image: np.ndarray, step: float, middle: float) -> np.ndarray:
    """Interpolate `SIDE` rows that are `step` apart about row `middle`, and return them as columns."""
    result, line = np.empty((image.shape[1], SIDE), np.float32), np.empty(image.shape[1], np.float32)
    weights, weighted_for = np.empty(2 * _LOBES), -1.0
    for index in range(SIDE):
        place = middle + (index - (SIDE - 1) / 2) * step
        first, fraction = math.floor(place) + 1 - _LOBES, place - math.floor(place)
        if abs(fraction - weighted_for) > 1e-6:
            for tap in range(2 * _LOBES):
                u = math.pi * (tap + 1 - _LOBES - fraction + 1e-9)
                weights[tap] = _LOBES * math.sin(u) * math.sin(u / _LOBES) / u**2
            weights, weighted_for = weights / weights.sum(), fraction
        line[:] = 0
        for row in range(max(first, 0), min(first + 2 * _LOBES, len(image))):
            weight, source = np.float32(weights[row - first]), image[row]
            for column in range(len(line)):
                line[column] += weight * source[column]
        for column in range(len(line)):
            result[column, index] = line[column]
    return result


@kernel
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
        view: The finest view's light and weight.
        point: The result of `point_source`.
        offset: The source's position from the view's centre.
        galaxy: The moments of the light.
        psf: The PSF's moments.
        flux: The rough flux.
        turn: As for `write_features`.
    """
    overlap = norm = np.float32(0)
    for row in range(SIDE):
        for column in range(SIDE):
            weighted = point[row, column] * view[1, row, column]
            overlap, norm = overlap + weighted * view[0, row, column], norm + weighted * point[row, column]
    amplitude = overlap / (norm + np.float32(1e-6))
    residual = np.empty((SIDE, SIDE), np.float32)
    for row in range(SIDE):
        for column in range(SIDE):
            seen = view[1, row, column] > 0
            residual[row, column] = view[0, row, column] - amplitude * point[row, column] if seen else 0
    middle = (SIDE - 1) / 2
    inner = psf_moments(residual, middle + offset[0], middle + offset[1], SCALES[:_INNER_SCALES])
    # The floor is a few times the noise of these sums.
    size = 30 + math.sqrt((inner[:, 0, 0] ** 2).sum())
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
    for index in range(_INNER_SCALES):
        for term in EVEN_TERMS:
            features[place] = math.asinh(2 * turned(inner[index], term, turn) / size)
            place += 1
