import numpy as np
import pytest
import torch
from scipy import stats

from galpost.core.quantities import ABSENT, ANGLE, BT, BULGE_RE, FLUX, NONE_BELOW, NUCLEUS_SHARE, RE
from galpost.training.likelihood import Mixture, joint_log_likelihood, marginal_log_likelihoods

RNG = np.random.default_rng(0)
WEIGHTS, MEANS = np.array([0.3, 0.7]), RNG.normal(0.4, 0.3, (2, 3))
ROOTS = RNG.normal(0, 0.3, (2, 3, 3))
COVARIANCES = ROOTS @ ROOTS.transpose(0, 2, 1) + 0.02 * np.eye(3)
MIXTURE = Mixture(*(torch.tensor(part)[None] for part in (np.log(WEIGHTS), MEANS, COVARIANCES)))
AXES = (BT, RE, FLUX)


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
    assert joint_log_likelihood(MIXTURE, labels, AXES).item() == pytest.approx(
        np.log(density(point, axes)), abs=1e-5
    )
    each = [np.log(density(point, [axis])) if axis in axes else 0 for axis in range(3)]
    np.testing.assert_allclose(marginal_log_likelihoods(MIXTURE, labels, AXES)[0], each, atol=1e-5)


@pytest.mark.parametrize(("end", "beyond"), [(0, np.linspace(-5, 0, 5001)), (1, np.linspace(1, 6, 5001))])
def test_a_fraction_at_its_end_counts_all_the_probability_beyond(end, beyond):
    points = np.column_stack([beyond, np.full_like(beyond, 0.1), np.full_like(beyond, 0.8)])
    found = joint_log_likelihood(MIXTURE, torch.tensor([[end, 0.1, 0.8]]), AXES).exp().item()
    assert found == pytest.approx(np.trapezoid(density(points, [0, 1, 2]), beyond), rel=1e-3)


def test_a_components_radius_is_scored_given_that_it_exists():
    bts = np.linspace(0, 6, 6001)
    joint = np.trapezoid(density(np.column_stack([bts, np.full_like(bts, 0.1)]), [0, 1]), bts)
    exists = WEIGHTS @ stats.norm.sf(0, MEANS[:, 0], np.sqrt(COVARIANCES[:, 0, 0]))
    found = marginal_log_likelihoods(MIXTURE, torch.tensor([[0.3, 0.1, 0.8]]), (BT, BULGE_RE, FLUX))[0, 1]
    assert found.exp().item() == pytest.approx(joint / exists, rel=1e-3)


@pytest.mark.parametrize("width", [2.0, 40.0, 500.0])
def test_an_angles_density_repeats_and_sums_to_one(width):
    angles = torch.linspace(-90, 270, 721)[:, None]
    mixture = Mixture(torch.zeros(1, 1), torch.full((1, 1, 1), 80.0), torch.full((1, 1, 1, 1), width**2))
    found = joint_log_likelihood(mixture, angles, (ANGLE,)).exp()
    np.testing.assert_allclose(found[:360], found[360:720], atol=1e-6)
    assert found[:360].sum().item() / 2 == pytest.approx(1, abs=1e-3)


def test_no_nucleus_has_the_weight_of_the_gaussians_that_stand_for_none():
    mixture = Mixture(
        torch.tensor([[0.3, 0.7]]).log(), torch.tensor([[[ABSENT], [1.0]]]), torch.full((1, 2, 1, 1), 100.0)
    )
    found = joint_log_likelihood(mixture, torch.tensor([[NONE_BELOW], [-3.0]]), (NUCLEUS_SHARE,)).exp()
    assert found.tolist() == pytest.approx([0.3, 0.7 * stats.norm.pdf(-3, 1, 10)])
