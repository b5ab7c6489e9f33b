"""The order of the fits: one Sérsic profile with the neighbours, then every way to share the light."""

import math
from dataclasses import dataclass

import numpy as np

from . import priors
from .model import ANGLE, BT, BULGE, FLUX, INDEX, RADIUS, RATIO, SKY, X, Y
from .optimiser import Likelihood, Priors, Solution, minimise, prior_cost
from .patterns import PsfError
from .priors import Slice, SlotLimits
from .scene import Roughness, Surroundings

_ROUNDS = 4  # the roughness has settled by then, or is swinging
_OPTIMISM, _HARMLESS = 5.0, 3.0  # a second component removes most of one profile's mismatch
_CENTRED = 0.15  # pixels: a linear term takes up a smaller shift
_NEGLIGIBLE = 10.0  # in log posterior
_LEAST_WEIGHT = 1e-4  # well outside the widest interval
_STEEP_DISK = 1.7  # a disk with such an index may be standing in for the bulge
_SHARP = 0.05  # in bt: well below a slice's width


@dataclass(frozen=True)
class Fit:
    """The solutions of one model, the most probable first. With their weights, they are its posterior."""

    likelihood: Likelihood
    prior: Priors
    roughness: Roughness
    solutions: list[Solution]
    weights: np.ndarray
    iterations: int

    @property
    def best(self) -> np.ndarray:
        return self.solutions[0].best


def fit_jointly(scene: Surroundings, limits: SlotLimits, psf_error: PsfError) -> tuple[np.ndarray, Solution]:
    """Fit the target and its neighbours as single profiles, and settle the scene on that.

    Returns:
        The target's parameters, and the joint solution.
    """
    stamp = scene.stamp
    start = priors.starting_values(stamp.target, stamp.neighbours)
    prior = priors.sersic_prior(stamp, start, scene.roughness.ripple, limits, joint=True)
    solution = minimise(scene.likelihood, prior, start, limit=20)
    centre = [slot for slot in (X, Y) if slot not in limits]
    return scene.settle(solution.best, prior, centre, psf_error), solution


def fit_sersic(scene: Surroundings, single: np.ndarray, limits: SlotLimits, companion: Fit) -> Fit:
    """Fit one Sérsic profile, on the sky that a bulge and disk left.

    One profile seldom describes a bright galaxy, so the result depends on how pixels are weighed. They keep
    the ratios of ordinary least squares, as in other programs, and the wings cannot pass for sky.
    """
    values, spent = single.copy(), 0
    values[[X, Y]] = companion.best[[X, Y]]
    prior = priors.sersic_prior(scene.stamp, values, companion.roughness.ripple, limits, joint=False)
    if SKY not in limits:
        prior.mean[SKY] = companion.solutions[0].mean[SKY]
        prior.precision[SKY, SKY] = 1 / companion.solutions[0].covariance[SKY, SKY]
    for _ in range(2):
        (_, mismatch), light, _ = scene.review(values)
        scene.weigh(companion.roughness._replace(mismatch=mismatch), light, evenly=True)
        solution = minimise(scene.likelihood, prior, values)
        values, spent = solution.best, spent + solution.iterations
    return Fit(scene.likelihood, prior, scene.roughness, [solution], np.ones(1), spent)


def fit_bulge_disk(scene: Surroundings, single: np.ndarray, limits: SlotLimits) -> Fit:
    """Fit a bulge and a disk once for each slice of bt, and weigh the solutions by their evidence."""
    search = _SliceSearch(scene, single, limits)
    (ripple, mismatch), light, shift = scene.review(single)
    # Noise as large as the first model's faults would excuse them, so the next starts with less.
    harmless = _HARMLESS * scene.noticeable_mismatch(light)
    hopeful = max(mismatch / _OPTIMISM, min(mismatch, harmless))
    scene.weigh(Roughness(min(ripple, 2 * Roughness().ripple), hopeful), light)
    single = single + shift
    fit = search.attempt(single)
    # A better fit changes the roughness and the centre that the residuals show.
    for attempt in range(1, _ROUNDS):
        roughness, light, shift = scene.review(fit.best)
        rougher = roughness.is_lumpy and roughness.mismatch >= scene.roughness.mismatch
        if scene.roughness.is_lumpy:
            # Arms and lopsidedness free the model to wander, which must not feed on itself.
            if rougher and attempt > 1:
                break
            shift[:] = 0
        if scene.is_weighed_for(roughness, light) and np.abs(shift).max() < _CENTRED:
            break
        if rougher:
            # The solutions so far have bent to follow the lumps.
            search.restart()
        scene.weigh(roughness, light)
        single = single + shift
        fit = search.attempt(single)
    return fit


