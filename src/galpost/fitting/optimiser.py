"""Levenberg-Marquardt within bounds, and the Gaussian approximation at its solution."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.jit import kernel
from .likelihood import Likelihood, normal_equations
from .linear import cholesky, inner, solve
from .priors import Priors, add_prior

_TOLERANCE = 0.5  # the gain in log posterior below which the next step is taken on trust


class Solution(NamedTuple):
    """A maximum of the posterior, and the Gaussian that stands for the probability around it.

    Attributes:
        best: The parameters at the maximum.
        mean: Of the Gaussian, after cutting it off at the bounds.
        covariance: Likewise. Fixed parameters have none.
        log_mass: The integral of likelihood times prior, where the prior's Gaussian has a peak of 1.
        misfit: Half the chi-square at `best`.
        iterations: How often the derivatives were computed.
    """

    best: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    log_mass: float
    misfit: float
    iterations: int
    converged: bool


class _Point(NamedTuple):
    values: np.ndarray
    cost: float
    misfit: float
    downhill: np.ndarray
    curvature: np.ndarray


def _evaluator(likelihood: Likelihood, prior: Priors, free: np.ndarray) -> Callable[[np.ndarray], _Point]:
    equations = normal_equations(likelihood, prior.low < prior.high)

    def evaluate(values: np.ndarray) -> _Point:
        misfit, downhill, curvature = equations(values)
        return _Point(
            values, misfit + add_prior(prior, values, free, downhill, curvature), misfit, downhill, curvature
        )

    return evaluate


@kernel
def _damped_step(point: _Point, prior: Priors, free: np.ndarray, damping: float) -> np.ndarray:
    """Head for the minimum of the local quadratic, holding each parameter that meets a bound on the way."""
    size = len(free)
    step, matrix, pull = np.zeros(size), point.curvature.copy(), point.downhill.copy()
    for row in range(size):
        slot = free[row]
        matrix[row, row] += damping / prior.stride[slot] ** 2
        if point.values[slot] == (prior.high[slot] if pull[row] > 0 else prior.low[slot]):
            matrix[row, row] *= 1e15
    for _ in range(size):
        direction, fraction, blocked = solve(cholesky(matrix), pull), 1.0, -1
        for row in range(size):
            slot = free[row]
            room = (prior.high[slot] if direction[row] > 0 else prior.low[slot]) - point.values[slot]
            if abs(direction[row]) > 1e-9 and (room - step[row]) / direction[row] < fraction:
                fraction, blocked = (room - step[row]) / direction[row], row
        for row in range(size):
            step[row] += fraction * direction[row]
            pull[row] *= 1 - fraction
        if blocked < 0:
            break
        matrix[blocked, blocked] *= 1e15
    return step


@kernel
def _advance(point: _Point, prior: Priors, free: np.ndarray, reach: float) -> tuple[np.ndarray, float, float]:
    """Return the parameters after a step of at most `reach` strides, its expected gain and its length."""
    damping, length, step = 0.0, 0.0, point.downhill
    for _ in range(40):
        step, length = _damped_step(point, prior, free, damping), 0.0
        for row in range(len(free)):
            length = max(length, abs(step[row]) / prior.stride[free[row]])
        if length <= reach:
            break
        damping = max(damping * max(2.0, length / reach), 1.0)
    values, gain = point.values.copy(), 0.0
    for row in range(len(free)):
        slot = free[row]
        gain += step[row] * (point.downhill[row] - inner(point.curvature[row], step) / 2)
        values[slot] += step[row]
        if values[slot] < prior.low[slot] + 1e-8:
            values[slot] = prior.low[slot]
        elif values[slot] > prior.high[slot] - 1e-8:
            values[slot] = prior.high[slot]
    return values, gain, length


@kernel
def _cut_off(mean: np.ndarray, covariance: np.ndarray, slot: int, low: float, high: float) -> float:
    """Give a Gaussian the moments of its part within one parameter's bounds, and return that part's mass."""
    column = covariance[slot].copy()
    width = math.sqrt(column[slot])
    a, b = max((low - mean[slot]) / width, -8.0), min((high - mean[slot]) / width, 8.0)
    mass = (math.erf(b / math.sqrt(2)) - math.erf(a / math.sqrt(2))) / 2
    if not mass > 1e-9:
        return 1e-9
    at_a, at_b = math.exp(-a * a / 2), math.exp(-b * b / 2)
    shift = (at_a - at_b) / (math.sqrt(2 * math.pi) * mass)
    shrink = min(shift**2 + (b * at_b - a * at_a) / (math.sqrt(2 * math.pi) * mass), 1 - 1e-9)
    for row in range(len(mean)):
        mean[row] += column[row] * shift / width
        for other in range(len(mean)):
            covariance[row, other] -= column[row] * column[other] * shrink / column[slot]
    return mass


@kernel
def _gaussian_at(
    point: _Point, prior: Priors, free: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the covariance and log volume of the Gaussian at `mean`, which it moves in from the bounds."""
    size, matrix, step = len(free), point.curvature.copy(), np.empty(len(free))
    for row in range(size):
        step[row] = mean[free[row]] - point.values[free[row]]
    for row in range(size):
        slot = free[row]
        if mean[slot] == prior.low[slot] or mean[slot] == prior.high[slot]:
            # Pressed against a bound, the posterior falls exponentially. Half a Gaussian of this
            # curvature has the same area.
            matrix[row, row] += (point.downhill[row] - inner(point.curvature[row], step)) ** 2 * 2 / math.pi
    factor, covariance, log_volume = cholesky(matrix), np.zeros((len(mean), len(mean))), 0.0
    for row in range(size):
        unit = np.zeros(size)
        unit[row] = 1.0
        column = solve(factor, unit)
        log_volume += math.log(math.sqrt(2 * math.pi) / factor[row, row])
        for other in range(size):
            covariance[free[row], free[other]] = column[other]
    for slot in free:
        log_volume += math.log(_cut_off(mean, covariance, slot, prior.low[slot], prior.high[slot]))
    return covariance, log_volume


