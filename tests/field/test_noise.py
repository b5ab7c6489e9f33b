import numpy as np
import pytest

from galpost.field.noise import median, relative_scatter


def test_the_median_is_numpys_for_any_length_and_any_number_of_ties():
    rng = np.random.default_rng(0)
    for length in range(1, 150):
        values = rng.integers(0, rng.choice([1, 2, 9, 999]), length).astype(float)
        assert median(values) == np.median(values)
    assert np.isnan(median(np.zeros(0)))


@pytest.mark.parametrize("lag", [1, 2, 4])
def test_the_scatter_ignores_smooth_light_and_masked_pixels(lag):
    rng = np.random.default_rng(lag)
    y, x = np.indices((150, 110))
    sigma, mask = (1 + x / 100).astype("f4"), rng.random(x.shape) < 0.05
    image = (3 * sigma * rng.standard_normal(x.shape) + 0.2 * x * y + 1e5 * mask).astype("f4")
    assert relative_scatter(image, sigma, mask, lag, 10_000) == pytest.approx(3, rel=0.04)
