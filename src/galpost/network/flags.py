"""The reasons to distrust a prediction."""

from collections.abc import Sequence

import numpy as np

from ..core.cutout import Cutout, window_slices
from ..core.mixtures import Mixtures
from ..core.quantities import RE, RE_MAJOR
from .inputs import Readings
from .recipe import Limits

SCORE_THRESHOLDS = {"no_source": 0.5, "blended": 0.4, "irregular": 0.35, "point_like": 0.5}
NOISE_MAP_TOLERANCE = 2.0
_RADIUS_DOUBT = 0.25  # the probability of a radius beyond the limits that earns a flag
_EDGE_IN_RADII = 2.0
_CORE_PIXELS = 3


def raise_flags(
    cutouts: Sequence[Cutout],
    readings: dict[str, np.ndarray],
    posteriors: Mixtures,
    scores: dict[str, np.ndarray],
    limits: Limits,
) -> dict[str, np.ndarray]:
    """Return, for each flag, the rows that carry it. `readings` has an array for each field of `Readings`."""
    scales = np.array([cutout.pixel_scale for cutout in cutouts])
    radius = next((axis.name for axis in (RE_MAJOR, RE) if axis in posteriors.axes), None)
    places = list(zip(cutouts, readings["x"].tolist(), readings["y"].tolist(), strict=True))

    # A network's outputs stay inside its prior, so the inputs are judged as well.
    outside = np.zeros(len(cutouts), bool)
    for name, ends in limits:
        if ends and name in Readings._fields:
            outside |= (readings[name] < ends[0]) | (readings[name] > ends[1])
    if limits.radius_pixels:
        low, high = limits.radius_pixels
        outside |= readings["size"] > high
        if radius:
            below, above = (posteriors.probability_below(radius, end * scales) for end in (low, high))
            outside |= above - below < 1 - _RADIUS_DOUBT

    margin = np.array([_distance_to_edge(*place) for place in places])
    cut = margin < _EDGE_IN_RADII * readings["size"]
    if radius:
        cut |= posteriors.probability_below(radius, margin.clip(0) * scales / _EDGE_IN_RADII) < 0.5
    flags = {
        "out_of_range": outside,
        "edge": cut,
        "centre_masked": np.array(
            [_centre_masked(c, x, y) or _centre_masked(c, c.x, c.y) for c, x, y in places]
        ),
        "no_psf": np.array([cutout.psfs is None for cutout in cutouts]),
        "noise_mismatch": abs(np.log(readings["noise_ratio"])) > np.log(NOISE_MAP_TOLERANCE),
        "no_source": readings["signal_to_noise"] < 3,
    }
    for name in [name for name in SCORE_THRESHOLDS if name in scores]:
        flags[name] = flags.get(name, False) | (scores[name] > SCORE_THRESHOLDS[name])
    return flags


def _distance_to_edge(cutout: Cutout, x: float, y: float) -> float:
    height, width = cutout.image.shape[1:]
    return min(x, y, width - 1 - x, height - 1 - y) + 0.5


def _centre_masked(cutout: Cutout, x: float, y: float) -> bool:
    return bool(cutout.mask[(..., *window_slices(cutout.mask.shape, x, y, _CORE_PIXELS))].any())
