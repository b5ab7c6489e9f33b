"""What a fit tells the shared flag rules, and the faults that only a fit can have."""

import math

import numpy as np

from ..core.flags import BLENDED_SHARE
from . import priors
from .model import BT, BULGE, DISK, FLUX, INDEX, RADIUS, RATIO, X, Y, share_of
from .priors import SlotLimits
from .scene import Surroundings
from .search import Fit

_POOR_MISMATCH = 0.2  # strong arms, or a merger


def readings_of(scene: Surroundings, fit: Fit, light: np.ndarray) -> dict[str, float]:
    """Return a row of `Evidence.readings`, given the target's model image."""
    stamp, best = scene.stamp, fit.best
    rows, columns = np.indices(stamp.data.shape).reshape(2, -1)
    near = np.hypot(columns - best[X], rows - best[Y]) < 2 * stamp.seen_radius
    others = scene.neighbour_light[near].sum()
    return {
        "x": best[X] + stamp.origin[0],
        "y": best[Y] + stamp.origin[1],
        "size": stamp.seen_radius,
        "psf_fwhm_pixels": stamp.fwhm,
        "noise_ratio": stamp.sky.scatter,
        "p_blended": float(others > BLENDED_SHARE * (others + light[near].sum())),
    }


def own_flags(fit: Fit, limits: SlotLimits) -> dict[str, bool]:
    unsettled = sum(weight for weight, s in zip(fit.weights, fit.solutions, strict=True) if not s.converged)
    return {
        "not_converged": unsettled > 0.5,
        "at_bound": _at_bound(fit, limits),
        "poor_fit": fit.roughness.mismatch > _POOR_MISMATCH,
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
