"""The order of the fits: one Sérsic profile with the neighbours, then every way to share the light."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import priors
from .model import ANGLE, BT, BULGE, FLUX, INDEX, RADIUS, RATIO
from .optimiser import Likelihood, Prior, Solution, minimise, prior_cost
from .priors import Slice, SlotLimits
from .scene import PsfError, Roughness, Scene

_ROUNDS = 4
_OPTIMISM = 3.0
_NEGLIGIBLE = 12.0  # in log posterior


@dataclass(frozen=True)
class Fit:
    """The solutions of one model, which together stand for its posterior.

    Attributes:
        solutions: The most probable first.
        weights: Their probabilities.
        iterations: Spent on all of them.
    """

    likelihood: Likelihood
    prior: Prior
    roughness: Roughness
    solutions: list[Solution]
    weights: np.ndarray
    iterations: int

    @property
    def best(self) -> np.ndarray:
        return self.solutions[0].best


def fit_jointly(scene: Scene, limits: SlotLimits, psf_error: PsfError) -> tuple[np.ndarray, Solution]:
    """Fit the target and its neighbours as single profiles, and settle the scene on that.

    Returns:
        The target's parameters, and the joint solution.
    """
    stamp = scene.stamp
    start = priors.starting_values(stamp.target, stamp.neighbours)
    prior = priors.sersic_prior(stamp, start, scene.roughness.ripple, limits, joint=True)
    solution = minimise(scene.likelihood, prior, start, limit=20)
    return scene.settle(solution.best, prior, psf_error), solution


def fit_sersic(scene: Scene, single: np.ndarray, limits: SlotLimits) -> Fit:
    """Fit one Sérsic profile."""

    def attempt(last: Fit | None) -> Fit:
        prior = priors.sersic_prior(scene.stamp, single, scene.roughness.ripple, limits, joint=False)
        solution = minimise(scene.likelihood, prior, last.best if last else single)
        spent = solution.iterations + (last.iterations if last else 0)
        return Fit(scene.likelihood, prior, scene.roughness, [solution], np.ones(1), spent)

    return _until_steady(scene, single, attempt)


def fit_bulge_disk(scene: Scene, single: np.ndarray, limits: SlotLimits) -> Fit:
    """Fit a bulge and a disk once for each slice of bt, and weigh the solutions by their evidence."""
    search = _SliceSearch(scene, single, limits)
    return _until_steady(scene, single, search.attempt)


def _until_steady(scene: Scene, values: np.ndarray, attempt: Callable[[Fit | None], Fit]) -> Fit:
    """Alternate fitting with measuring the roughness, which a better fit may show to be less."""
    (ripple, mismatch), light = scene.measure_roughness(values)
    # Noise as large as the first model's faults would excuse them, so the next starts with less.
    scene.weigh(Roughness(min(ripple, 2 * Roughness().ripple), mismatch / _OPTIMISM), light)
    fit = attempt(None)
    for _ in range(_ROUNDS - 1):
        roughness, light = scene.measure_roughness(fit.best)
        if scene.is_weighed_for(roughness, light):
            break
        scene.weigh(roughness, light)
        fit = attempt(fit)
    return fit


class _SliceSearch:
    def __init__(self, scene: Scene, single: np.ndarray, limits: SlotLimits) -> None:
        self.scene, self.single, self.limits = scene, single, limits
        # The likeliest goes first, so that the others can be given up early.
        likely = (math.exp(single[INDEX]) - 0.8) / 3.2
        slices = sorted(
            priors.slices_within(*limits.get(BT, (0.0, 1.0))), key=lambda s: abs(s.centre - likely)
        )
        self.starts = {part: self._start(part) for part in slices}
        self.iterations = 0

    def _start(self, part: Slice) -> np.ndarray:
        values, bt = self.single.copy(), min(max(part.centre, 0), 1)
        # Forcing a higher index on the same pixels gives a larger, brighter galaxy.
        steeper = math.log(0.9 + 3.3 * bt**1.5) - values[INDEX]
        values[FLUX] += 0.16 * steeper
        values[RADIUS] += 0.2 * steeper - bt**1.3 * math.log(priors.SIZE_RATIO)
        values[BULGE + RADIUS] = values[RADIUS] + math.log(priors.SIZE_RATIO)
        values[BULGE + RATIO] = bt * values[RATIO] + (1 - bt) * 0.7
        values[BULGE + ANGLE] = values[ANGLE]
        values[INDEX], values[BULGE + INDEX], values[BT] = 0.0, math.log(4.2), part.centre
        return values

    def attempt(self, last: Fit | None) -> Fit:
        scene = self.scene
        prior = priors.bulge_disk_prior(scene.stamp, self.single, scene.roughness.ripple, self.limits)
        sliced = {part: priors.with_slice(prior, part) for part in self.starts}
        found: dict[Slice, Solution] = {}

        def cost(part: Slice, solution: Solution) -> float:
            return solution.misfit + prior_cost(sliced[part], solution.best)

        def improve(part: Slice, start: np.ndarray) -> None:
            rival = min((cost(*item) for item in found.items()), default=math.inf) + _NEGLIGIBLE
            solution = minimise(scene.likelihood, sliced[part], start, rival=rival)
            self.iterations += solution.iterations
            if part not in found or cost(part, solution) < cost(part, found[part]):
                found[part] = solution

        mixed = [part for part in self.starts if 0 < part.centre < 1]
        for part, start in self.starts.items():
            twins = [o for o in found if o in mixed and abs(self.starts[o][BT] - start[BT]) < 0.05]
            improve(part, found[twins[0]].best if twins and part in mixed else start)
        if mixed and self._is_sharp(found[mixed[0]]):
            leader = min(mixed, key=lambda part: cost(part, found[part]))
            improve(leader, self._swapped(found[leader].best))
        for part in mixed:
            leader = min(mixed, key=lambda other: cost(part, found[other]))
            if cost(part, found[leader]) < min(cost(part, found[part]) - 1, cost(leader, found[leader]) + 6):
                improve(part, found[leader].best)

        masses = {part: solution.log_mass + part.log_height for part, solution in found.items()}
        ranked = sorted(found, key=lambda part: math.inf if math.isnan(masses[part]) else -masses[part])
        weights = np.exp([masses[part] - masses[ranked[0]] for part in ranked])
        self.starts = {part: found[part].best for part in ranked}
        kept = max(np.count_nonzero(weights > 1e-4), 1)
        solutions = [found[part] for part in ranked[:kept]]
        weights = weights[:kept] / weights[:kept].sum()
        return Fit(scene.likelihood, prior, scene.roughness, solutions, weights, self.iterations)

    @staticmethod
    def _is_sharp(solution: Solution) -> bool:
        """Say whether the data could overrule the prior that the bulge is the smaller."""
        return bool(solution.covariance[BT, BT] < 0.05**2)

    def _swapped(self, values: np.ndarray) -> np.ndarray:
        """Return a start with the other component as the larger one."""
        start, sign = values.copy(), math.copysign(1, values[RADIUS] - values[BULGE + RADIUS])
        start[RADIUS], start[BULGE + RADIUS] = self.single[RADIUS] + sign * np.array([-0.6, 0.6])
        start[[RATIO, BULGE + RATIO]] = values[[BULGE + RATIO, RATIO]]
        start[INDEX], start[BT] = 0.0, 0.5
        return start
