"""The PSFs to fit a cutout with, and how far to trust them."""

from typing import NamedTuple

import numpy as np

from ..core import psf_widths
from ..core.cutout import Cutout
from ..render.profiles import Psf
from .detection import cut_stamp
from .patterns import PsfError

_UNKNOWN_WIDTHS = (2.0, 8.0)  # pixels: the range of survey images
_MEASURED = PsfError(width=0.005)  # as surveys' PSF models achieve
_FROM_WIDTH = PsfError(width=0.06, wings=0.06)  # a Moffat against real seeing profiles
_UNKNOWN = PsfError(width=0.15, wings=0.08)  # bridges the gaps between the three widths


class AssumedPsf(NamedTuple):
    psf: Psf
    fwhm: float
    error: PsfError


def seeings_for(cutout: Cutout) -> list[AssumedPsf]:
    """Return the cutout's PSF; without one, a middling, a sharp and a broad one that the target allows."""
    if cutout.psfs is not None:
        image, error = cutout.psfs[0], _FROM_WIDTH if cutout.psf_from_fwhm else _MEASURED
        return [AssumedPsf(Psf(image), psf_widths.fwhm(image), error)]
    sharpest, broadest = _UNKNOWN_WIDTHS
    # The PSF is no broader than the target looks.
    broadest = min(broadest, 1.6 * cut_stamp(cutout, sharpest, fit_neighbours=False).seen_radius)
    widths = np.geomspace(min(sharpest, 0.7 * broadest), broadest, 3).round(1)[[1, 0, 2]]
    return [AssumedPsf(Psf(psf_widths.moffat(width)), width, _UNKNOWN) for width in widths.tolist()]
