import numpy as np
import pytest
from scipy import integrate, optimize, stats

from galpost import Posterior, RequestError
from galpost.core.mixtures import Mixtures, packed_size
from galpost.core.quantities import LEVELS, STRUCTURE


def gaussian(means, widths, zeropoint=27.0):
    arrays = (np.ones((1, 1)), np.array([[means]], float), np.diag(widths)[None, None], np.array([zeropoint]))
    return Mixtures(STRUCTURE, *arrays)


def random_mixtures(seed, rows=4, components=4):
    rng = np.random.default_rng(seed)
    means = rng.normal((0.5, 0, 3, 0.3, 5), (0.5, 0.1, 0.1, 0.4, 0.2), (rows, components, 5))
    factors = np.tril(rng.normal(0, 0.05, (rows, components, 5, 5)), -1) + np.eye(5) * rng.uniform(
        0.02, 0.3, (rows, components, 5, 1)
    )
    return Mixtures(STRUCTURE, rng.dirichlet(np.ones(components), rows), means, factors, np.full(rows, 27.0))


def test_a_lognormal_has_its_analytic_summaries():
    found = gaussian([0.5, 0.2, 1, 0, 3], [0.1, 0.4, 0.1, 0.1, 0.1]).summaries()
    law = stats.lognorm(0.4, scale=np.exp(0.2))
    expected = {"": law.median(), "_mean": law.mean(), "_std": law.std(), "_mode": np.exp(0.2 - 0.16)}
    for key, level in LEVELS.items():
        width = lambda p, level=level: law.ppf(p + level) - law.ppf(p)  # noqa: E731
        start = optimize.minimize_scalar(width, bounds=(0, 1 - level), options={"xatol": 1e-9}).x
        expected |= {f"_lo{key}": law.ppf(start), f"_hi{key}": law.ppf(start + level)}
    for suffix, value in expected.items():
        assert found[f"re_arcsec{suffix}"][0] == pytest.approx(value, abs=0.02 * law.std()), suffix
    assert found["mag"][0] == pytest.approx(27 - 2.5 * np.log10(np.exp(3)), abs=1e-4)
    assert found["mag_std"][0] == pytest.approx(0.25 / np.log(10), rel=0.005)


def test_bt_has_point_masses_at_its_ends():
    found = gaussian([-0.1, 0, 1, 0, 0], [0.1] * 5).summaries()
    assert found["bt_p0"][0] == pytest.approx(stats.norm.cdf(1))
    assert (found["bt"][0], found["bt_mode"][0], found["bt_lo68"][0], found["bt_hi68"][0]) == (0, 0, 0, 0.005)
    assert gaussian([3, 0, 1, 0, 0], [0.1] * 5).summaries()["bt_p1"][0] == 1


@pytest.mark.parametrize("seed", range(3))
def test_summaries_agree_with_draws(seed):
    mixtures = random_mixtures(seed)
    found = mixtures.summaries()
    for row in range(len(mixtures)):
        for name, draws in mixtures.draw(row, 60_000, np.random.default_rng(0)).items():
            first, low, median, high, last = np.quantile(draws, [0.00135, 0.1587, 0.5, 0.8413, 0.99865])
            near = ((first <= draws) & (draws <= last)) | (abs(draws - median) < 5 * (high - low) / 2)
            kept = draws if name == "bt" else draws[near]
            assert found[f"{name}_mean"][row] == pytest.approx(kept.mean(), abs=0.02 * kept.std() + 1e-6)
            assert found[f"{name}_std"][row] == pytest.approx(kept.std(), rel=0.03, abs=1e-3)
            for key, level in LEVELS.items():
                inside = np.mean(
                    (found[f"{name}_lo{key}"][row] <= draws) & (draws <= found[f"{name}_hi{key}"][row])
                )
                assert inside > level - 0.008
                assert name == "bt" or inside < level + 0.008


@pytest.mark.parametrize(
    ("name", "low", "high"), [("flux", 0, 2000), ("axis_ratio", 0, 1), ("bt", 0, 1), ("mag", 18, 25)]
)
def test_density_and_point_masses_sum_to_one(name, low, high):
    mixture = random_mixtures(5)[:1]
    points, summary = np.linspace(low, high, 20001), mixture.summaries()
    masses = sum(summary.get(f"{name}_p{end}", [0])[0] for end in (0, 1))
    total = integrate.trapezoid(Posterior(mixture, "a").density(name, points), points)
    assert total + masses == pytest.approx(1, abs=1e-3)


def test_draws_are_physical_and_keyed_by_the_id():
    mixture = gaussian([0.9, 0, 0, 3, -20], [0.5, 1, 1, 3, 2])
    draws = Posterior(mixture, "a").samples(2000)
    assert (draws["re_major_arcsec"] >= draws["re_arcsec"]).all()
    assert all(draws[name].min() >= 0 and draws[name].max() <= 1 for name in ("bt", "axis_ratio"))
    np.testing.assert_array_equal(draws["flux"], Posterior(mixture, "a").samples(2000)["flux"])
    assert abs(np.corrcoef(draws["mag"], Posterior(mixture, "b").samples(2000)["mag"])[0, 1]) < 0.1


def test_packing_keeps_everything_in_under_a_kilobyte():
    mixtures = random_mixtures(1, components=6)
    packed = mixtures.pack()
    assert packed.shape[1] == packed_size(6, 5) < 250
    np.testing.assert_allclose(Mixtures.unpack(STRUCTURE, packed).factors, mixtures.factors, rtol=1e-6)


def test_no_zero_point_leaves_only_the_magnitude_empty():
    found = gaussian([0.5, 0, 1, 0, 0], [0.1] * 5, np.nan).summaries()
    assert {name for name, values in found.items() if np.isnan(values[0])} == {n for n in found if "mag" in n}


def test_an_unknown_quantity_is_refused_with_the_choices():
    with pytest.raises(RequestError, match="re_arcsec"):
        Posterior(random_mixtures(0)[:1], "a").interval("radius")
