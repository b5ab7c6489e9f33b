"""The light of a galaxy that no smooth profile holds, and that of other sources which may be taken for it."""

import math
from typing import NamedTuple

import numpy as np

from .band import BandFit
from .model import DISK, component_at
from .roughness import patch_side

# A source is as likely a knot as not where a galaxy this lumpy is this many noises bright. It can hardly be
# one if it outshines a whole patch by more than the last.
_KNOTTY_MISMATCH, _KNOTTY_BRIGHTNESS, _BRIGHTEST_KNOT = 0.08, 1.0, 4.0
# Over this many squared half-light radii, the sky's ripples cannot be told from the galaxy.
_HIDDEN_AREA = 20.0
_CONFUSION = 2.0  # the faint sources that make those ripples add this much more under the core
_NEAR = 2.0  # observed half-light radii, as in the rule of the flag ``blended``
# No image shows light that is this faint, in noises, so a profile's share of it is a guess, good to the last.
_UNSEEN, _UNSEEN_DOUBT = 0.25, 0.2


class Lumps(NamedTuple):
    """What surrounds a galaxy's model in one band.

    Attributes:
        points: Rows of x and y offsets and a signed flux: the galaxy's departures from its model.
        stray: The uncertainty, as a share of its flux, from what may be the sky's light or other sources'.
        unseen: Likewise, from the wings that are extrapolated.
        hidden: Likewise, from faint sources right under it.
        blending: The neighbours' share of the light near it.
    """

    points: np.ndarray
    stray: float
    unseen: float
    hidden: float
    blending: float


def lumps_of(band: BandFit, flux: float) -> Lumps:
    """Return them for a band that has just measured a model with this flux."""
    counts, light, roughness = band.cells.counts, band.light, band.roughness
    weights, number, lumpy = counts * np.maximum(light, 1e-9), band.patches.number, roughness.lumps != 0
    total, x, y = (
        np.bincount(number, weights * by, len(lumpy))[lumpy]
        for by in (1, band.offsets.real, band.offsets.imag)
    )
    knots, chances = _knots(band)
    points = np.vstack([np.column_stack([x / total, y / total, roughness.lumps[lumpy]]), knots])
    points[len(total) :, 2] *= chances

    others = (1 - chances[: len(band.neighbours)]) @ band.neighbour_lights
    near = counts * (abs(band.offsets) < _NEAR * band.stamp.seen_radius)
    crowding, blending = (
        float(by @ others / (by @ (light + band.neighbour_light) + 1e-20)) for by in (weights, near)
    )
    rippled = roughness.ripple * (_HIDDEN_AREA * band.stamp.seen_radius**2) ** 0.75
    doubtful = math.sqrt(knots[:, 2] ** 2 @ (chances * (1 - chances)))
    areas = np.outer(np.diff(band.cells.rows), np.diff(band.cells.columns)).ravel()
    unseen = max(1 - (areas * light) @ (light > _UNSEEN) / band.total, 0)
    return Lumps(
        points,
        math.hypot(crowding, rippled / flux, doubtful / flux),
        _UNSEEN_DOUBT * unseen,
        _CONFUSION * rippled / flux,
        blending,
    )


def _knots(band: BandFit) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets and flux of the fitted and masked sources, and the chance that each is a knot."""
    fitted = [
        (part.x, part.y, part.flux) for part in (component_at(values, DISK) for values in band.neighbours)
    ]
    sources, cells = np.vstack([*fitted, band.stamp.masked_sources]), band.cells
    columns, rows = (
        cells.columns.searchsorted(sources[:, 0] + 0.5) - 1,
        cells.rows.searchsorted(sources[:, 1] + 0.5) - 1,
    )
    across, down = len(cells.columns) - 1, len(cells.rows) - 1
    inside = (columns >= 0) & (columns < across) & (rows >= 0) & (rows < down)
    under = np.maximum(band.light[(rows * across + columns) * inside] * inside, 1e-9)
    sources[:, :2] -= band.canvas.waves.x, band.canvas.waves.y
    patch = under * patch_side(np.hypot(sources[:, 0], sources[:, 1]), band.stamp.fwhm) ** 2
    odds = under / _KNOTTY_BRIGHTNESS * min(band.roughness.mismatch / _KNOTTY_MISMATCH, 1) ** 3
    odds /= 1 + (sources[:, 2] / (_BRIGHTEST_KNOT * patch)) ** 4
    return sources, odds / (1 + odds)
