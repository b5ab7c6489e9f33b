"""Mixtures of Gaussians in any number of dimensions."""

from typing import NamedTuple

import numpy as np


class Mixture(NamedTuple):
    """Weights, means and covariances, with one Gaussian along the first axis of each."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def merged(self) -> "Mixture":
        """Return the one Gaussian with the same weight, mean and covariance."""
        shares = self.weights / self.weights.sum()
        mean = shares @ self.means
        offsets = self.means - mean
        covariance = np.tensordot(shares, self.covariances, 1) + (offsets.T * shares) @ offsets
        return Mixture(self.weights.sum(keepdims=True), mean[None], covariance[None])

    def select(self, which: np.ndarray) -> "Mixture":
        return Mixture(*(array[which] for array in self))

    def scaled(self, factor: float) -> "Mixture":
        """Return it with every weight multiplied by `factor`."""
        return self._replace(weights=self.weights * factor)


def joined(mixtures: list[Mixture]) -> Mixture:
    """Return a mixture of all the Gaussians of several."""
    return Mixture(*(np.concatenate(arrays) for arrays in zip(*mixtures, strict=True)))


def fitted(points: np.ndarray, key: np.ndarray, count: int, floor: np.ndarray) -> Mixture:
    """Fit a mixture to points by expectation-maximisation.

    Args:
        points: One in each row.
        key: The Gaussians start on equal groups of points in this order.
        count: The most Gaussians to use; fewer if there are few points.
        floor: Added to every covariance.
    """
    count = max(min(count, len(points) // 100), 1)
    groups = np.argsort(np.argsort(key)) * count // len(points)
    shares = np.equal.outer(np.arange(count), groups).astype(float)
    # A little of the whole spread keeps a Gaussian from collapsing on a point that a chain repeated.
    floor = floor + 0.01 * np.cov(points.T, bias=True)
    for _ in range(12):
        totals = shares.sum(1) + 1e-9
        means = shares @ points / totals[:, None]
        offsets = points - means[:, None]
        covariances = (offsets.mT * shares[:, None]) @ offsets / totals[:, None, None] + floor
        distances = (offsets @ np.linalg.inv(covariances) * offsets).sum(-1)
        heights = (np.log(totals) - np.linalg.slogdet(covariances)[1] / 2)[:, None] - distances / 2
        shares = np.exp(heights - heights.max(0))
        shares /= shares.sum(0)
    return Mixture(totals / totals.sum(), means, covariances)
