"""The order of the fits: one Sérsic profile with the neighbours, then every way to share the light."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from . import beliefs
from .band import BandFit
from .beliefs import Request
from .likelihood import Likelihood
from .model import BT, BULGE, DISK, FLUX, INDEX, NUCLEUS, RADIUS, SIZE, SKY, X
from .optimiser import Solution, minimise
from .priors import Priors, Slice, SlotLimits, prior_costs, slices_of
from .starts import as_single, flattened, shared_out, swapped

Hypothesis = tuple[Slice, Slice]
"""A slice of bt, and one of the nucleus's share."""

_ROUNDS = 4  # the roughness has settled by then, or is swinging
_SLICES, _FEW_SLICES = 4, 2  # of a share: each is then near Gaussian, or near enough for an unlikely case
_NEGLIGIBLE = 10.0  # in log posterior
_LEAST_WEIGHT = 1e-4  # well outside the widest interval
_LIKELY_NUCLEUS = 0.1  # above this it shapes more than the tails, and earns a full search
_STEEP_DISK = 1.7  # a disk with such an index may be standing in for the bulge
_SHARP = 0.05  # in bt: well below a slice's width


@dataclass(frozen=True)
class Fit:
    """The solutions of one model, the most probable first. With their weights, they are its posterior.

    Attributes:
        other_prior: As `beliefs.pseudo_bulge_prior` gives it.
    """

    likelihood: Likelihood
    prior: Priors
    solutions: list[Solution]
    weights: np.ndarray
    iterations: int
    other_prior: tuple[float, Priors] | None = None

    @property
    def best(self) -> np.ndarray:
        return self.solutions[0].best

    @property
    def p_nucleus(self) -> float:
        return float(self.weights @ [solution.best[NUCLEUS] > 0 for solution in self.solutions])


def fit_scene(band: BandFit, limits: SlotLimits) -> Solution:
    """Fit the target and its neighbours as single profiles, and settle the band on that."""
    observation, start = band.scene()
    solution = minimise([observation], beliefs.scene_prior(band, start, limits), start, limit=20)
    band.settle(solution.best)
    return solution


def fit_gains(band: BandFit) -> np.ndarray:
    """Settle another band on the shapes of the reference's scene, and return its block of parameters."""
    observation, start = band.scene()
    solution = minimise([observation], beliefs.gains_prior(band, start), start, limit=2)
    band.settle(solution.mean)
    return solution.mean[X:SIZE]


def fit_sersic(bands: list[BandFit], single: np.ndarray, request: Request, companion: Fit) -> Fit:
    """Fit one Sérsic profile, on the sky that a bulge and disk left, and with a nucleus if they found one.

    One profile seldom describes a bright galaxy, so the result depends on how pixels are weighed. They keep
    the ratios of ordinary least squares, as in other programs, and the wings cannot pass for sky.
    """
    prior = beliefs.sersic_prior(bands, single, request)
    for band in bands:
        band.weigh_evenly()
        if (slot := band.slots[SKY]) not in request.limits:
            known = companion.solutions[0]
            prior.free(slot, math.sqrt(known.covariance[slot, slot]), mean=known.mean[slot])
    likelihood, solutions, weights = [band.observation for band in bands], [], []
    for share in slices_of(prior.low[NUCLEUS], prior.high[NUCLEUS], 1):
        alike = [
            index for index, one in enumerate(companion.solutions) if (one.best[NUCLEUS] > 0) != share.is_pure
        ]
        if alike:
            start = as_single(companion.solutions[alike[0]].best)
            solutions.append(
                minimise(likelihood, _sliced(prior, (*slices_of(prior.low[BT], 0.0, 1), share)), start)
            )
            weights.append(companion.weights[alike].sum())
    order, spent = np.argsort(weights)[::-1], sum(solution.iterations for solution in solutions)
    return Fit(likelihood, prior, [solutions[index] for index in order], np.array(weights)[order], spent)


def fit_bulge_disk(bands: list[BandFit], single: np.ndarray, request: Request) -> Fit:
    """Fit a bulge and a disk for each slice of the shares, and weigh the solutions by their evidence."""
    search = _Search(bands, single, request)
    # The freest model goes first, so that its residuals show the roughness and not its own faults.
    leader = search.probe(None)
    for attempt in range(1, _ROUNDS):
        before = bands[0].roughness.mismatch
        if not any([band.review(leader.best[band.slots]) for band in bands]):  # noqa: C419
            break
        # Solutions that were found with too little noise have bent to follow the lumps.
        leader = search.probe(
            None if attempt == 1 and bands[0].roughness.mismatch > 2.5 * before else leader.best
        )
    return search.finish(leader)


