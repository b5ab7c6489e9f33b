import numpy as np
import pytest
from reading.forms import LOSSLESS, LOSSY, build, scattered
from reading.galaxy import CENTRE, NOISE, SCALE, ZEROPOINT, galaxy, read

from galpost.core.psf_widths import fwhm


def read_form(form, folder):
    source, options = build(form, folder)
    cutout = read(source, **options)
    return cutout, 10 ** (0.4 * (ZEROPOINT - cutout.zeropoint))


@pytest.mark.parametrize("name", LOSSLESS)
def test_lossless_form_gives_the_clean_cutout(name, tmp_path):
    cutout, gain = read_form(LOSSLESS[name], tmp_path)
    sky = 100 * (name == "sky_left_in")
    np.testing.assert_allclose(gain * cutout.image[0] - sky, galaxy().image, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(gain * cutout.sigma, NOISE, rtol=1e-5)
    np.testing.assert_allclose(cutout.psfs[0], galaxy().psf / galaxy().psf.sum(), atol=1e-8)
    assert not cutout.mask.any()
    assert (cutout.x, cutout.y, cutout.pixel_scale) == pytest.approx((CENTRE, CENTRE, SCALE), rel=1e-6)
    for plane in (cutout.image, cutout.sigma, cutout.psfs[0]):
        assert type(plane) is np.ndarray
        assert plane.dtype == np.dtype("=f4")
        assert plane.flags.c_contiguous


@pytest.mark.parametrize("name", [name for name in LOSSY if name.startswith("bad_pixels")])
def test_bad_pixels_are_masked_and_leave_no_trace(name, tmp_path):
    cutout, gain = read_form(LOSSY[name], tmp_path)
    np.testing.assert_array_equal(cutout.mask[0], scattered())
    np.testing.assert_allclose(gain * cutout.image[0], np.where(scattered(), 0, galaxy().image), rtol=1e-5)
    np.testing.assert_allclose(gain * cutout.sigma, NOISE, rtol=1e-5)


@pytest.mark.parametrize("name", [name for name in LOSSY if name.startswith("imperfect_psf")])
def test_imperfect_psf_keeps_its_width_and_its_wings(name, tmp_path):
    (psf,), true = read_form(LOSSY[name], tmp_path)[0].psfs, galaxy().psf
    middle = len(psf) // 2
    assert psf.shape == (2 * middle + 1,) * 2
    assert psf[middle, middle] == pytest.approx(psf.max())
    assert psf.sum() == pytest.approx(1)
    assert fwhm(psf) == pytest.approx(fwhm(true), rel=0.025 if "without_response" in name else 0.01)
    core = psf[middle - 6 : middle + 7, middle - 6 : middle + 7].sum()
    assert core == pytest.approx(true[13:26, 13:26].sum(), rel=0.01)


@pytest.mark.parametrize("name", [name for name in LOSSY if name.startswith("empty_planes")])
def test_empty_planes_are_passed_over(name, tmp_path):
    cutout, _ = read_form(LOSSY[name], tmp_path)
    np.testing.assert_array_equal(cutout.image[0], galaxy().image)
    assert (cutout.sigma is not None) == name.endswith("no_mask")
    assert not cutout.mask.any()
