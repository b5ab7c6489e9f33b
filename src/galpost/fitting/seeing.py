"""The PSFs to fit a cutout with, and how far to trust them."""

from typing import NamedTuple

import numpy as np

from ..core import psf_widths
from ..core.cutout import Cutout
from ..render.profiles import Psf
from .detection import cut_stamp
from .patterns import PsfError

_UNKNOWN_WIDTHS = (2.0, 8.0)  # pixels
_MEASURED = PsfError(width=0.005)
_FROM_WIDTH = PsfError(width=0.06, wings=0.06)
_UNKNOWN = PsfError(width=0.15, wings=0.08)


class Seeing(NamedTuple):
    psf: Psf
    fwhm: float
    error: PsfError


def seeings_for(cutout: Cutout) -> list[Seeing]:
    """Return the cutout's PSF; without one, a middling, a sharp and a broad one that the target allows."""
    if cutout.psfs is not None:
        image = cutout.psfs[0]
        return [
            Seeing(Psf(image), psf_widths.fwhm(image), _FROM_WIDTH if cutout.psf_from_fwhm else _MEASURED)
        ]
    sharpest, broadest = _UNKNOWN_WIDTHS
    # The PSF is no broader than the target looks.
    broadest = min(broadest, 1.6 * cut_stamp(cutout, sharpest, fit_neighbours=False).seen_radius)
    widths = np.geomspace(min(sharpest, 0.7 * broadest), broadest, 3).round(1)[[1, 0, 2]]
    return [Seeing(Psf(psf_widths.moffat(width)), width, _UNKNOWN) for width in widths.tolist()]
