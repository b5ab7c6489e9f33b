"""The shapes that an image's departures from its model can take, as rows of flattened images."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .detection import Stamp

_RIPPLE_ORDERS = 5  # the shortest wave is then about the galaxy's size
_RINGS, _RING_WIDTH = np.arange(-1.1, 1.2, 0.45, dtype=np.float32), 0.3  # in the log of the seen radius
_RING_SHARE, _LOPSIDED_SHARE, _ARM_SHARE = 0.3, 0.7, 2.5  # a disk's strongest pattern is two arms


class PsfError(NamedTuple):
    """The uncertainty of a PSF: of its width as a fraction, and of the share of light in its wings."""

    width: float = 0.0
    wings: float = 0.0


@lru_cache(maxsize=16)
def ripples(height: int, width: int) -> np.ndarray:
    """Return the stamp's longest standing waves, with a power that falls as one over the wavenumber."""
    orders = np.arange(_RIPPLE_ORDERS, dtype=np.float32)
    along_y, along_x = (
        np.cos(np.pi * np.outer(orders, np.arange(size) + 0.5) / size).astype(np.float32)
        for size in (height, width)
    )
    waves = (along_y[:, None, :, None] * along_x[None, :, None, :]).reshape(_RIPPLE_ORDERS**2, -1)
    return waves[1:] / np.sqrt(np.hypot.outer(orders, orders)).reshape(-1, 1)[1:]


def blurs(light: np.ndarray, fwhm: float, error: PsfError) -> np.ndarray:
    """Return how a galaxy's image changes with the PSF's width, ellipticity and wings, for one sigma each."""
    xx, yy, xy = np.zeros((3, *light.shape), np.float32)
    xx[:, 1:-1] = light[:, 2:] - 2 * light[:, 1:-1] + light[:, :-2]
    yy[1:-1] = light[2:] - 2 * light[1:-1] + light[:-2]
    xy[1:-1, 1:-1] = (light[2:, 2:] - light[2:, :-2] - light[:-2, 2:] + light[:-2, :-2]) / 4
    blur = np.float32(error.width * (fwhm / 2.355) ** 2)
    terms = [blur * (xx + yy), blur / 2 * (xx - yy), blur * xy]
    if error.wings:
        terms.append(np.float32(error.wings) * (ndimage.gaussian_filter(light, 1.2 * fwhm) - light))
    return np.array(terms).reshape(len(terms), -1)


def arms(stamp: Stamp) -> np.ndarray:
    """Return rings, lopsidedness and pairs of arms at several radii, as fractions of the target's light.

    Without them, two components at different angles would be taken to explain the twist of a spiral.
    """
    rows, columns = np.ogrid[: stamp.data.shape[0], : stamp.data.shape[1]]
    target, squeeze = stamp.target, np.sqrt(max(stamp.target.axis_ratio, 0.4))
    place = (columns - target.x + 1j * (rows - target.y)).ravel() * np.exp(-1j * target.angle)
    place = (place.real * squeeze + 1j * place.imag / squeeze + 1e-3).astype(np.complex64)
    radius = np.abs(place)
    apart = (np.log(radius / np.float32(stamp.seen_radius)) - _RINGS[:, None]) / _RING_WIDTH
    rings = np.exp(-(apart**2) / 2)
    # The PSF erases any pattern that is smaller than itself.
    rings *= radius**2 / (radius**2 + np.float32(stamp.fwhm / 2) ** 2)
    once, twice = _LOPSIDED_SHARE * place / radius, _ARM_SHARE * (place / radius) ** 2
    turns = np.array([np.full_like(radius, _RING_SHARE), once.real, once.imag, twice.real, twice.imag])
    return (turns[:, None] * rings).reshape(-1, len(radius))
