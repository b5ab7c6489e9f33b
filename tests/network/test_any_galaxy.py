"""The bundled model beyond a clean bulge and disk seen from the ground. GalSim draws the truth."""

from dataclasses import replace

import galsim
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve

import galpost
from galpost.core.cutout import FinePsf

SEEING = galsim.Moffat(3, fwhm=4, trunc=20)
DISK = galsim.Exponential(half_light_radius=4.8, flux=4000)  # 0.96 arcsec


def cutout_of(image, kernel, noise=0.05, **more):
    image = (image + np.random.default_rng(1).normal(0, noise, image.shape)).astype("f4")[None]
    middle, mask = (image.shape[1] - 1) / 2, np.zeros(image.shape, bool)
    psfs = ((kernel / kernel.sum()).astype("f4"),)
    return galpost.Cutout(
        image=image, mask=mask, psfs=psfs, x=middle, y=middle, pixel_scale=0.2, zeropoint=27.0, **more
    )


def seen(light, psf=SEEING, side=97, **more):
    image = galsim.Convolve(light, psf).drawImage(nx=side, ny=side, scale=1).array
    return cutout_of(image, psf.drawImage(nx=41, ny=41, scale=1).array, **more)


def assert_holds(result, row=0, **truths):
    for name, truth in truths.items():
        assert result[f"{name}_lo99"][row] <= truth <= result[f"{name}_hi99"][row], name


def half_width(result, name):
    return (result[f"{name}_hi68"] - result[f"{name}_lo68"]) / 2


def test_a_clear_nucleus_is_found_and_left_out_of_the_galaxy():
    quasar = seen(DISK + galsim.DeltaFunction(flux=4000 * 0.3 / 0.7))
    result = galpost.predict([quasar, replace(quasar, nucleus=True), seen(DISK)])
    assert list(result["flags"]) == ["nucleus", "", ""]
    for row in (0, 1):
        assert_holds(result, row, re_arcsec=0.96, flux=4000, nucleus_share=0.3, nucleus_mag=18.915)
    assert result["re_arcsec"][1] == pytest.approx(0.96, rel=0.05)
    assert result["nucleus_share"][2] == 0 < result["p_nucleus"][2] < 0.02


def test_expecting_a_nucleus_multiplies_its_odds_by_the_priors():
    faint = seen(galsim.DeVaucouleurs(half_light_radius=2, flux=100))
    usual, expected = galpost.predict([faint, replace(faint, nucleus=True)])["p_nucleus"]
    assert expected / (1 - expected) / (usual / (1 - usual)) == pytest.approx(4 * 49, rel=0.01)


@pytest.mark.parametrize(("index", "degrees"), [(0.6, -70), (2.0, 10), (5.5, 88)])
def test_a_sersic_profile_gives_its_own_index_and_angle(index, degrees):
    light = galsim.Sersic(index, half_light_radius=4, flux=5000)
    result = galpost.predict([seen(light.shear(q=0.5, beta=(degrees + 90) * galsim.degrees))])
    assert_holds(result, sersic_n=index, re_major_arcsec=0.8 * 2**0.5)
    assert result["sersic_n"][0] == pytest.approx(index, rel=0.2)
    assert (result["angle_deg"][0] - degrees + 90) % 180 - 90 == pytest.approx(0, abs=2)


def test_an_undersampled_psf_with_spikes_is_used_at_its_own_sampling():
    psf = galsim.OpticalPSF(lam_over_diam=0.9, obscuration=0.3, nstruts=3, strut_thick=0.04)
    response = galsim.Convolve(psf, galsim.Pixel(1))
    fine = response.drawImage(nx=161, ny=161, scale=0.25, method="no_pixel").array
    light = galsim.Exponential(half_light_radius=1.5, flux=500).shift(0.3, -0.4)
    result = galpost.predict([seen(light, psf, fine_psfs=(FinePsf(fine / fine.sum(), 4),))])
    assert result["flags"][0] == ""
    assert_holds(result, re_arcsec=0.3)
    assert (result["re_arcsec"][0], result["flux"][0]) == pytest.approx((0.3, 500), rel=0.06)


