"""The check of a reported galaxy against its pixels."""

import galsim
import numpy as np
import pytest
from fit_scenes import DISK, PSF, SCALE, light, observed

from galpost import Cutout
from galpost.core.flags import Evidence
from galpost.core.mixtures import Mixtures
from galpost.core.quantities import AXIS_RATIO, FLUX, NUCLEUS_SHARE, RE_MAJOR, SERSIC_N
from galpost.field.agreement import disagreements, poor_fits
from galpost.render.sersic import radii_holding

AXES = (FLUX, RE_MAJOR, AXIS_RATIO, SERSIC_N, NUCLEUS_SHARE)
GALAXY = DISK | {"flux": 1e5, "side": 161}


def evidence(image, flux, radius, ratio, n, nucleus=0.0, **_):
    pixels, middle = image[None].astype(np.float32), np.array([(len(image) - 1) / 2])
    cutout = Cutout(
        image=pixels, mask=np.isnan(pixels), psfs=(PSF,), x=middle[0], y=middle[0], pixel_scale=SCALE
    )
    values = (flux, radius * SCALE, ratio, n, nucleus)
    means = np.array([[[axis.to_latent(value) for axis, value in zip(AXES, values, strict=True)]]])
    posteriors = Mixtures(AXES, np.ones((1, 1)), means, 0.01 * np.eye(5)[None, None], np.zeros(1))
    return Evidence([cutout], posteriors, {"x": middle, "y": middle}, {})


@pytest.mark.parametrize("seed", range(6))
def test_a_right_galaxy_agrees_on_any_sky(seed):
    n, radius, ratio, angle, sky = np.random.default_rng(seed).uniform(
        [0.5, 1, 0.15, 0, -50], [5, 12, 1, 180, 50]
    )
    part = GALAXY | {"n": n, "radius": radius, "ratio": ratio, "angle": angle}
    assert disagreements(evidence(observed(part) + sky, **part)) < 1.15


@pytest.mark.parametrize(
    "wrong", [{"flux": 6e4}, {"flux": 1.6e5}, {"radius": 3.0}, {"radius": 12.0}, {"nucleus": 0.4}]
)
def test_a_grossly_wrong_galaxy_does_not(wrong):
    assert poor_fits(evidence(observed(GALAXY), **GALAXY | wrong))


def test_a_missed_nucleus_shows():
    image = observed(GALAXY) + 5e4 * np.pad(PSF, 64)
    assert poor_fits(evidence(image, **GALAXY))
    assert not poor_fits(evidence(image, **GALAXY, nucleus=1 / 3))


def test_arms_and_neighbours_and_noise_are_no_fault():
    y, x = np.mgrid[-80:81, -80:81] + 0.01
    arms = 1 + 0.8 * np.tanh(np.hypot(x, y) / 4) * np.cos(2 * np.arctan2(y, x) - 5 * np.log(np.hypot(x, y)))
    round_disk = GALAXY | {"ratio": 0.9}
    neighbour = observed(GALAXY | {"x": 13.0, "radius": 2.0, "flux": 3e5})
    assert not poor_fits(evidence(light(**round_disk) * arms + neighbour, **round_disk))
    assert not poor_fits(evidence(observed(GALAXY | {"flux": 200}), **GALAXY | {"flux": 400}))


def test_the_rings_hold_equal_shares_of_galsims_profiles():
    indices = np.array([0.3, 1.0, 2.3, 6.2])
    for index, radii in zip(indices, radii_holding(indices, 8), strict=True):
        profile = galsim.Sersic(index, half_light_radius=1)
        shares = [profile.calculateIntegratedFlux(radius) for radius in radii]
        np.testing.assert_allclose(shares, (np.arange(8) + 0.5) / 8, atol=1e-3)
