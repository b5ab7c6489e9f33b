"""The distribution of a model's training galaxies, which is the prior of its posteriors.

The network sees neither arcseconds nor magnitudes, so its prior is one of sizes in pixels and of fluxes in
units of the noise, given the PSF's width in pixels. It is stored as a Gaussian mixture.
"""

import numpy as np
from scipy.special import softmax

from ..core.gaussians import maximised
from ..core.mixtures import Mixtures
from ..core.quantities import Quantity

_COMPONENTS, _ITERATIONS, _GALAXIES_PER_COMPONENT = 32, 150, 400
_PSF_WIDTH = Quantity("psf_fwhm_pixels", "log")
_BLUR = 0.02  # keeps the mixture smooth, and gives point masses a width


def fit_prior(
    axes: tuple[Quantity, ...], psf_fwhm_pixels: np.ndarray, latent: np.ndarray
) -> list[float] | None:
    """Fit the packed mixture by expectation-maximisation; None if too few galaxies have every label.

    Args:
        axes: The model's targets.
        psf_fwhm_pixels: For each galaxy.
        latent: Their labels in pixels and units of the noise, on the latent axes.
    """
    points = np.column_stack([np.log(psf_fwhm_pixels), latent]).astype(float)
    points, rng = points[np.isfinite(points).all(1)], np.random.default_rng(0)
    count = min(_COMPONENTS, len(points) // _GALAXIES_PER_COMPONENT)
    if not count:
        return None
    for column in [1 + index for index, axis in enumerate(axes) if axis.transform == "fraction"]:
        values = points[:, column]
        values += ((values >= 1) * 1.0 - (values <= 0)) * abs(rng.normal(0.15, 0.1, len(values)))
    standard = points / (points.std(0) + _BLUR)
    distances = np.square(standard - rng.choice(standard, count, replace=False)[:, None]).sum(-1)
    floor = _BLUR**2 * np.eye(points.shape[1])
    weights, means, covariances = maximised(points, softmax(-distances / 2, axis=0), floor, _ITERATIONS)
    factors = np.linalg.cholesky(covariances)
    mixture = Mixtures((_PSF_WIDTH, *axes), weights[None], means[None], factors[None], np.zeros(1))
    return mixture.pack()[0].tolist()


def priors_for(
    axes: tuple[Quantity, ...],
    packed: list[float],
    psf_fwhm_pixels: np.ndarray,
    log_units: np.ndarray,
    zeropoints: np.ndarray,
) -> Mixtures:
    """Return each galaxy's prior in its own units.

    Args:
        axes: The model's targets.
        packed: The result of `fit_prior`.
        psf_fwhm_pixels: For each galaxy; NaN where unknown.
        log_units: The logarithm of a pixel in arcseconds or of the noise, as each axis needs.
        zeropoints: For each galaxy.
    """
    joint = Mixtures.unpack((_PSF_WIDTH, *axes), np.array([packed]))
    weights, means, factors = joint.weights[0], joint.means[0], joint.factors[0]
    known = np.isfinite(psf_fwhm_pixels)[:, None]
    deviates = np.nan_to_num((np.log(psf_fwhm_pixels)[:, None] - means[:, 0]) / factors[:, 0, 0])
    weights = softmax(np.log(weights) - known * (deviates**2 / 2 + np.log(factors[:, 0, 0])), axis=1)
    means = means[:, 1:] + deviates[..., None] * factors[:, 1:, 0] + log_units[:, None]
    unconditioned = np.linalg.cholesky(factors[:, 1:] @ factors[:, 1:].transpose(0, 2, 1))
    factors = np.where(known[..., None, None], factors[:, 1:, 1:], unconditioned)
    return Mixtures(axes, weights, means, factors, zeropoints)
