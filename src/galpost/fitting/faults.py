"""What a fit tells the shared flag rules, and the faults that only a fit can have."""

import math

from ..core.flags import BLENDED_SHARE
from ..field.sky import noise_readings
from . import beliefs
from .band import BandFit
from .model import BT, BULGE, DISK, FLUX, INDEX, NUCLEUS, RADIUS, RATIO, X, Y, fluxes_of
from .priors import SlotLimits
from .search import Fit

_IRREGULAR_MISMATCH = 0.3  # most simulated galaxies with more are mergers or disturbed; arms give less
_MAJOR_SHARE = 0.2  # a component with less of the light hardly shapes the galaxy's values


def readings_of(band: BandFit, fit: Fit, blending: float) -> dict[str, float]:
    """Return a row of `Evidence.readings`."""
    stamp = band.stamp
    return {
        "x": fit.best[X] + stamp.origin[0],
        "y": fit.best[Y] + stamp.origin[1],
        "size": stamp.seen_radius,
        "psf_fwhm_pixels": stamp.fwhm,
        "psf_fwhm_samples": stamp.fwhm * band.psf.oversampling,
        "signal_to_noise": band.significance(),
        **noise_readings(stamp.cutout),
        "p_blended": float(blending > BLENDED_SHARE),
        "p_irregular": float(band.roughness.mismatch > _IRREGULAR_MISMATCH),
    }


def own_flags(fit: Fit, limits: SlotLimits) -> dict[str, bool]:
    unsettled = sum(weight for weight, s in zip(fit.weights, fit.solutions, strict=True) if not s.converged)
    return {"not_converged": unsettled > 0.5, "at_bound": _at_bound(fit, limits)}


def _at_bound(fit: Fit, limits: SlotLimits) -> bool:
    """Look at the user's bounds, and at those of our own that no ordinary galaxy reaches."""
    best, prior, fluxes = fit.best, fit.prior, fluxes_of(fit.best)
    watched = {FLUX: (prior.low[FLUX], prior.high[FLUX])}
    for start, flux in zip((DISK, BULGE), fluxes, strict=False):
        if flux > _MAJOR_SHARE * sum(fluxes):
            watched[start + RADIUS] = beliefs.log_range(beliefs.RADII)
            watched[start + RATIO] = (beliefs.RATIOS[0], math.inf)
    if prior.high[BT] <= 0 and BT not in limits:
        watched[DISK + INDEX] = (prior.low[DISK + INDEX], prior.high[DISK + INDEX])
    for slot, (low, high) in (watched | dict(limits)).items():
        if slot in (BT, NUCLEUS):
            # Pure disks, pure bulges and galaxies with no nucleus are answers like any other.
            near = 0.005 * (high - low)
            pressed = (low > 0 and best[slot] < low + near) or (high < 1 and best[slot] > high - near)
        else:
            pressed = best[slot] in ((prior.low[slot], prior.high[slot]) if slot in limits else (low, high))
        if pressed and low < high:
            return True
    return False