def test_the_psfs_error_sets_the_width_of_a_small_galaxys_radius():
    small = seen(galsim.Exponential(half_light_radius=2, flux=8000))
    result = galpost.predict([replace(small, psf_error=error) for error in (0, None, 0.1)])
    exact, usual, poor = half_width(result, "re_arcsec")
    assert exact < usual < poor / 2


def test_an_over_subtracted_sky_is_made_up_for():
    clean = seen(DISK, side=127)
    result = galpost.predict([replace(clean, image=clean.image - 0.4 * gaussian_filter(clean.image, 16))])
    assert_holds(result, re_arcsec=0.96, flux=4000)
    assert result["flux"][0] == pytest.approx(4000, rel=0.07)  # 14% is missing


def large_disk(radius, side):
    distances = np.hypot(*np.indices((side, side)) - side // 2)
    kernel, scale = SEEING.drawImage(nx=41, ny=41, scale=1).array, radius / 1.67835
    light = np.exp(-distances / scale) / (2 * np.pi * scale**2) * 10 * radius**2
    return cutout_of(fftconvolve(light, kernel, "same"), kernel)


def test_a_large_galaxy_is_binned_and_one_that_overflows_is_flagged():
    result = galpost.predict([large_disk(150, 1201), large_disk(150, 401), large_disk(150, 101)])
    assert result["binning"][0] > 3
    assert result["flags"][0] == ""
    assert (result["re_arcsec"][0], result["flux"][0]) == pytest.approx((30, 225_000), rel=0.06)
    assert (result["x_centre"][0], result["y_centre"][0]) == pytest.approx((600, 600), abs=3)
    assert all("edge" in flags for flags in result["flags"][1:])


def test_a_wide_psf_is_binned():
    seeing = SEEING.dilate(4)
    image = galsim.Convolve(DISK.dilate(3) * 9, seeing).drawImage(nx=241, ny=241, scale=1).array
    result = galpost.predict([cutout_of(image, seeing.drawImage(nx=161, ny=161, scale=1).array)])
    assert (result["binning"][0], result["flags"][0]) == (3, "")
    assert (result["re_arcsec"][0], result["flux"][0]) == pytest.approx((2.88, 36_000), rel=0.03)


@pytest.mark.parametrize("measure", ["predict", "fit"])
def test_edge_means_that_a_tenth_of_the_light_is_off_the_image(measure):
    whole = seen(DISK.dilate(2) * 4)  # with a radius of 9.6 pixels, about (48, 48)
    sections = [(slice(0, 97), slice(0, 56)), (slice(0, 97), slice(0, 67)), (slice(30, 67), slice(30, 67))]
    result = getattr(galpost, measure)([whole.section(*section) for section in sections])
    assert ["edge" in flags for flags in result["flags"]] == [True, False, True]


@pytest.mark.parametrize("measure", ["predict", "fit"])
def test_a_resampled_images_noise_map_may_state_the_noise_of_large_sums(measure):
    clean = seen(DISK, noise=0)
    white = np.random.default_rng(2).normal(0, 0.1, clean.image.shape).astype("f4")
    resampled = replace(clean, image=clean.image + gaussian_filter(white, (0, 0.8, 0.8)))
    cutouts = [replace(resampled, sigma=np.full_like(white, level)) for level in (0.1, 0.01)]
    cutouts.append(replace(clean, image=clean.image + white, sigma=np.full_like(white, 0.3)))
    flags = getattr(galpost, measure)(cutouts)["flags"]
    assert ["noise_mismatch" in row for row in flags] == [False, True, True]


def test_a_dominant_nucleus_is_known_far_better_than_its_host():
    light = galsim.Exponential(half_light_radius=3, flux=100) + galsim.DeltaFunction(flux=2000)
    result = galpost.predict([seen(light, nucleus=True)])
    assert_holds(result, nucleus_mag=18.747)
    assert half_width(result, "nucleus_mag")[0] < min(0.04, half_width(result, "mag")[0] / 4)
