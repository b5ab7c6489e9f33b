"""The optimiser and the sampler on a problem whose posterior can be integrated directly."""

import numpy as np
import pytest
from fit_scenes import PSF

from galpost.fitting import mcmc, priors
from galpost.fitting.canvas import canvas_for
from galpost.fitting.model import BT, BULGE, FLUX, RADIUS, RATIO, draw_derivatives, draw_light
from galpost.fitting.optimiser import Likelihood, minimise
from galpost.fitting.scene import Roughness
from galpost.fitting.search import Fit
from galpost.render.profiles import Component, Psf

TARGET = Component(150.0, 10.0, 10.0, 3.0, 1.0, 0.6, 0.4)
CANVAS = canvas_for([TARGET._replace(flux=1e6)], Psf(PSF), 3.5, (21, 21))


def two_components(bt, neighbours=()):
    values = priors.starting_values(TARGET, list(neighbours))
    values[[BT, BULGE + RADIUS, BULGE + RATIO]] = bt, 0.2, 0.8
    return values


def test_derivatives_of_the_whole_model():
    values = two_components(0.4, [TARGET._replace(x=16.0, n=2.0)])
    rows = draw_derivatives(CANVAS, values, np.arange(len(values)))
    for row, step in zip(rows[:-1], 0.01 * np.eye(len(values)), strict=True):
        expected = (
            draw_light(CANVAS, values + step) - draw_light(CANVAS, values - step) + 2 * step[-1]
        ) / 0.02
        assert np.abs(row - expected).max() < 0.02 * np.abs(expected).max()
    assert rows[-1] == pytest.approx(draw_light(CANVAS, values), abs=1e-4)


def test_evidence_and_chains_match_direct_integration():
    """With the shapes held, only the flux and bt are free."""
    values = two_components(0.1)
    data = draw_light(CANVAS, values) + np.random.default_rng(3).standard_normal(441).astype(np.float32)
    likelihood = Likelihood(CANVAS, data, np.ones_like(data), np.zeros((1, 441), np.float32))
    builder = priors.Builder(values)
    builder.free(FLUX, 1.5)
    builder.free(BT, np.inf, (-priors.BT_MARGIN, 1 + priors.BT_MARGIN))

    disk, bulge = (draw_light(CANVAS, two_components(end)) for end in (0.0, 1.0))
    bt, log_flux = np.linspace(-1 / 6, 7 / 6, 161).clip(0, 1)[:, None], np.linspace(-0.6, 0.6, 61)
    models = np.exp(log_flux)[:, None, None] * ((1 - bt) * disk + bt * bulge)
    heights = -((data - models) ** 2).sum(-1) / 2 - (log_flux[:, None] / 1.5) ** 2 / 2
    marginal = np.exp(heights - heights.max()).sum(0)
    marginal, bt = marginal / marginal.sum(), bt[:, 0]
    pure, mean = marginal[bt == 0].sum(), marginal @ bt
    assert 0.1 < pure < 0.7

    slices = priors.slices_within(0, 1)
    solutions = [
        minimise(likelihood, priors.with_slice(builder.prior, part), two_components(part.centre))
        for part in slices
    ]
    masses = np.array(
        [solution.log_mass + part.log_height for solution, part in zip(solutions, slices, strict=True)]
    )
    weights = np.exp(masses - masses.max()) / np.exp(masses - masses.max()).sum()
    means = np.clip([solution.mean[BT] for solution in solutions], 0, 1)
    assert weights[means == 0].sum() == pytest.approx(pure, abs=0.04)
    assert weights @ means == pytest.approx(mean, abs=0.02)

    # The chains must find the right weights from wrong ones.
    fit = Fit(likelihood, builder.prior, Roughness(), solutions, np.full(6, 1 / 6), 0)
    draws = mcmc.sample(fit, np.random.default_rng(0)).points[:, 0]
    assert np.mean(draws < 0) == pytest.approx(pure, abs=0.04)
    assert draws.clip(0, 1).mean() == pytest.approx(mean, abs=0.015)


def test_convergence_figures():
    draws = np.random.default_rng(0).standard_normal((200, 16, 2))
    rhat, size = mcmc.convergence(draws)
    assert rhat < 1.02
    assert size > 1500
    assert mcmc.convergence(np.repeat(draws[:20], 10, 0))[1] == pytest.approx(320, rel=0.5)
    draws[:, :3, 1] += 2
    assert mcmc.convergence(draws)[0] > 1.2
