"""Guessing what bad pixels held, for finding sources. No measurement uses the guess."""

import numpy as np

_REACH = 8  # pixels


def bridged(light: np.ndarray, bad: np.ndarray) -> np.ndarray:
    """Fill a sky-subtracted image's bad pixels from the nearest good ones, so that they split no source."""
    if not bad.any():
        return light
    from scipy import ndimage  # a tenth of a second, which every run would otherwise pay

    distance, (rows, columns) = ndimage.distance_transform_edt(bad, return_indices=True)
    return np.where(distance <= _REACH, light[rows, columns], np.float32(0))
