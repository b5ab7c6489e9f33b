"""Exchanging a model's prior for another, so that population studies do not inherit it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, logsumexp, softmax

from ...catalog.results import Catalog
from ...core.errors import RequestError
from ...core.mixtures import Mixtures
from ...core.posterior import Posterior
from ...core.quantities import FLUX, MAG, MAGNITUDES_PER_LOG_FLUX, Quantity, log_units
from ...core.randomness import stream
from ...network.model_file import BUNDLED, ModelName, digest_of, from_text, read_header
from ...network.prior import priors_for

LogDensity = Callable[[Mapping[str, np.ndarray]], np.ndarray]
_DRAWS_AT_ONCE = 4000  # more would overflow the caches


class ModelPrior(Posterior):
    """What a model expects of a galaxy before it sees the pixels. It has all the methods of a posterior."""

    def log_density(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the joint log density of the quantities in `values`, with the others integrated out.

        It is a density in the quantities' own units, except that a ``bt`` of 0 or 1 has a probability.
        """
        arrays = np.broadcast_arrays(*(np.asarray(value, float) for value in values.values()))
        flat = {name: array.reshape(1, -1) for name, array in zip(values, arrays, strict=True)}
        return _log_density(self.mixture, flat).reshape(arrays[0].shape)


def prior(
    model: ModelName = None,
    *,
    pixel_scale: float,
    sky_noise: float,
    zeropoint: float = np.nan,
    psf_fwhm_pixels: float = np.nan,
) -> ModelPrior:
    """Return a model's prior for images of this scale and depth, which a catalogue gives for each row.

    >>> galpost.prior(pixel_scale=0.168, sky_noise=0.05).samples(5)["re_arcsec"].shape
    (5,)
    """
    if not (pixel_scale > 0 and sky_noise > 0):
        raise RequestError(
            f"pixel_scale and sky_noise must be positive, but are {pixel_scale} and {sky_noise}."
        )
    conditions = (np.array([value], float) for value in (psf_fwhm_pixels, pixel_scale, sky_noise, zeropoint))
    header = read_header(model)
    return ModelPrior(_priors(header.design.targets, header.prior, *conditions), "prior")


@dataclass(frozen=True)
class Reweighting:
    """Joint posterior draws, and the prior that they were made under.

    Attributes:
        draws: By quantity, shape ``(rows, count)``. NaN for rows that were not measured.
        log_prior: The model's log prior density of the chosen quantities at each draw.
    """

    draws: dict[str, np.ndarray]
    log_prior: np.ndarray

    def weights(self, log_density: LogDensity) -> np.ndarray:
        """Return weights, summing to 1 in each row, that give the posterior under another prior.

        `log_density` takes `draws` and returns the new prior's log density, over the chosen quantities.
        """
        return softmax(log_density(self.draws) - self.log_prior, 1)

    def log_likelihood(self, log_density: LogDensity) -> np.ndarray:
        """Return each galaxy's log likelihood of a population, up to a constant. Sum it over a sample."""
        return logsumexp(log_density(self.draws) - self.log_prior, 1) - np.log(self.log_prior.shape[1])


