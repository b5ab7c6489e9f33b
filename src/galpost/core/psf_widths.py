"""The width of a PSF image, and a PSF image for a width. Trained models depend on both definitions."""

import math
from functools import lru_cache

import numpy as np

_MOFFAT_SLOPE = 2.8  # typical of ground-based seeing


def fwhm(psf: np.ndarray) -> float:
    """Return the diameter, in pixels, of the circle as large as the region above half the peak."""
    row, column = divmod(int(psf.argmax()), psf.shape[1])
    reach = 1.7 * math.sqrt((psf > psf.max() / 2).sum() / math.pi) + 1
    offsets, step = np.linspace(-reach, reach, 61, retstep=True)
    along_y, along_x = (
        np.sinc(offsets[:, None] + (peak - np.arange(side)))
        for peak, side in zip((row, column), psf.shape, strict=True)
    )
    fine = along_y @ psf @ along_x.T
    # A soft threshold makes the area vary smoothly.
    area = np.clip((fine / fine.max() - 0.5) / 0.06 + 0.5, 0, 1).sum() * step**2
    return 2 * math.sqrt(area / math.pi)


@lru_cache(maxsize=256)
def moffat(fwhm_pixels: float) -> np.ndarray:
    """Return a round Moffat PSF that has this width once the pixel response is included."""
    half = max(math.ceil(5 * fwhm_pixels), 10)
    squares = (np.arange(-half, half + 1) / fwhm_pixels) ** 2
    image = (1 + 4 * (2 ** (1 / _MOFFAT_SLOPE) - 1) * (squares + squares[:, None])) ** -_MOFFAT_SLOPE
    return (image / image.sum()).astype(np.float32)
