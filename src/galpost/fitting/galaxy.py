"""Everything that is done for one galaxy."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..core.cutout import Cutout
from ..core.errors import RowError
from ..core.flags import DETECTION_SIGNAL_TO_NOISE, NOISE_MAP_TOLERANCE
from ..core.gaussians import Gaussians, joined
from ..core.quantities import STRUCTURE, log_units
from ..core.randomness import stream
from . import mcmc, paper, search, summary
from .component_columns import describe
from .detection import cut_stamp
from .faults import own_flags, readings_of
from .model import FLUX, SKY, draw_light
from .parameters import Limits, Units
from .priors import SLICE_COUNT
from .scene import Surroundings
from .seeing import AssumedPsf, seeings_for

# Over this many squared half-light radii, the sky's ripples cannot be told from the galaxy.
_HIDDEN_AREA = 28.0


@dataclass(frozen=True)
class Method:
    """The settings that change a fit's results. `galpost.fit` describes them."""

    profile: str = "bulge-disk"
    preset: str | None = None
    limits: Limits = field(default_factory=dict)
    mcmc: bool = False
    seed: int = 0


class Result(NamedTuple):
    """One galaxy's posterior in the catalogue's units, its further columns and flags, and its best model."""

    mixture: Gaussians
    row: dict[str, Any]
    readings: dict[str, float]
    flags: dict[str, bool]
    scene: Surroundings
    values: np.ndarray
    units: Units


def fit_galaxy(cutout: Cutout, method: Method) -> Result:
    """Fit the reference band of a cutout. Raises `RowError` if there is nothing to measure."""
    seeings = seeings_for(cutout)
    results = [_fit_with(cutout, method, seeing) for seeing in seeings]
    if len(results) == 1:
        return results[0]
    pooled = joined([result.mixture.scaled(1 / len(results)) for result in results])
    return results[0]._replace(mixture=summary.reduced(pooled, SLICE_COUNT))


def _fit_with(cutout: Cutout, method: Method, seeing: AssumedPsf) -> Result:
    scene = Surroundings(cut_stamp(cutout, seeing.fwhm, fit_neighbours=method.preset is None), seeing.psf)
    units = Units(cutout, scene.stamp)
    limits = units.slot_limits(method.profile, method.limits)
    single, centring = search.fit_jointly(scene, limits, seeing.error)
    if not (scene.significance(single) > DETECTION_SIGNAL_TO_NOISE and centring.covariance[FLUX, FLUX] < 1):
        # Its light cannot be told from noise, or from the light of its neighbours.
        message, scatter = "No source was found at the target's position.", scene.stamp.sky.scatter
        if scatter < 1 / NOISE_MAP_TOLERANCE:
            message += f" The noise map is {1 / scatter:.3g} times the sky's scatter: check its kind."
        raise RowError(message, "no_source")

    # Every method starts from the bulge and disk, which give the others their bt or their errors.
    fit = search.fit_bulge_disk(scene, single, units.slot_limits("bulge-disk", method.limits))
    mixture, samples = _posterior(fit, method, cutout)
    iterations, exhausted = centring.iterations + fit.iterations, False
    if method.profile == "sersic":
        fit = search.fit_sersic(scene, single, limits, fit)
        own, more = _posterior(fit, method, cutout)
        mixture, samples = summary.beside(own, mixture), samples + more
        iterations += fit.iterations
    elif method.preset:
        fit, exhausted = paper.fit_as_paper(scene)
        mixture, centring, iterations = summary.around(fit.best, mixture), fit.solutions[0], fit.iterations
    if not all(np.isfinite(array).all() for array in mixture):
        raise RowError("The fit found no finite solution.", "not_converged")

    light = draw_light(scene.canvas, fit.best)
    hidden = _HIDDEN_AREA * scene.stamp.seen_radius**2 * fit.roughness.ripple / math.exp(fit.best[FLUX])
    mixture = summary.widened(mixture, math.hypot(hidden, scene.crowding(light)), fit.roughness.mismatch)
    flags = own_flags(fit, limits)
    reduced_chi2 = _reduced_chi2(scene, fit, light)
    row = describe(method.profile, fit, centring, units) | {
        "reduced_chi2": reduced_chi2,
        "mismatch": fit.roughness.mismatch,
        "iterations": iterations,
        "fitted_neighbours": len(scene.stamp.neighbours),
        "fit_method": method.preset or method.profile,
        "mcmc_rhat": max((sample.rhat for sample in samples), default=math.nan),
        "mcmc_effective_size": min((sample.effective_size for sample in samples), default=math.nan),
    }
    if samples:
        flags["not_converged"] = not all(sample.converged for sample in samples)
    if method.preset:
        cuts = paper.PRESETS[method.preset]
        flags |= paper.table_flags(cuts, fit.best, cutout.pixel_scale, reduced_chi2, exhausted)
    scales = log_units(STRUCTURE, np.array([cutout.pixel_scale]), np.array([scene.stamp.sky.unit]))
    mixture = mixture._replace(means=mixture.means + scales)
    return Result(mixture, row, readings_of(scene, fit, light), flags, scene, fit.best, units)


def _reduced_chi2(scene: Surroundings, fit: search.Fit, light: np.ndarray) -> float:
    """Judge the residuals against the noise map, wherever no fitted neighbour outshines the target."""
    stamp = scene.stamp
    residual = stamp.data.ravel() - light - scene.neighbour_light - fit.best[SKY]
    errors = (residual / stamp.sigma.ravel())[~stamp.mask.ravel() & (scene.neighbour_light < 1 + light)]
    freedom = max(errors.size - np.count_nonzero(fit.prior.low < fit.prior.high), 1)
    return float(errors @ errors * stamp.sky.inflation**2 / freedom)


def _posterior(fit: search.Fit, method: Method, cutout: Cutout) -> tuple[Gaussians, list[mcmc.Sample]]:
    if not method.mcmc or (fit.prior.low == fit.prior.high).all():
        return summary.laplace_mixture(fit), []
    sample = mcmc.sample(fit, stream(method.seed, cutout.object_id, "mcmc"))
    return summary.mixture_of_points(sample.points, SLICE_COUNT), [sample]
