import galsim
import numpy as np
import pytest

from galpost.core import psf_widths
from galpost.field.noise import relative_scatter


@pytest.mark.parametrize("width", [2.2, 3.7, 8.0])
@pytest.mark.parametrize("offset", [0, 0.4])
def test_fwhm_matches_galsim(width, offset):
    profile = galsim.Moffat(3.5, fwhm=width).shift(offset, 0)
    assert psf_widths.fwhm(
        profile.drawImage(nx=43, ny=41, scale=1, method="no_pixel").array
    ) == pytest.approx(width, rel=0.03)
    assert psf_widths.fwhm(psf_widths.moffat(width)) == pytest.approx(width, rel=0.03)


def test_scatter_ignores_sky_galaxy_and_masked_nonsense():
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-60:60, -60:60]
    image = (rng.normal(500, 2, x.shape) + 3000 * np.exp(-np.hypot(x, y) / 8)).astype("f4")
    mask = rng.random(x.shape) < 0.02
    image[mask] = np.nan
    assert relative_scatter(image, np.full_like(image, 4), mask, 2, 9000) == pytest.approx(0.5, rel=0.04)
    assert np.isnan(relative_scatter(image, np.ones_like(image), np.ones_like(mask), 2, 9000))
