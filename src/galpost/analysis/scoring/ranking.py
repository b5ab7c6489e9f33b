"""The ranks of true values among a result's samples, or within its stored posteriors."""

from collections.abc import Mapping

import numpy as np

from ...core.mixtures import Mixtures
from ...core.quantities import LEVELS, Quantity, reported
from ...core.ranks import END_WIDTH, rank_span
from ..selection import Selection


def marginal_ranks(result: Selection, truths: Mapping[Quantity, np.ndarray]) -> dict[Quantity, np.ndarray]:
    """Return the posterior probability below each truth, from samples or else from the stored posterior.

    A truth on a point mass gets a random place within it. Quantities with neither source are left out.
    """
    ranks = {
        quantity: _among_samples(result, quantity, truth)
        for quantity, truth in truths.items()
        if sample_count(result, quantity)
    }
    stored = {quantity.name for quantity in reported(result.axes)}
    exact = {q: np.full(len(result), np.nan) for q in truths if q not in ranks and q.name in stored}
    if exact:
        shares = tie_breakers(len(result))
        for rows, posteriors in result.posteriors():
            for quantity, values in exact.items():
                values[rows] = exact_ranks(posteriors, quantity.name, truths[quantity][rows], shares[rows])
    return ranks | exact


def exact_ranks(posteriors: Mixtures, name: str, truth: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return each truth's rank, at its share of the way through any point mass."""
    low, high = rank_span(posteriors, name, truth)
    return low + shares * (high - low)


def sample_count(result: Selection, quantity: Quantity) -> int:
    """Return how many samples of a quantity the result has for a galaxy; 0 if it has none."""
    column = f"{quantity.name}_samples"
    return next((draws.shape[1] for _, draws in result.lists(column)), 0) if result.has_lists(column) else 0


def testable_levels(samples: float) -> list[tuple[str, float]]:
    """Return the levels that ranks among this many samples a tail can test; all for 0, which means exact.

    Unless one sample is expected beyond the 99.73% level, even a wild truth would often count as inside.
    """
    coarse = 0 < samples * (1 - LEVELS["99"]) < 1
    return [(key, level) for key, level in LEVELS.items() if not (coarse and key == "99")]


def tie_breakers(count: int) -> np.ndarray:
    """Return uniform numbers that are the same in every run."""
    return np.random.default_rng(0).random(count)


def _among_samples(result: Selection, quantity: Quantity, truth: np.ndarray) -> np.ndarray:
    ranks, shares = np.full(len(result), np.nan), np.full(len(result), np.nan)
    shares[np.isfinite(truth)] = tie_breakers(int(np.isfinite(truth).sum()))
    for rows, draws in result.lists(f"{quantity.name}_samples"):
        true = truth[rows, None]
        if quantity.point_masses:
            draws, true = _snapped(draws), _snapped(true)
        # A component's draws are NaN where it is absent, and its truth is ranked among the others.
        below, tied, drawn = (
            np.count_nonzero(x, axis=1) for x in (draws < true, draws == true, np.isfinite(draws))
        )
        ranks[rows] = np.where(drawn > 0, (below + shares[rows] * (tied + 1)) / (drawn + 1), np.nan)
    return ranks


def _snapped(fraction: np.ndarray) -> np.ndarray:
    return np.select([fraction < END_WIDTH, fraction > 1 - END_WIDTH], [0, 1], fraction)
