import numpy as np
import pytest
import torch
from scipy import stats

from galpost.training.likelihood import Mixture, joint_log_likelihood, marginal_log_likelihoods

RNG = np.random.default_rng(0)
WEIGHTS, MEANS = np.array([0.3, 0.7]), RNG.normal(0.4, 0.3, (2, 3))
ROOTS = RNG.normal(0, 0.3, (2, 3, 3))
COVARIANCES = ROOTS @ ROOTS.transpose(0, 2, 1) + 0.02 * np.eye(3)
MIXTURE = Mixture(*(torch.tensor(part)[None] for part in (np.log(WEIGHTS), MEANS, COVARIANCES)))
FRACTIONS = (True, False, False)


def density(point, axes):
    laws = (
        stats.multivariate_normal(m[axes], c[np.ix_(axes, axes)])
        for m, c in zip(MEANS, COVARIANCES, strict=True)
    )
    return sum(weight * law.pdf(point[..., axes]) for weight, law in zip(WEIGHTS, laws, strict=True))


@pytest.mark.parametrize("axes", [[0, 1, 2], [0, 2], [1], [1, 2]])
def test_any_subset_of_labels_has_its_marginal_density(axes):
    point = np.array([0.35, 0.1, 0.8])
    labels = torch.tensor(np.where(np.isin(range(3), axes), point, np.nan))[None]
    assert joint_log_likelihood(MIXTURE, labels, FRACTIONS).item() == pytest.approx(
        np.log(density(point, axes)), abs=1e-5
    )
    each = [np.log(density(point, [axis])) if axis in axes else 0 for axis in range(3)]
    np.testing.assert_allclose(marginal_log_likelihoods(MIXTURE, labels, FRACTIONS)[0], each, atol=1e-5)


@pytest.mark.parametrize(("end", "beyond"), [(0, np.linspace(-5, 0, 5001)), (1, np.linspace(1, 6, 5001))])
def test_a_fraction_at_its_end_counts_all_the_probability_beyond(end, beyond):
    points = np.column_stack([beyond, np.full_like(beyond, 0.1), np.full_like(beyond, 0.8)])
    found = joint_log_likelihood(MIXTURE, torch.tensor([[end, 0.1, 0.8]]), FRACTIONS).exp().item()
    assert found == pytest.approx(np.trapezoid(density(points, [0, 1, 2]), beyond), rel=1e-3)
