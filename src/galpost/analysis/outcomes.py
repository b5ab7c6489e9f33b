"""Measured values beside true ones: the arrays that scores, verdicts and figures are made from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.errors import RequestError
from ..core.quantities import LEVELS, Quantity
from .ranks import marginal_ranks
from .selection import Selection

Intervals = dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Outcome:
    """How one quantity came out. Arrays have a value for each row; NaN where it is not known.

    Attributes:
        intervals: The lower and upper ends at each level that the result gives.
        ranks: The truth's rank in the posterior, if the result holds samples or the posterior itself.
        sampled: Whether the ranks come from samples.
    """

    quantity: Quantity
    true: np.ndarray
    found: np.ndarray
    intervals: Intervals
    ranks: np.ndarray | None = None
    sampled: bool = False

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
        return {key: np.abs(self.ranks - 0.5) < level / 2 for key, level in LEVELS.items()}

    @property
    def hits(self) -> dict[str, np.ndarray]:
        """The fairest test at hand: ranks allow for point masses, which an interval must take whole."""
        return self.rank_hits or self.interval_hits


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
    return {key: (values - count * sigma, values + count * sigma) for count, key in enumerate(LEVELS, 1)}


def shared_quantities(first: Selection, second: Selection) -> list[Quantity]:
    """Return the quantities of `first` that `second` has too."""
    shared = [quantity for quantity in first.quantities if quantity.name in second]
    if not shared:
        raise RequestError(
            f"{first.name} and {second.name} have no quantity in common. Name the columns bt, re_arcsec, "
            "re_major_arcsec, axis_ratio, flux, mag or sersic_n, or map them with --column."
        )
    return shared


def outcomes(result: Selection, truth: Selection) -> dict[str, Outcome]:
    """Return the outcome of each quantity that has true values, for tables whose rows correspond."""
    truths = {quantity: truth[quantity.name] for quantity in shared_quantities(result, truth)}
    for quantity, values in truths.items():
        if quantity.transform == "log":
            truths[quantity] = np.where(values > 0, values, np.nan)
    truths = {quantity: values for quantity, values in truths.items() if np.isfinite(values).any()}
    ranks = marginal_ranks(result, truths)
    return {
        quantity.name: Outcome(
            quantity,
            values,
            result[quantity.name],
            read_intervals(result, quantity.name),
            ranks.get(quantity),
            result.has_lists(f"{quantity.name}_samples"),
        )
        for quantity, values in truths.items()
    }
