"""The reasons to distrust a prediction."""

from collections.abc import Sequence

import numpy as np

from ..core.cutout import Cutout
from ..core.flags import centre_masked, largest_uncut_radius, noise_mismatch
from ..core.mixtures import Mixtures
from ..core.quantities import RE, RE_MAJOR
from .inputs import Readings
from .recipe import Limits

# A missed fault costs more than a false alarm, so most thresholds are well below even odds.
SCORE_THRESHOLDS = {"no_source": 0.1, "blended": 0.1, "irregular": 0.1, "point_like": 0.5}
_RADIUS_DOUBT = 0.25  # the probability of a radius beyond the limits that earns a flag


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

    room = np.array([largest_uncut_radius(*place) for place in places])
    cut = readings["size"] > room
    if radius:
        cut |= posteriors.probability_below(radius, room * scales) < 0.5
    flags = {
        "out_of_range": outside,
        "edge": cut,
        "centre_masked": np.array([centre_masked(*place) for place in places]),
        "no_psf": np.array([cutout.psfs is None for cutout in cutouts]),
        "noise_mismatch": noise_mismatch(readings["noise_ratio"]),
        "no_source": readings["signal_to_noise"] < 3,
    }
    for name in [name for name in SCORE_THRESHOLDS if name in scores]:
        flags[name] = flags.get(name, False) | (scores[name] > SCORE_THRESHOLDS[name])
    return flags