def minimise(
    likelihood: Likelihood, prior: Priors, start: np.ndarray, limit: int = 60, rival: float = math.inf
) -> Solution:
    """Find the maximum of the posterior near `start`, in at most `limit` iterations.

    It gives up once minus the log posterior has no prospect of falling below `rival`.
    """
    free = (prior.low < prior.high).nonzero()[0]
    evaluate = _evaluator(likelihood, prior, free)
    point, iterations, reach = evaluate(np.minimum(np.maximum(start, prior.low), prior.high)), 1, 1.0
    while True:
        values, gain, length = best, hope, _ = _advance(point, prior, free, max(reach, 1.0))
        stalled = reach < 1e-3
        hopeless = iterations > 1 and point.cost - 10 * hope > rival
        if not hope > _TOLERANCE or stalled or hopeless or iterations >= limit:
            break
        if reach < 1:
            values, gain, length = _advance(point, prior, free, reach)
        trial = evaluate(values)
        iterations += 1
        if point.cost - trial.cost < 0.25 * gain:
            # A straight step leaves the floor of a curved valley, and a short second one returns to it.
            values, second_gain, _ = _advance(trial, prior, free, length / 3)
            if trial.cost - second_gain < point.cost - 0.25 * gain - _TOLERANCE and iterations < limit:
                second = evaluate(values)
                iterations += 1
                trial = second if second.cost < trial.cost else trial
        achieved = point.cost - trial.cost
        if achieved > 0.7 * gain:
            reach = min(max(reach, 2 * length), 2.0)
        elif not achieved > 0.25 * gain:
            reach = 0.0 if gain < 2 * _TOLERANCE else length / 2.5
        if achieved > 0:
            point = trial
    if not hope <= _TOLERANCE:
        best = point.values
    mean = best.copy()
    covariance, log_volume = _gaussian_at(point, prior, free, mean)
    gain = hope if hope <= _TOLERANCE else 0.0
    # What is left to gain is a fraction of the error bars, or the steps have shrunk to nothing.
    converged = hope < 2 * _TOLERANCE or (stalled and math.isfinite(hope))
    return Solution(
        best, mean, covariance, log_volume - point.cost + gain, point.misfit, iterations, converged
    )
