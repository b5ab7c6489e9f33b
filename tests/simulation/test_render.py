"""The renderer against GalSim, and its derivatives against finite differences."""

import galsim
import numpy as np
import pytest

from galpost.render import sersic
from galpost.render.derivatives import derivative_spectra
from galpost.render.fourier import grid_for
from galpost.render.profiles import Component, Psf, render, spectrum_of


def lopsided_psf(fwhm):
    """Elongated and off centre, so that a mirrored or shifted PSF would show."""
    core = galsim.Moffat(beta=3, fwhm=fwhm).shear(g1=0.06, g2=-0.04)
    profile = 0.9 * core + 0.1 * galsim.Gaussian(fwhm=2 * fwhm).shift(0.3 * fwhm, -0.2 * fwhm)
    side = 2 * round(4 * fwhm) + 5
    image = profile.drawImage(nx=side, ny=side, scale=1).array
    return image / image.sum()


def galsim_image(part, psf, shape):
    seeing = galsim.InterpolatedImage(galsim.Image(psf.astype(float), scale=1), x_interpolant="lanczos15")
    if part.radius:
        round_profile = galsim.Sersic(part.n, half_light_radius=part.radius * np.sqrt(part.axis_ratio))
        profile = round_profile.shear(q=part.axis_ratio, beta=part.angle * galsim.radians)
    else:
        profile = galsim.DeltaFunction()
    offset = (part.x - (shape[1] - 1) / 2, part.y - (shape[0] - 1) / 2)
    seen = galsim.Convolve(profile * part.flux, seeing, gsparams=galsim.GSParams(maximum_fft_size=16384))
    return seen.drawImage(nx=shape[1], ny=shape[0], scale=1, method="no_pixel", offset=offset).array


@pytest.mark.parametrize(
    ("n", "radius", "axis_ratio", "fwhm"),
    [
        (1.0, 0.0, 1.0, 2.5),
        (0.3, 0.3, 0.7, 4),
        (0.3, 8.0, 0.3, 2),
        (0.3, 60.0, 0.8, 8),
        (0.6, 25.0, 0.1, 3),
        (1.0, 1.0, 0.2, 2),
        (1.0, 60.0, 0.15, 4),
        (1.0, 60.0, 1.0, 2),
        (2.2, 5.0, 0.5, 8),
        (4.0, 0.1, 0.6, 3),
        (4.0, 4.0, 0.25, 2),
        (4.0, 20.0, 0.7, 4),
        (4.0, 60.0, 0.9, 8),
        (6.0, 0.5, 0.9, 2),
        (6.0, 10.0, 0.5, 5),
        (6.0, 35.0, 0.9, 8),
    ],
)
def test_matches_galsim(n, radius, axis_ratio, fwhm):
    side = int(np.clip(8 * radius, 40, 200))
    shape, psf = (side, side + 7), lopsided_psf(fwhm)
    part = Component(1000.0, side / 2 + 1.3, side / 2 - 2.4, radius, n, axis_ratio, 0.6 + n)
    ours, theirs = render([part], Psf(psf), shape), galsim_image(part, psf, shape)
    assert np.abs(ours - theirs).max() < 0.003 * theirs.max()
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.003)


def test_a_star_under_the_sharpest_psf_is_that_psf_shifted():
    """This PSF is aliased. GalSim's Lanczos kernel then departs from exact interpolation by 0.3% itself."""
    psf, x, y = lopsided_psf(2), 21.3, 17.6
    offsets = np.arange(40)[:, None] - np.arange(len(psf)) + len(psf) // 2
    expected = np.sinc(offsets - y) @ psf @ np.sinc(offsets - x).T
    ours = render([Component(1.0, x, y, 0.0)], Psf(psf), (40, 40))
    assert np.abs(ours - expected).max() < 0.003 * expected.max()
    assert ours.sum() == pytest.approx(1, rel=0.003)


def test_a_source_beyond_the_stamp_leaves_only_its_wings():
    psf, part = lopsided_psf(4), Component(1000.0, -12.0, 55.0, 6.0, 2.2, 0.6, 2.0)
    ours, theirs = render([part], Psf(psf), (48, 48)), galsim_image(part, psf, (48, 48))
    assert np.abs(ours - theirs).max() < 0.02 * theirs.max()


@pytest.mark.parametrize("seed", range(4))
def test_derivatives_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    part = Component(5.0, *rng.uniform([15, 15, 1, 0.4, 0.2, 0], [25, 25, 8, 7, 0.8, 3]).tolist())
    grid, psf, step = grid_for(70), Psf(lopsided_psf(3)), 0.01

    def image(spectrum):
        return grid.draw(spectrum, psf.spectrum(grid), (40, 40))

    spectra = derivative_spectra(grid.wavenumbers, sersic.tables(), part)
    for name, value, spectrum in zip(Component._fields, part, spectra, strict=True):
        logarithmic = name in ("flux", "radius", "n")
        ends = [value * np.exp(change).item() if logarithmic else value + change for change in (step, -step)]
        above, below = (image(spectrum_of([part._replace(**{name: end})], grid)) for end in ends)
        expected = (above - below) / (2 * step)
        assert np.abs(image(spectrum) - expected).max() < 0.01 * np.abs(expected).max(), name


@pytest.mark.parametrize("radius", [0.0, 0.6, 3.0])
def test_an_undersampled_psf_is_used_at_its_own_sampling(radius):
    seeing = galsim.Convolve(galsim.Gaussian(fwhm=0.9), galsim.Pixel(1))
    fine = seeing.drawImage(nx=65, ny=65, scale=0.25, method="no_pixel").array
    source = galsim.Exponential(half_light_radius=radius) if radius else galsim.DeltaFunction()
    exact = galsim.Convolve(source, seeing).drawImage(
        nx=31, ny=31, scale=1, method="no_pixel", offset=(0.3, -0.45)
    )
    image = render([Component(1.0, 15.3, 14.55, radius)], Psf(fine, 4), (31, 31))
    assert abs(image - exact.array).max() < 0.005 * exact.array.max()
