"""The reasons to distrust a fit."""

import math

from ..core.flags import centre_masked, largest_uncut_radius, noise_mismatch
from . import priors
from .model import BT, BULGE, DISK, FLUX, INDEX, RADIUS, RATIO, X, Y, share_of
from .parameters import Units
from .priors import SlotLimits
from .search import Fit

_POOR_MISMATCH = 0.2
_BLENDED = 0.25
_UNRESOLVED = 0.1  # of the PSF's width


def raise_flags(
    fit: Fit, units: Units, limits: SlotLimits, radius: float, crowding: float
) -> dict[str, bool]:
    """Return whether a fit earns each flag, given its semi-major radius in pixels and `Scene.crowding`."""
    cutout, stamp, best = units.cutout, units.stamp, fit.best
    x, y = best[X] + stamp.origin[0], best[Y] + stamp.origin[1]
    unsettled = sum(weight for weight, s in zip(fit.weights, fit.solutions, strict=True) if not s.converged)
    return {
        "not_converged": unsettled > 0.5,
        "at_bound": _at_bound(fit, limits),
        "poor_fit": fit.roughness.mismatch > _POOR_MISMATCH,
        "blended": crowding > _BLENDED,
        "edge": max(radius, stamp.seen_radius) > largest_uncut_radius(cutout, x, y),
        "centre_masked": centre_masked(cutout, x, y, bands=slice(1)),
        "off_centre": math.hypot(x - cutout.x, y - cutout.y) > max(stamp.fwhm, stamp.seen_radius),
        "point_like": radius < _UNRESOLVED * stamp.fwhm,
        "no_psf": cutout.psfs is None,
        "noise_mismatch": bool(noise_mismatch(stamp.sky.scatter)),
    }


def _at_bound(fit: Fit, limits: SlotLimits) -> bool:
    """Look at the user's bounds, and at those of our own that no ordinary galaxy reaches."""
    best, prior = fit.best, fit.prior
    watched = {FLUX: (prior.low[FLUX], prior.high[FLUX])}
    for start in (DISK, BULGE):
        if share_of(best, start) > 0.2:
            watched[start + RADIUS] = priors.log_range(priors.RADII)
            watched[start + RATIO] = (priors.RATIOS[0], math.inf)
    if prior.low[BT] == prior.high[BT] < 0:
        watched[INDEX] = (prior.low[INDEX], prior.high[INDEX])
    for slot, (low, high) in (watched | dict(limits)).items():
        if slot == BT:
            # Pure disks and pure bulges are answers like any other.
            near = 0.005 * (high - low)
            pressed = (low > 0 and best[BT] < low + near) or (high < 1 and best[BT] > high - near)
        elif slot in limits and slot not in (X, Y):
            pressed = best[slot] in (prior.low[slot], prior.high[slot])
        else:
            pressed = best[slot] in (low, high)
        if pressed and low < high:
            return True
    return False
