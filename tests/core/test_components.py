"""Angles, and the quantities of components that may not exist, against draws and analytic values."""

import numpy as np
import pytest
from scipy import integrate, stats

from galpost import Posterior
from galpost.core.mixtures import Mixtures
from galpost.core.quantities import ABSENT, STANDARD, colour

AXES = (*STANDARD, colour("g", "i"), colour("g", "i", "bulge"))
NAMES = [axis.name for axis in AXES]


def mixture(*parts, couple=None):
    """Each part is a weight, and a mean and width for some axes. `couple` correlates two axes by 0.8."""
    means, factors = np.zeros((len(parts), len(AXES))), np.tile(0.1 * np.eye(len(AXES)), (len(parts), 1, 1))
    for index, (_, given) in enumerate(parts):
        for name, (mean, width) in ({"bt": (0.5, 0.1), "nucleus_share": (ABSENT, 1)} | given).items():
            axis = NAMES.index(name)
            means[index, axis], factors[index, axis, axis] = mean, width
    if couple:
        first, second = map(NAMES.index, couple)
        factors[:, second, first] = 0.8 * factors[:, second, second]
        factors[:, second, second] *= 0.6
    weights = np.array([[weight for weight, _ in parts]], float)
    return Mixtures(AXES, weights, means[None], factors[None], np.array([27.0]))


def found_and_drawn(posterior):
    found = {name: values[0] for name, values in posterior.summaries().items()}
    return found, posterior.draw(0, 200_000, np.random.default_rng(0))


def test_an_angle_is_unwrapped_around_a_median_within_range():
    found, draws = found_and_drawn(mixture((0.5, {"angle_deg": (88, 3)}), (0.5, {"angle_deg": (-84, 3)})))
    assert found["angle_deg"] == pytest.approx(-88, abs=0.05)
    assert found["angle_deg_lo95"] < -95
    assert found["angle_deg_std"] == pytest.approx(5, rel=0.01) == draws["angle_deg"].std()


@pytest.mark.parametrize("width", [20, 50, 400])
def test_a_broad_angle_wraps(width):
    posterior = mixture((1, {"angle_deg": (400, width)}))
    found, draws = found_and_drawn(posterior)
    angles = draws["angle_deg"]
    assert found["angle_deg"] == pytest.approx(40, abs=0.1)
    assert abs(angles - found["angle_deg"]).max() <= 90.01
    inside = (found["angle_deg_lo68"] < angles) & (angles < found["angle_deg_hi68"])
    assert inside.mean() == pytest.approx(0.6827, abs=0.01)
    assert posterior.probability_below("angle_deg", 60 - 180)[0] == pytest.approx(
        (angles < 60).mean(), abs=0.01
    )
    points = np.linspace(-90, 90, 721)
    assert integrate.trapezoid(
        Posterior(posterior, "").density("angle_deg", points), points
    ) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("probability", [0.0, 0.02, 0.7, 1.0])
def test_a_nucleus_has_a_probability_and_a_magnitude_if_it_exists(probability):
    flux = {"flux": (np.log(100), 0.1)}
    posterior = mixture((1 - probability, flux), (probability, flux | {"nucleus_share": (np.log(3), 0.2)}))
    found, draws = found_and_drawn(posterior)
    assert found["p_nucleus"] == pytest.approx(probability, abs=1e-9)
    assert (np.isnan(draws["nucleus_mag"]) == (draws["nucleus_share"] == 0)).all()
    for end, value in {"": np.median, "_mean": np.mean, "_std": np.std}.items():
        assert found[f"nucleus_share{end}"] == pytest.approx(value(draws["nucleus_share"]), abs=0.003)
    assert found["nucleus_mag"] == pytest.approx(
        27 - 2.5 * np.log10(300) if probability else np.nan, nan_ok=True
    )
    if probability:
        assert found["nucleus_mag_std"] == pytest.approx(1.0857 * np.hypot(0.1, 0.2), rel=0.01)


@pytest.mark.parametrize(
    ("name", "bt"), [("bulge_re_major_arcsec", 0.02), ("disk_re_major_arcsec", 1.05), ("bulge_g_minus_i", 0)]
)
def test_a_components_quantity_is_given_that_it_exists(name, bt):
    found, draws = found_and_drawn(mixture((1, {"bt": (bt, 0.1)}), couple=("bt", name)))
    present = np.isfinite(draws[name])
    assert (present == ((draws["bt"] < 1) if name.startswith("disk") else (draws["bt"] > 0))).all()
    assert found[f"{name}_mean"] == pytest.approx(draws[name][present].mean(), abs=0.002)
    assert found[f"{name}_std"] == pytest.approx(draws[name][present].std(), rel=0.03)


def test_a_component_that_cannot_exist_has_no_radius():
    found = mixture((1, {"bt": (-0.5, 0.001)})).summaries()
    assert np.isnan(found["bulge_re_major_arcsec"][0])
    assert found["disk_re_major_arcsec"][0] == pytest.approx(1)


def test_a_colour_gives_its_bands_magnitude():
    found, draws = found_and_drawn(mixture((1, {"g_minus_i": (1.2, 0.1)}), couple=("flux", "g_minus_i")))
    assert found["mag_g"] == pytest.approx(28.2, abs=1e-3)
    assert found["mag_g_std"] == pytest.approx((draws["mag"] + draws["g_minus_i"]).std(), rel=0.01)


def test_no_summary_of_the_ellipse_is_below_the_circles():
    posterior = mixture((1, {"re_arcsec": (0.01, 0.2), "re_major_arcsec": (0, 0.1)}))
    found = posterior.summaries()
    for end in ("", "_mode", "_mean", "_lo68", "_hi68", "_lo99", "_hi99"):
        assert found[f"re_major_arcsec{end}"] >= found[f"re_arcsec{end}"]
    assert Posterior(posterior, "").median("re_major_arcsec") == found["re_major_arcsec"][0]


def test_a_faint_tail_does_not_inflate_the_standard_deviation():
    found = mixture((0.999, {"re_arcsec": (0, 0.01)}), (0.001, {"re_arcsec": (1, 0.5)})).summaries()
    assert found["re_arcsec_std"][0] == pytest.approx(stats.lognorm(0.01).std(), rel=0.02)
