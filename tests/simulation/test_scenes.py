import numpy as np
import pytest

from galpost import RequestError
from galpost.core import psf_widths
from galpost.render.profiles import Psf
from galpost.simulation.atmosphere import draw_seeing, stretched
from galpost.simulation.description import Population, Simulation
from galpost.simulation.draws import Dice
from galpost.simulation.galaxies import Observing, draw_galaxy
from galpost.simulation.scenes import TRUTH_NAMES, draw_scenes
from galpost.training.recipe import load_recipe

HSC = Observing(0.168, 27.0, 0.05, 4.0)


def population(**changes):
    radius = {"law": "log-uniform", "arcsec": (1.2, 1.8)}
    return Population(**{"magnitude": (18, 19), "radius": radius} | changes)


def test_scenes_repeat_for_a_seed_and_are_whole():
    first, again, other = (list(draw_scenes(load_recipe("default"), seed, count=24)) for seed in (1, 1, 2))
    for scene, twin in zip(first, again, strict=True):
        np.testing.assert_array_equal(scene.cutout.image, twin.cutout.image)
        assert set(scene.truth) == set(TRUTH_NAMES)
        assert np.isfinite(scene.cutout.image).all()
        assert scene.truth["re_arcsec"] <= scene.truth["re_major_arcsec"] * 1.001
    assert first[0].truth["flux"] != other[0].truth["flux"]


@pytest.mark.parametrize("kind", ["spiral", "disturbed"])
@pytest.mark.parametrize("seed", range(3))
def test_truth_of_a_lumpy_disk_is_that_of_its_image(kind, seed):
    disks = population(pure_disk=1, pure_bulge=0, disk_axis_ratio=(0.5, 1), **{kind: 1})
    galaxy = draw_galaxy(Dice(seed), disks, HSC, 200)
    point = np.ones((1, 1), "f4")
    image, truth = galaxy.at(100, 100).image(Psf(point), (201, 201)), galaxy.truth(1.0)
    radii = np.hypot(*np.mgrid[-100:101, -100:101])
    assert galaxy.features is not None
    assert image.sum() == pytest.approx(truth["flux"], rel=0.003)
    inner, outer = (image[radii < factor * truth["re_arcsec"]].sum() / image.sum() for factor in (0.96, 1.04))
    assert inner < 0.5 < outer


def test_the_noise_map_describes_the_noise():
    simulation = Simulation(
        population=[population(magnitude=(14, 14))], conditions={"shot_noise": 1, "noise_map": 1}
    )
    ratios = []
    for seed in range(40):
        one, two = (scene.cutout for scene in draw_scenes(simulation, seed, count=2, repeats=2))
        core = np.s_[0, 38:58, 38:58]
        if one.sigma[core].mean() > 1.5 * one.sigma.min() and two.sigma[core].mean() > 1.5 * two.sigma.min():
            ratios.append(((one.image - two.image) / np.hypot(one.sigma, two.sigma))[core].std())
    assert len(ratios) > 2
    assert np.mean(ratios) == pytest.approx(1, abs=0.06)


def test_counts_of_slope_minus_two_fifths_are_uniform_in_flux():
    dice = Dice(0)
    fluxes = 10 ** (0.4 * (27 - np.array([dice.magnitude(14.174, 23.307, -0.4) for _ in range(4000)])))
    np.testing.assert_allclose(np.quantile(fluxes, [0.25, 0.5, 0.75]) / 1.35e5, [0.25, 0.5, 0.75], atol=0.02)


def test_simulated_psfs_have_the_width_asked_for():
    dice = Dice(0)
    for width in (2.0, 4.0, 8.0):
        assert np.median(
            [psf_widths.fwhm(draw_seeing(dice, width).image()) for _ in range(9)]
        ) == pytest.approx(width, rel=0.07)
    assert psf_widths.fwhm(stretched(psf_widths.moffat(4.0), 1.1)) == pytest.approx(4.4, rel=0.01)


def test_an_impossible_population_is_refused():
    with pytest.raises(RequestError, match="too faint"):
        draw_galaxy(Dice(0), population(faintest_signal_to_noise=1e9), HSC, 200)
