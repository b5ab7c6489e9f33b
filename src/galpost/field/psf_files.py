"""Saving PSFs as PSFEx does, so that GalSim and Source Extractor read them too."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from astropy.io import fits

from ..core.psf_widths import fwhm
from ..images.psf_models import PolynomialPsf


def write_psfex(path: Path, models: Sequence[tuple[PolynomialPsf, int]]) -> None:
    """Write an extension for each model and the number of its stars."""
    fits.HDUList([fits.PrimaryHDU(), *(_table(*pair) for pair in models)]).writeto(path)


def _table(model: PolynomialPsf, stars: int) -> fits.BinTableHDU:
    cell = np.zeros(1, [("PSF_MASK", ">f4", model.terms.shape)])
    cell["PSF_MASK"] = model.terms
    table = fits.BinTableHDU(cell, name="PSF_DATA")
    cards = table.header
    cards["LOADED"] = cards["ACCEPTED"] = stars, "Number of stars"
    cards["POLNAXIS"] = 2
    for axis, name in enumerate(("X_IMAGE", "Y_IMAGE")):
        polynomial = {
            "GRP": 1,
            "NAME": name,
            "ZERO": float(model.zero[axis]),
            "SCAL": float(model.scale[axis]),
        }
        cards.update({f"POL{key}{axis + 1}": value for key, value in polynomial.items()})
    cards.update(POLNGRP=1, POLDEG1=int(model.powers.max()), PSFNAXIS=3)
    cards.update({f"PSFAXIS{axis}": side for axis, side in enumerate(model.terms.shape[::-1], 1)})
    cards["PSF_FWHM"] = fwhm(model.terms[0]) / model.oversampling, "In the image's pixels, at POLZERO"
    cards["PSF_SAMP"] = 1 / model.oversampling, "The image's pixels in one of the model's"
    cards["PSFERROR"] = model.error, "Fractional uncertainty of the width"
    return table
