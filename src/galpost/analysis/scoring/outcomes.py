"""Measured values beside true ones: the arrays that scores, verdicts and figures are made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.errors import RequestError
from ...core.marginals import unwrapped
from ...core.quantities import LEVELS, STANDARD, Quantity, reported
from ..selection import Selection
from .ranking import marginal_ranks, sample_count, testable_levels

Intervals = dict[str, tuple[np.ndarray, np.ndarray]]
NAMING_ADVICE = f"Name or map columns as {', '.join(quantity.name for quantity in reported(STANDARD))}."


@dataclass(frozen=True)
class Outcome:
    """How one quantity came out. Arrays have a value for each row; NaN where it is not known.

    Attributes:
        intervals: The lower and upper ends at each level that the result gives.
        ranks: The truth's rank in the posterior, if the result holds samples or the posterior itself.
        samples: How many samples each rank comes from; 0 for exact ranks.
    """

    quantity: Quantity
    true: np.ndarray
    found: np.ndarray
    intervals: Intervals
    ranks: np.ndarray | None = None
    samples: int = 0

    @cached_property
    def error(self) -> np.ndarray:
        """Found minus true; for a radius, flux or index, the natural logarithm of their ratio."""
        return difference(self.quantity, self.found, self.true)

    @cached_property
    def known(self) -> np.ndarray:
        """Whether there is a true value."""
        return np.isfinite(self.true)

    @cached_property
    def measured(self) -> np.ndarray:
        """Whether there is both a true and a measured value."""
        return np.isfinite(self.error)

    @cached_property
    def interval_hits(self) -> dict[str, np.ndarray]:
        """For each level, whether the truth lies in the result's interval."""
        return {key: (low <= self.true) & (self.true <= high) for key, (low, high) in self.intervals.items()}

    @cached_property
    def rank_hits(self) -> dict[str, np.ndarray]:
        """For each level, whether the truth lies in that central part of the posterior."""
        if self.ranks is None:
            return {}
        return {key: np.abs(self.ranks - 0.5) < level / 2 for key, level in testable_levels(self.samples / 2)}

    @property
    def hits(self) -> dict[str, np.ndarray]:
        """The fairest test at hand: ranks allow for point masses, which an interval must take whole."""
        return self.interval_hits | self.rank_hits


def difference(quantity: Quantity, values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return `values` minus `reference`, in the logarithm if the quantity is a positive scale."""
    with np.errstate(all="ignore"):
        return np.log(values / reference) if quantity.transform == "log" else values - reference


def read_intervals(rows: Selection, name: str) -> Intervals:
    """Return a quantity's interval columns, or else Gaussian intervals from its ``_std`` or ``_err``."""
    given = [key for key in LEVELS if f"{name}_lo{key}" in rows and f"{name}_hi{key}" in rows]
    sigmas = [column for column in (f"{name}_std", f"{name}_err") if column in rows]
    if given or not sigmas:
        return {key: (rows[f"{name}_lo{key}"], rows[f"{name}_hi{key}"]) for key in given}
    values, sigma = rows[name], rows[sigmas[0]]
    sigma = np.where(sigma >= 0, sigma, np.nan)
    return {key: (values - count * sigma, values + count * sigma) for count, key in enumerate(LEVELS, 1)}


def uncertainty(rows: Selection, quantity: Quantity) -> np.ndarray:
    """Return half of each 68.27% interval, in the units of errors; NaN where there is none."""
    low, high = read_intervals(rows, quantity.name).get("68", np.full((2, len(rows)), np.nan))
    return difference(quantity, high, low) / 2


def nearest_turn(quantity: Quantity, values: Any, reference: Any) -> np.ndarray:
    """Return angles within 90 degrees of the reference, where there is one, and other values as they are."""
    if quantity.transform != "angle":
        return values
    return np.where(np.isfinite(reference), unwrapped(values, reference), values)


def shared_quantities(first: Selection, second: Selection) -> list[Quantity]:
    """Return the quantities of `first` that `second` has too."""
    return [quantity for quantity in first.quantities if quantity.name in second]


def outcomes(result: Selection, truth: Selection) -> dict[str, Outcome]:
    """Return the outcome of each quantity that has true values, for tables whose rows correspond."""
    truths = {q: nearest_turn(q, truth[q.name], result[q.name]) for q in shared_quantities(result, truth)}
    for quantity, values in truths.items():
        if quantity.transform == "log":
            truths[quantity] = np.where(values > 0, values, np.nan)
    truths = {quantity: values for quantity, values in truths.items() if np.isfinite(values).any()}
    if not truths:
        raise RequestError(
            f"{truth.name} has no true value for any quantity of {result.name}. {NAMING_ADVICE}"
        )
    ranks = marginal_ranks(result, truths)
    return {
        quantity.name: Outcome(
            quantity,
            values,
            result[quantity.name],
            read_intervals(result, quantity.name),
            ranks.get(quantity),
            sample_count(result, quantity),
        )
        for quantity, values in truths.items()
    }
