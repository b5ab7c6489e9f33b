"""How far an image departs from a smooth model plus white noise, and the noise that this amounts to.

The stamp is cut into rings, and each ring into patches about as long as it is wide. The sky's ripples and the
galaxy's lumps are both measured from the scatter of the patches *around* each ring. A model whose profile is
wrong, as at a bright core, therefore cannot excuse itself as noise.
"""

import math
from typing import NamedTuple

import numpy as np

from ..core.jit import kernel
from ..field.noise import median

SECTORS = 12
_SPREAD = 0.45  # a patch's side grows by this much for each pixel of radius, as arms and knots do
_RIPPLES = np.geomspace(0.01, 1.0, 14)  # those tried: from unmeasurable to a bright star's halo
_MISMATCHES = np.geomspace(0.001, 1.0, 22)
# What is usual, and its scatter in the logarithm, for the ripples and the mismatch; that of a ring's
# mismatch.
USUAL_RIPPLE, _RIPPLE_SCATTER = 0.08, 0.8
USUAL_MISMATCH, _MISMATCH_SCATTER, _RING_SCATTER = 0.03, 1.4, 0.6
# The PSF smooths away whatever lumps the innermost rings hold, so more than this there is the model's fault.
_CORE_MISMATCHES = (0.015, 0.08)
# Ripples span several patches, so a ring's mean varies this much more than theirs implies.
_RIPPLE_COHERENCE = 3.0
_STRAY_SIGNIFICANCE = 2.5  # noise seldom reaches this, so a brighter patch holds another source
_STRAY_REACH = 2.0  # which spills into the next patches too


class Patches(NamedTuple):
    """For each cell: its patch, `SECTORS` to a ring; its place in rings; and its complex direction."""

    number: np.ndarray
    ring: np.ndarray
    direction: np.ndarray


class Roughness(NamedTuple):
    """The departures that a fit's residuals show.

    Attributes:
        ripple: The scatter of the sky's mean in a square, times the root of its side.
        mismatch: The galaxy's scatter about its model, as a fraction of the light in a patch.
        by_ring: Likewise, for each ring.
        variance: What all these add to that of a pixel in each cell.
        lumps: For each patch, the part of its residual that is the galaxy's own.
    """

    ripple: float
    mismatch: float
    by_ring: np.ndarray
    variance: np.ndarray
    lumps: np.ndarray


def patch_side(radius: np.ndarray, fwhm: float) -> np.ndarray:
    return np.asarray(max(0.6 * fwhm, 1.5) + _SPREAD * radius)


def patches_about(offsets: np.ndarray, fwhm: float) -> Patches:
    """Return the patches of cells at these offsets from the centre, as complex numbers."""
    radius = abs(offsets) + np.float32(1e-3)
    ring = np.log(patch_side(radius, fwhm) / patch_side(radius[:1] * 0, fwhm)) / np.float32(_SPREAD)
    whole = ring.astype(int)
    sector = np.angle(offsets) % (2 * np.pi) / 6.2832 * np.minimum(4 + 3 * whole, SECTORS)
    return Patches(SECTORS * whole + sector.astype(int), ring, offsets / radius)


@kernel
def roughness_of(
    index: np.ndarray,
    counts: np.ndarray,
    noise: np.ndarray,
    light: np.ndarray,
    residual: np.ndarray,
    hope: float,
) -> Roughness:
    """Measure the residuals of a galaxy's `light` in cells of `counts` pixels, each of variance `noise`.

    The mismatch is multiplied by `hope`, for a model that is about to improve.
    """
    rings = index.max() // SECTORS + 1
    area, lit, left, white = np.zeros((4, rings * SECTORS))
    for cell, patch in enumerate(index):
        area[patch] += counts[cell]
        lit[patch] += counts[cell] * max(light[cell], 0)
        left[patch] += counts[cell] * residual[cell]
        white[patch] += counts[cell] * noise[cell]
    uneven, rippled = _about_rings(left, lit + np.sqrt(white)), area * np.sqrt(area)

    ripple, mismatch = USUAL_RIPPLE, USUAL_MISMATCH
    for _ in range(2):
        costs = _costs(uneven, white + ripple**2 * rippled, lit * lit, _MISMATCHES)
        mismatch = _likeliest(costs.sum(0), _MISMATCHES, USUAL_MISMATCH, _MISMATCH_SCATTER)
        sky_costs = _costs(uneven, white + (mismatch * lit) ** 2, rippled, _RIPPLES)
        ripple = _likeliest(sky_costs.sum(0), _RIPPLES, USUAL_RIPPLE, _RIPPLE_SCATTER)
    by_ring = np.empty(rings)
    for ring in range(rings):
        blurred = _CORE_MISMATCHES[ring] if ring < len(_CORE_MISMATCHES) else 1.0
        by_ring[ring] = hope * min(_likeliest(costs[ring], _MISMATCHES, mismatch, _RING_SCATTER), blurred)

    per_pixel, per_light, lumps = np.zeros((3, len(area)))
    for patch in np.flatnonzero(area):
        own, sky = (by_ring[patch // SECTORS] * lit[patch]) ** 2, ripple**2 * rippled[patch]
        stray = _STRAY_REACH * max(
            uneven[patch]
            - _STRAY_SIGNIFICANCE
            * math.sqrt(white[patch] + sky + max(own / hope**2, (mismatch * lit[patch]) ** 2)),
            0,
        )
        per_pixel[patch] = (_RIPPLE_COHERENCE * sky + stray**2) / area[patch]
        per_light[patch] = by_ring[patch // SECTORS] ** 2 * lit[patch]
        lumps[patch] = left[patch] * own / (own + white[patch] + per_pixel[patch] * area[patch])
    variance = np.empty_like(light)
    for cell, patch in enumerate(index):
        variance[cell] = per_pixel[patch] + per_light[patch] * max(light[cell], 0)
    return Roughness(ripple, hope * mismatch, by_ring, variance, lumps)


@kernel
def _about_rings(sums: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Take from each patch what its whole ring shares, in proportion to `shape`."""
    result, ratios = sums.copy(), np.empty(SECTORS)
    for first in range(0, len(sums), SECTORS):
        count = 0
        for patch in range(first, first + SECTORS):
            if shape[patch]:
                ratios[count], count = sums[patch] / shape[patch], count + 1
        shared = median(ratios[:count]) if count > 2 else 0.0
        for patch in range(first, first + SECTORS):
            result[patch] -= shared * shape[patch]
    return result


@kernel
def _costs(sums: np.ndarray, known: np.ndarray, unit: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each ring's chi-square for each size of a further term, whose variance is ``unit * size**2``."""
    costs = np.zeros((len(sums) // SECTORS, len(sizes)))
    for patch in np.flatnonzero(known):
        for trial, size in enumerate(sizes):
            variance = known[patch] + unit[patch] * size**2
            # Student's distribution, so that one unmasked source does not condemn the whole fit.
            costs[patch // SECTORS, trial] += math.log(
                variance * (1 + sums[patch] ** 2 / (8 * variance)) ** 9
            )
    return costs


@kernel
def _likeliest(costs: np.ndarray, sizes: np.ndarray, usual: float, scatter: float) -> float:
    """Return the posterior's geometric mean, which unlike its peak varies smoothly with the data."""
    logs = np.log(sizes / usual)
    costs = costs + (logs / scatter) ** 2
    weights = np.exp((costs.min() - costs) / 2)
    return usual * math.exp((weights * logs).sum() / weights.sum())