def _sliced(prior: Priors, hypothesis: tuple[Slice, ...]) -> Priors:
    prior = prior.copy()
    for slot, part in zip((BT, NUCLEUS), hypothesis, strict=True):
        prior.free(slot, part.width, (part.low, part.high), part.centre)
    return prior


class _Search:
    """Keeps the best solution of each hypothesis, for the bands' present weights."""

    def __init__(self, bands: list[BandFit], single: np.ndarray, request: Request) -> None:
        self.bands, self.single, self.request, self.iterations = bands, single, request, 0
        self._swapped_twice = False
        # No nucleus outshines the brightest pixel.
        self._brightest = 1.2 * bands[0].peak / bands[0].psf.peak / math.exp(single[FLUX])

    def _slices(self, slot: int, count: int) -> tuple[Slice, ...]:
        return slices_of(self.prior.low[slot], self.prior.high[slot], count)

    def _nuclei(self, count: int) -> list[Slice]:
        parts = [part for part in self._slices(NUCLEUS, count) if not part.is_pure]
        # A wide bell is for a nucleus that dominates, since the first one reaches any other.
        return parts[:1] + [
            part for part in parts[1:] if part.centre - min(1.3 * part.width, 0.22) < self._brightest
        ]

    def probe(self, start: np.ndarray | None) -> Solution:
        """Take the bands' weights, and find the best solution with the shares left almost free."""
        self.likelihood = [band.observation for band in self.bands]
        self.prior = beliefs.bulge_disk_prior(self.bands, self.single, self.request)
        self._pseudo = beliefs.pseudo_bulge_prior(self.prior, self.request)
        self._found: dict[Hypothesis, tuple[float, Solution, Priors]] = {}
        bt = self._slices(BT, 1)[0]
        likely = bt._replace(centre=min(max((math.exp(self.single[DISK + INDEX]) - 0.8) / 3.2, 0.1), 0.8))
        for number, share in enumerate(self._nuclei(_FEW_SLICES) or self._slices(NUCLEUS, 1)):
            guess = min(share.centre, self._brightest / (1.5 if number else 8))
            if start is not None and (number == 0 or start[NUCLEUS] > share.centre - share.width):
                self._improve((bt, share), start)
            else:
                self._improve((bt, share), shared_out(self.single, likely, guess))
        hypothesis = self._likeliest()
        leader = self._found[hypothesis][1]
        if self._is_sharp(leader) and not bt.is_pure and not self._swapped_twice:
            self._swapped_twice = start is not None
            # The data can overrule the priors, so a rival solution would lie far from this one.
            lead = math.copysign(0.6, leader.best[DISK + RADIUS] - leader.best[BULGE + RADIUS])
            if self.prior.leeway != 0:
                leader = self._improve(hypothesis, swapped(leader.best, -lead))
            if leader.best[DISK + INDEX] > math.log(_STEEP_DISK):
                leader = self._improve(hypothesis, swapped(leader.best, 0.2))
        return leader

    @staticmethod
    def _is_sharp(solution: Solution) -> bool:
        return bool(solution.covariance[BT, BT] < _SHARP**2)

    def finish(self, leader: Solution) -> Fit:
        """Solve every hypothesis that matters."""
        probes = [key for key in self._found if not key[1].is_pure]
        absent = [part for part in self._slices(NUCLEUS, 1) if part.is_pure]
        self._found = {key: self._found[key] for key in probes}
        self._cover(self._slices(BT, _SLICES), absent, leader, self.single)
        self._try_pseudo_bulge(absent)
        # A probe stands for the pure disks and bulges with a nucleus too.
        bonus = dict.fromkeys(probes, math.log(1 + 2 * beliefs.BT_MARGIN) * (BT not in self.request.limits))
        if (fit := self._weighed(bonus)).p_nucleus < _LIKELY_NUCLEUS:
            return fit
        self._found = {key: found for key, found in self._found.items() if key not in probes}
        self._cover(self._slices(BT, _FEW_SLICES), self._nuclei(_SLICES), leader, as_single(leader.best))
        self._try_pseudo_bulge([key[1] for key in [self._likeliest()] if not key[1].is_pure])
        return self._weighed({})

    def _likeliest(self) -> Hypothesis:
        return min(self._found, key=lambda key: self._found[key][0])

    def _try_pseudo_bulge(self, shares: list[Slice]) -> None:
        """Start from the disk of the best solution that has a small bulge."""
        if self._pseudo is None:
            return
        for share in shares:
            small = [
                found for key, found in self._found.items() if key[1] == share and 0 < found[1].best[BT] < 0.5
            ]
            if not small:
                continue
            start = flattened(min(small, key=lambda found: found[0])[1].best)
            self._improve(
                (beliefs.PSEUDO_BT._replace(log_height=self._pseudo[0]), share), start, self._pseudo[1]
            )

    def _cover(
        self, bts: tuple[Slice, ...], shares: list[Slice], leader: Solution, single: np.ndarray
    ) -> None:
        """Solve each pair of slices, the likeliest first, so that the others can be given up early."""
        single = np.append(single[:X], leader.best[X:])
        widths = np.sqrt(leader.covariance.diagonal()[[BT, NUCLEUS]])

        def distances(hypothesis: Hypothesis) -> list[float]:
            return [
                abs(min(max(part.centre, 0), 1) - leader.best[slot])
                / (2.5 * width + 0.01 if part.is_pure else math.hypot(part.width, width))
                for part, slot, width in zip(hypothesis, (BT, NUCLEUS), widths, strict=True)
            ]

        hypotheses = sorted(
            product(bts, shares), key=lambda key: (key[0].is_pure, math.hypot(*distances(key)))
        )
        for bt, share in hypotheses:
            by_bt, by_share = distances((bt, share))
            # Without its nucleus, a galaxy may need quite another bulge.
            akin = not share.is_pure or by_share < 1.5
            if akin and (bt, share) != hypotheses[0] and max(by_bt * self._is_sharp(leader), by_share) > 3:
                continue
            if akin and not bt.is_pure and (self._is_sharp(leader) or by_bt < 0.5) and by_share < 1.5:
                self._improve((bt, share), leader.best)
            else:
                guess = (
                    share.centre
                    if share.is_pure or by_share > 1 or widths[1] > share.width / 2
                    else leader.best[NUCLEUS]
                )
                start = shared_out(single, bt, guess)
                if share.is_pure and not self._is_sharp(leader):
                    start += self._correction(single, bt, share)
                self._improve((bt, share), start)
        self._share_solutions([key for key in hypotheses if key in self._found and not key[0].is_pure])

    def _correction(self, single: np.ndarray, bt: Slice, share: Slice) -> np.ndarray:
        """Return how far the solution of the nearest slice of bt lay from its first guess."""
        solved = [key for key in self._found if key[1] == share and not key[0].is_pure]
        if not solved:
            return np.zeros_like(single)
        best = self._found[min(solved, key=lambda key: abs(key[0].centre - bt.centre))][1].best
        change = best - shared_out(single, bt._replace(centre=best[BT]), share.centre)
        change[[BT, NUCLEUS]] = 0
        return np.asarray(change)

    def _weighed(self, bonus: dict[Hypothesis, float]) -> Fit:
        solutions = [solution for _, solution, _ in self._found.values()]
        heights = [key[0].log_height + key[1].log_height + bonus.get(key, 0.0) for key in self._found]
        masses = np.nan_to_num(np.add(heights, [solution.log_mass for solution in solutions]), nan=-1e300)
        order = np.argsort(-masses)
        weights = np.exp(masses[order] - masses[order[0]])
        weights = weights[weights > _LEAST_WEIGHT]
        kept = [solutions[index] for index in order[: len(weights)]]
        return Fit(self.likelihood, self.prior, kept, weights / weights.sum(), self.iterations, self._pseudo)

    @staticmethod
    def _cost(prior: Priors, solution: Solution) -> float:
        return solution.misfit + float(prior_costs(prior, solution.best[None])[0])

    def _improve(self, hypothesis: Hypothesis, start: np.ndarray, prior: Priors | None = None) -> Solution:
        """Solve a hypothesis from one more start, and return its best solution so far."""
        known = self._found.get(hypothesis)
        prior = known[2] if known else _sliced(prior or self.prior, hypothesis)
        start = start.copy()
        for slot, part in zip((BT, NUCLEUS), hypothesis, strict=True):
            start[slot] = part.centre if part.is_pure else start[slot]
        # A nucleus has to make up for its prior odds and for its further parameter.
        rivals = (
            cost + _NEGLIGIBLE * (hypothesis[1].is_pure > key[1].is_pure)
            for key, (cost, _, _) in self._found.items()
        )
        solution = minimise(self.likelihood, prior, start, rival=min(rivals, default=math.inf) + _NEGLIGIBLE)
        self.iterations += solution.iterations
        cost = self._cost(prior, solution)
        if not known or cost < known[0]:
            self._found[hypothesis] = cost, solution, prior
        return self._found[hypothesis][1]

    def _share_solutions(self, mixed: list[Hypothesis]) -> None:
        """Start again wherever the best of these would suit a hypothesis better than its own solution."""
        for hypothesis in mixed:
            least, leader, _ = min((self._found[other] for other in mixed), key=lambda found: found[0])
            cost, _, prior = self._found[hypothesis]
            if cost > least + 1 and self._cost(prior, leader) < min(cost - 1, least + _NEGLIGIBLE / 2):
                self._improve(hypothesis, leader.best)
