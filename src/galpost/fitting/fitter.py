"""The light-profile fitter as an estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.cutout import Cutout
from ..core.errors import RequestError, RowError
from ..core.estimator import Column, Measurements
from ..core.flags import POINT_LIKE_FWHM, Evidence, raise_flags
from ..core.mixtures import Mixtures
from ..core.quantities import RE, STRUCTURE
from .component_columns import columns_for
from .detection import WINDOW
from .galaxy import Method, Result, fit_galaxy
from .images import write_block
from .paper import PRESETS
from .parameters import PARAMETERS, Limits, checked_limits
from .priors import SLICE_COUNT

# A sharper PSF is aliased by the pixels, and a larger galaxy overflows the window.
_LIMITS = {"psf_fwhm_pixels": (1.5, WINDOW / 8), "radius_pixels": (0, WINDOW / 4)}


def checked_method(
    profile: str, preset: str | None, fix: Mapping[str, float], bounds: Limits, mcmc: bool, seed: int
) -> Method:
    """Return the method for a request, or raise `RequestError`."""
    if profile not in PARAMETERS:
        raise RequestError(f"There is no profile {profile!r}. Choose from {', '.join(PARAMETERS)}.")
    if preset is not None and preset not in PRESETS:
        raise RequestError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    if preset and (profile != "bulge-disk" or fix or bounds or mcmc):
        raise RequestError("A preset sets the whole method. Leave out `profile`, `fix`, `bounds` and `mcmc`.")
    return Method(profile, preset, checked_limits(profile, fix, bounds), mcmc, seed)


@dataclass(frozen=True)
class Fitter:
    """Fits each cutout's reference band, and writes its image block into the folder `images` if given."""

    method: Method
    images: Path | None = None
    axes, components, window = STRUCTURE, SLICE_COUNT, WINDOW

    @property
    def columns(self) -> tuple[Column, ...]:
        return columns_for(self.method.profile, self.method.mcmc)

    @property
    def batch_size(self) -> int:
        return 1 if self.method.mcmc else 16

    @property
    def provenance(self) -> Mapping[str, Any]:
        method = self.method
        limits = {name: list(ends) for name, ends in sorted(method.limits.items())}
        settings = {"profile": method.profile, "preset": method.preset, "limits": limits, "mcmc": method.mcmc}
        return {"method": "fit", **settings}

    def measure(self, cutouts: Sequence[Cutout]) -> Measurements:
        results = [self._fit(cutout) for cutout in cutouts]
        shape = (len(results), SLICE_COUNT, len(STRUCTURE))
        weights, means, factors = np.zeros(shape[:2]), np.zeros(shape), np.zeros((*shape, shape[2]))
        for row, result in enumerate(results):
            mixture, count = result.mixture, len(result.mixture.weights)
            # Spare Gaussians repeat the first, with no weight.
            filled = np.arange(SLICE_COUNT) % count
            weights[row, :count], means[row] = mixture.weights, mixture.means[filled]
            factors[row] = np.linalg.cholesky(mixture.covariances)[filled]
        zeropoints = np.array([cutout.zeropoint for cutout in cutouts], float)
        posteriors = Mixtures(STRUCTURE, weights, means, factors, zeropoints)
        readings = _by_name([result.readings for result in results])
        widths = readings["psf_fwhm_pixels"] * [cutout.pixel_scale for cutout in cutouts]
        readings["p_point_like"] = posteriors.probability_below(RE.name, POINT_LIKE_FWHM * widths)
        flags = raise_flags(Evidence(cutouts, posteriors, readings, _LIMITS))
        flags |= _by_name([result.flags for result in results])
        return Measurements(posteriors, flags, _by_name([result.row for result in results]))

    def _fit(self, cutout: Cutout) -> Result:
        try:
            result = fit_galaxy(cutout, self.method)
        except (np.linalg.LinAlgError, OverflowError) as error:
            raise RowError(f"The fit broke down: {error}.", "not_converged") from error
        if self.images is not None:
            path = self.images / f"{cutout.stem}.fits"
            write_block(path, result.scene, result.values, result.units, result.row["reduced_chi2"])
        return result


def _by_name(rows: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
