"""PSFs at their own sampling and at the image's."""

import numpy as np

from .cutout import Cutout, FinePsf

WELL_SAMPLED = 2.4  # pixels across the FWHM, from which one sample a pixel describes a PSF


def finest_psfs(cutout: Cutout) -> list[FinePsf]:
    """Return each band's PSF at the finest sampling that is known; none if the PSF is unknown."""
    psfs = cutout.psfs or ()
    return [
        fine or FinePsf(psf, 1)
        for psf, fine in zip(psfs, cutout.fine_psfs or [None] * len(psfs), strict=False)
    ]


def at_pixels(psf: np.ndarray, oversampling: float) -> np.ndarray:
    """Return the samples nearest to whole pixels from the middle of a PSF with odd sides, summing to 1."""
    if oversampling == 1:
        return psf
    reaches = (int(side // 2 / oversampling) for side in psf.shape)
    rows, columns = (
        side // 2 + np.rint(oversampling * np.arange(-reach, reach + 1)).astype(int)
        for side, reach in zip(psf.shape, reaches, strict=True)
    )
    samples = psf[np.ix_(rows, columns)]
    return (samples / samples.sum()).astype(np.float32)