class _SliceSearch:
    """Keeps a starting point for each slice from one attempt to the next."""

    def __init__(self, scene: Surroundings, single: np.ndarray, limits: SlotLimits) -> None:
        self.scene, self.single, self.limits = scene, single, limits
        self.iterations = 0
        self._priors: dict[Slice, Priors] = {}
        self._found: dict[Slice, tuple[float, Solution]] = {}
        self.restart()

    def restart(self) -> None:
        """Start every slice from the single profile."""
        slices = priors.slices_within(*self.limits.get(BT, (0.0, 1.0)))
        # The likeliest mixture goes first, so that the others can be given up early.
        likely = (math.exp(self.single[INDEX]) - 0.8) / 3.2
        slices.sort(key=lambda part: (part.is_pure, abs(part.centre - likely)))
        self.starts = {part: self._start(part) for part in slices}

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

    def attempt(self, single: np.ndarray) -> Fit:
        """Solve every slice that matters for the scene's present likelihood, with priors about `single`."""
        scene = self.scene
        prior = priors.bulge_disk_prior(scene.stamp, single, scene.roughness.ripple, self.limits)
        self._priors, self._found = {part: priors.with_slice(prior, part) for part in self.starts}, {}
        first, *others = self.starts
        leader = self._improve(first, self.starts[first])
        if not first.is_pure and leader.covariance[BT, BT] < _SHARP**2:
            # The data can overrule the priors, so a rival solution would lie far from this one.
            lead = math.copysign(0.6, leader.best[RADIUS] - leader.best[BULGE + RADIUS])
            leader = self._improve(first, self._swapped(leader.best, -lead))
            if leader.best[INDEX] > math.log(_STEEP_DISK):
                leader = self._improve(first, self._swapped(leader.best, 0.1))
            width = math.sqrt(leader.covariance[BT, BT])
            for part in others:
                distance = abs(min(max(part.centre, 0), 1) - leader.best[BT])
                if distance < (8 * width + 0.03 if part.is_pure else 3 * part.width):
                    self._improve(part, self.starts[part] if part.is_pure else leader.best)
        else:
            for part in others:
                self._improve(part, self.starts[part])
        self._share_solutions()

        found = {part: solution for part, (_, solution) in self._found.items()}
        masses = {part: solution.log_mass + part.log_height for part, solution in found.items()}
        ranked = sorted(found, key=lambda part: math.inf if math.isnan(masses[part]) else -masses[part])
        order = sorted(self.starts, key=lambda part: (part.is_pure, -masses.get(part, -math.inf)))
        self.starts = {part: found[part].best if part in found else self.starts[part] for part in order}
        weights = np.exp([masses[part] - masses[ranked[0]] for part in ranked])
        weights = weights[: max(np.count_nonzero(weights > _LEAST_WEIGHT), 1)]
        solutions, weights = [found[part] for part in ranked[: len(weights)]], weights / weights.sum()
        return Fit(scene.likelihood, prior, scene.roughness, solutions, weights, self.iterations)

    def _cost(self, part: Slice, solution: Solution) -> float:
        return solution.misfit + prior_cost(self._priors[part], solution.best)

    def _improve(self, part: Slice, start: np.ndarray) -> Solution:
        """Solve a slice from one more start, and return its best solution so far."""
        rival = min((cost for cost, _ in self._found.values()), default=math.inf) + _NEGLIGIBLE
        solution = minimise(self.scene.likelihood, self._priors[part], start, rival=rival)
        self.iterations += solution.iterations
        cost = self._cost(part, solution)
        if part not in self._found or cost < self._found[part][0]:
            self._found[part] = cost, solution
        return self._found[part][1]

    def _share_solutions(self) -> None:
        """Start again wherever the best of the mixtures would suit a slice better than its own solution."""
        mixed = [part for part in self._found if not part.is_pure]
        for part in mixed:
            least, leader = min((self._found[other] for other in mixed), key=lambda found: found[0])
            if self._cost(part, leader) < min(self._found[part][0] - 1, least + _NEGLIGIBLE / 2):
                self._improve(part, leader.best)

    def _swapped(self, values: np.ndarray, lead: float) -> np.ndarray:
        """Return a start with the shapes exchanged, and the disk's log radius `lead` above the galaxy's."""
        start, shape = values.copy(), np.array([RATIO, ANGLE])
        start[RADIUS], start[BULGE + RADIUS] = self.single[RADIUS] + lead, self.single[RADIUS] - lead
        start[shape], start[BULGE + shape] = values[BULGE + shape], values[shape]
        start[INDEX], start[BULGE + INDEX], start[BT] = 0.0, math.log(4.2), 0.6
        return start
