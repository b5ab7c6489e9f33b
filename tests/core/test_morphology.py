import numpy as np
import pytest
from scipy.stats import norm

from galpost.core.mixtures import Mixtures
from galpost.core.morphology import classify
from galpost.core.quantities import BT


def classified(means, widths):
    means, widths = np.atleast_1d(means, widths)
    weights = np.full((1, len(means)), 1 / len(means))
    posterior = Mixtures((BT,), weights, means.reshape(1, -1, 1), widths.reshape(1, -1, 1, 1), np.zeros(1))
    return {name: values[0] for name, values in classify(posterior).items()}


@pytest.mark.parametrize(
    ("means", "widths", "label"),
    [
        (0.05, 0.05, "disk-dominated"),
        (-0.5, 0.4, "disk-dominated"),
        (1.0, 0.1, "bulge-dominated"),
        (0.5, 0.15, "intermediate"),
        (0.2, 0.02, "intermediate"),
        (0.5, 0.4, "unconstrained"),
        (0.05, 0.3, "unconstrained"),
        ([0.0, 1.0], [0.01, 0.01], "unconstrained"),
        (np.linspace(0.05, 0.95, 10), np.full(10, 0.04), "unconstrained"),
        (np.nan, np.nan, "unconstrained"),
    ],
)
def test_labels(means, widths, label):
    assert classified(means, widths)["morphology"] == label


def test_probabilities_include_the_point_masses():
    found = classified(0.3, 0.5)
    assert found["p_disk_dominated"] == pytest.approx(norm.cdf(-0.2))
    assert found["p_bulge_dominated"] == pytest.approx(norm.sf(1))
