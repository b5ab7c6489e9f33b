"""Two things that no source seen through a PSF can be: flat on top, or sharper than that PSF.

Both run on every row, so each begins with a test of a few microseconds that nearly all rows pass.
"""

import math

import numpy as np

from ..core.cutout import window_slices
from ..core.options import OptionNeededError
from ..core.psf_widths import fwhm

_NEAR = 11  # pixels a side, within which the target's peak is sought
_BRIGHT = 20  # times the noise: in a fainter peak, noise makes any shape
_RIPPLE = 0.04  # of the peak: what flat-fielding leaves on a plateau
# A plateau's area over that above half the peak. A Gaussian has 0.06, and one clipped at 80% has 0.28.
_FLAT_SHARE = 0.2
_FEWEST_FLAT_PIXELS, _FEWEST_EQUAL_PIXELS = 5, 3  # a source between four pixels lights them alike
_NARROWEST = 0.8  # of the PSF's width: beyond what seeing changes across an image, or noise at `_BRIGHT`
_FEWEST_PSF_PIXELS = 9  # above half its peak; in fewer, a source's width depends on where in a pixel it lies


def mask_plateau(image: np.ndarray, mask: np.ndarray, x: float, y: float) -> None:
    """Mask, in place, the pixels at which a target's light was clipped, and any others as bright."""
    near = image[window_slices(image.shape, x, y, _NEAR)].flatten()
    near.sort()
    if len(near) < _FEWEST_FLAT_PIXELS:
        return
    top, floor = near.item(-1), min(near.item(0), image.item(0), image.item(-1))
    is_level = near.item(-_FEWEST_EQUAL_PIXELS) == top
    if not is_level and near.item(-_FEWEST_FLAT_PIXELS) < top - _RIPPLE * (top - floor):
        return
    sky, noise = _sky_and_noise(image, mask)
    if not top - sky > _BRIGHT * noise > 0:
        return
    level = top if is_level else top - _RIPPLE * (top - sky)
    around = image[window_slices(image.shape, x, y, 6 * _NEAR)]
    flat, core = np.count_nonzero(around >= level), np.count_nonzero(around > (top + sky) / 2)
    is_highest = around.max() <= top + _RIPPLE * (top - sky)
    if is_highest and (is_level or flat >= max(_FEWEST_FLAT_PIXELS, _FLAT_SHARE * core)):
        mask |= image >= level
        image[mask] = 0


def check_psf_width(
    image: np.ndarray, mask: np.ndarray, x: float, y: float, psf: np.ndarray, error: float | None
) -> None:
    """Refuse a PSF that is clearly wider than the target, as one that is oversampled unawares is."""
    middle = len(psf) // 2
    area = np.count_nonzero(psf > psf[middle, middle] / 2)
    if area < _FEWEST_PSF_PIXELS:
        return
    narrowest, side = min(_NARROWEST, 1 - 3 * (error or 0)), 2 * math.ceil(math.sqrt(area)) + 1
    box = window_slices(image.shape, x, y, side)
    ranked = image[box].flatten()
    ranked.sort()
    top = ranked.item(-1)
    if 2 * ranked.item(-min(max(int(narrowest * area), 1), len(ranked))) > top + ranked.item(0):
        return
    near = image[box]
    sky, noise = _sky_and_noise(image, mask)
    row, column = divmod(int(near.argmax()), near.shape[1])
    box = window_slices(image.shape, box[1].start + column, box[0].start + row, side)
    near = image[box]
    is_whole = near.shape == (side, side) and near.max() == top and not mask[box].any()
    # A lone bright pixel is a cosmic ray, which says nothing about the PSF.
    if not (is_whole and top - sky > _BRIGHT * noise > 0 and np.count_nonzero(near > (top + sky) / 2) > 2):
        return
    if (seen := fwhm(near - sky)) < narrowest * (stated := fwhm(psf)):
        raise OptionNeededError(
            f"The PSF is wider than the source itself: {stated:.1f} pixels against {seen:.1f}. "
            "If it is sampled more finely than the image, give `psf_oversampling`.",
            "bad_psf",
        )


def _sky_and_noise(image: np.ndarray, mask: np.ndarray) -> tuple[float, float]:
    """Return rough values from the fainter half of a few hundred pixels, which sources reach least."""
    step = max(math.isqrt(image.size // 400), 1)
    values = np.sort(image[::step, ::step][~mask[::step, ::step]])
    if not len(values):
        return 0.0, 0.0
    sky = float(values[len(values) // 2])
    return sky, sky - float(values[len(values) * 16 // 100])
