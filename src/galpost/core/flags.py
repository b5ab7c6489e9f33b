"""The tests behind the flags that the network and the fitter both raise."""

import numpy as np

from .cutout import Cutout, window_slices

NOISE_MAP_TOLERANCE = 2.0
_EDGE_IN_RADII = 2.0
_CORE_PIXELS, _NEARBY_PIXELS = 3, 11


def largest_uncut_radius(cutout: Cutout, x: float, y: float) -> float:
    """Return the half-light radius, in pixels, above which the image's edge cuts a galaxy at this place."""
    height, width = cutout.mask.shape[1:]
    return max(min(x, y, width - 1 - x, height - 1 - y) + 0.5, 0.0) / _EDGE_IN_RADII


def centre_masked(cutout: Cutout, x: float, y: float, bands: slice = slice(None)) -> bool:
    """Whether a bad pixel is next to the centre that was found or stated, or to the brightest pixel nearby.

    The last catches a position on the rim of a saturated core, whose true peak cannot be seen.
    """
    places = [(x, y), (cutout.x, cutout.y)]
    rows, columns = window_slices(cutout.mask.shape, x, y, _NEARBY_PIXELS)
    if (bad := cutout.mask[0, rows, columns]).any():
        row, column = divmod(
            int(np.where(bad, -np.inf, cutout.image[0, rows, columns]).argmax()), bad.shape[1]
        )
        places.append((columns.start + column, rows.start + row))
    cores = (window_slices(cutout.mask.shape, *place, _CORE_PIXELS) for place in places)
    return any(cutout.mask[bands, rows, columns].any() for rows, columns in cores)


def noise_mismatch(ratio: float | np.ndarray) -> np.ndarray:
    """Whether the sky's scatter over the noise map's value is too far from 1. NaN stands for no map."""
    return np.asarray(abs(np.log(ratio)) > np.log(NOISE_MAP_TOLERANCE))