def reweight(
    catalog: Catalog, names: Sequence[str], *, model: ModelName = None, count: int = 200, seed: int = 0
) -> Reweighting:
    """Prepare to replace the prior of some quantities. Given those, the others keep the model's prior.

    Args:
        catalog: A result of `predict`, with its posteriors.
        names: The quantities that the new prior covers, such as ``["re_arcsec", "mag"]``.
        model: Needed only if release 0.2.0 or earlier made the catalogue with your own model: that file.
        count: Draws for each galaxy.
        seed: Keys the draws.

    >>> catalog = galpost.predict(galpost.simulate("paper-high", "survey", count=3))
    >>> galpost.reweight(catalog, ["bt"]).weights(lambda draws: -2 * draws["bt"]).sum(1)
    array([1., 1., 1.])
    """
    packed = _prior_behind(catalog, model)
    posteriors = catalog.posteriors()
    conditions = [
        catalog[name].astype(float) for name in ("psf_fwhm_pixels", "arcsec_per_pixel", "sky_noise")
    ]
    draws = {quantity.name: np.full((len(catalog), count), np.nan) for quantity in posteriors.quantities}
    log_prior = np.full((len(catalog), count), np.nan)
    measured, object_ids = np.flatnonzero(np.isfinite(posteriors.weights).all(1)), catalog["object_id"]
    for row in measured.tolist():
        for name, values in posteriors.draw(row, count, stream(seed, object_ids[row])).items():
            draws[name][row] = values
    for rows in np.array_split(measured, len(measured) * count // _DRAWS_AT_ONCE + 1):
        own = _priors(
            posteriors.axes, packed, *(column[rows] for column in (*conditions, posteriors.zeropoints))
        )
        log_prior[rows] = _log_density(own, {own.quantity(name).name: draws[name][rows] for name in names})
    return Reweighting(draws, log_prior)


def _prior_behind(catalog: Catalog, model: ModelName) -> list[float] | None:
    """Catalogues of releases up to 0.2.0 hold no prior, so those releases' bundled priors are kept."""
    if "prior" in catalog.provenance:
        return catalog.provenance["prior"] and from_text(catalog.provenance["prior"])
    digest = catalog.provenance.get("model_sha256")
    former = json.loads(BUNDLED.with_name("former_priors.json").read_text())
    if digest in former:
        return former[digest]
    header = read_header(model)
    if digest != digest_of(model):
        raise RequestError("The catalogue was not made by this one model. Give `model` as predict had it.")
    return header.prior


def _priors(axes: tuple[Quantity, ...], packed: list[float] | None, *conditions: np.ndarray) -> Mixtures:
    fwhm, pixel_scale, noise, zeropoints = conditions
    if packed is None:
        raise RequestError(
            "This model has no stored prior: it was imported, or learnt from too few complete labels."
        )
    return priors_for(axes, packed, fwhm, log_units(axes, pixel_scale, noise), zeropoints)


def _log_density(mixture: Mixtures, values: Mapping[str, np.ndarray]) -> np.ndarray:
    """Evaluate each row of `mixture` at its own points, which have shape ``(rows, count)``."""
    names, chosen, latent, log_stretch = [axis.name for axis in mixture.axes], [], [], 0.0
    for name, points in values.items():
        quantity = mixture.quantity(name)
        if quantity is MAG:
            if np.isnan(mixture.zeropoints).any():
                raise RequestError("Magnitudes need a zero point. Give one, or use flux.")
            chosen.append(names.index(FLUX.name))
            latent.append((points - mixture.zeropoints[:, None]) / MAGNITUDES_PER_LOG_FLUX)
            log_stretch = log_stretch + np.log(-MAGNITUDES_PER_LOG_FLUX)
        else:
            chosen.append(names.index(name))
            latent.append(quantity.to_latent(points))
            log_stretch = log_stretch + np.log(quantity.stretch(points))
    if len(set(chosen)) < len(chosen):
        raise RequestError("flux and mag are one quantity. Choose either.")
    # Each axis is conditioned on those before it. A clipped value is no exact one, so fractions come last.
    fractions = np.array([mixture.axes[axis].transform == "fraction" for axis in chosen])
    order = np.argsort(fractions, kind="stable")
    axes, points = np.array(chosen)[order], np.stack(latent, 1)[:, None, order]
    factors = np.linalg.cholesky(mixture.factors[:, :, axes] @ mixture.factors[:, :, axes].mT)
    deviates = np.linalg.inv(factors) @ (
        np.nan_to_num(points, posinf=0, neginf=0) - mixture.means[:, :, axes, None]
    )
    logs = -(deviates**2) / 2 - np.log(np.sqrt(2 * np.pi) * factors.diagonal(0, 2, 3)[..., None])
    clipped = np.broadcast_to(fractions[order, None] & (abs(points - 0.5) >= 0.5), logs.shape)
    logs[clipped] = log_ndtr((deviates * np.sign(0.5 - points))[clipped])
    total = logsumexp(logs.sum(2) + np.log(mixture.weights[..., None] + 1e-300), 1)
    return np.where(np.isfinite(latent).all(0), total - log_stretch, -np.inf)
