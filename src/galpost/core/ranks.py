"""Where true values fall within posteriors. For honest posteriors, these ranks are uniform on (0, 1)."""

import numpy as np

from .marginals import FRACTION_BINS
from .mixtures import Mixtures

END_WIDTH = 0.5 / FRACTION_BINS
"""A fraction this close to 0 or 1 counts as being there, as in the catalogue's binning."""


def rank_span(posteriors: Mixtures, name: str, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and highest rank of each truth, which differ only on a point mass."""
    if not posteriors.quantity(name).point_masses:
        return (below := posteriors.probability_below(name, truth)), below
    return span_over_ends(posteriors.probability_below(name, np.clip(truth, END_WIDTH, 1 - END_WIDTH)), truth)


def span_over_ends(below: np.ndarray, fraction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return that span from the probability below a fraction that was clipped to `END_WIDTH` of its ends."""
    return np.where(fraction < END_WIDTH, 0, below), np.where(fraction > 1 - END_WIDTH, 1, below)
