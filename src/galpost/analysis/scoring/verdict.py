"""Saying in words whether uncertainties can be trusted.

A fault is named only if it is large enough to matter and too large to be chance.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, ndtri

from ...core.quantities import LEVELS
from ...core.ranks import END_WIDTH
from .joint import JointTest
from .outcomes import Outcome
from .scores import equal_groups, percent

CALIBRATED, UNTESTED, INCONCLUSIVE = "calibrated", "no uncertainties", "too few to tell"
_CHANCE = 1e-4  # of each tail. Ten quantities get over a hundred tests, of which none should fail by luck
_POINTS = {"68": 5.0, "95": 3.0}  # departures from nominal coverage that matter
_BIAS_POINTS = 10.0  # 60% of the truths on one side is a shift of a quarter of the scatter
_SUBSET_POINTS = 10.0
_CORRELATION = 0.25
_FEWEST_TO_PASS = 200  # with fewer, coverage can be 12 points off unnoticed


@dataclass(frozen=True)
class Diagnosis:
    """A short name for how a quantity's uncertainties fared, and the evidence."""

    name: str
    evidence: str

    @property
    def is_fault(self) -> bool:
        return self.name not in (CALIBRATED, UNTESTED, INCONCLUSIVE)


def diagnose(outcome: Outcome, against: dict[str, np.ndarray]) -> list[Diagnosis]:
    """Judge the measured rows of one quantity, overall and in thirds of each array in `against`."""
    faults: dict[str, Diagnosis] = {}
    for pulls, truth_above in _pulls(outcome):
        for finding in _centre_and_width(pulls, truth_above):
            faults.setdefault(finding.name, finding)
    if not outcome.hits:
        above = np.sign(-outcome.error[outcome.measured])
        return [*_bias(above[above != 0] > 0), Diagnosis(UNTESTED, "the result has no intervals or samples")]
    hits = {key: inside[outcome.measured] for key, inside in outcome.hits.items()}
    subsets = {name: values[outcome.measured] for name, values in against.items()}
    # An interval must take a point mass whole, so it may rightly hold too much.
    may_exceed = outcome.ranks is None and bool(outcome.quantity.point_masses)
    return (
        list(faults.values()) or [*_outliers(hits), *_unevenness(hits, subsets, may_exceed)] or [_pass(hits)]
    )


def diagnose_joint(test: JointTest) -> list[Diagnosis]:
    """Judge the joint posterior."""
    findings: list[Diagnosis] = []
    for key, points in _POINTS.items():
        if not findings and (departure := _departure(test.hits[key], LEVELS[key], points)):
            evidence = f"{percent(test.hits[key]):.1f}% of truths are in the {LEVELS[key]:.2%} region"
            findings.append(Diagnosis("too narrow" if departure < 0 else "too wide", evidence))
    if test.leftover_correlation > max(_CORRELATION, -ndtri(_CHANCE / 3) / len(test.levels) ** 0.5):
        evidence = (
            f"errors keep a correlation of {test.leftover_correlation:.2f} that the posteriors do not give"
        )
        findings.append(Diagnosis("wrong correlations", evidence))
    return findings or [_pass(test.hits)]


def _departure(hits: np.ndarray, expected: float, points: float) -> float:
    """Return by how many points a share exceeds what is expected; 0 if that is slight or may be chance."""
    excess = percent(hits) - 100 * expected
    rarer, share = (hits, expected) if excess < 0 else (~hits, 1 - expected)
    is_real = abs(excess) > points and bdtr(np.count_nonzero(rarer), len(hits), share) < _CHANCE
    return excess if is_real else 0.0


def _pulls(outcome: Outcome) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the truths in sigmas and whether they exceed the median: by the ranks, and by the intervals."""
    if outcome.ranks is not None:
        ranks = outcome.ranks[outcome.measured & np.isfinite(outcome.ranks)]
        yield ndtri(np.clip(ranks, 1e-9, 1 - 1e-9)), ranks > 0.5
    if "68" in outcome.intervals:
        low, high = outcome.intervals["68"]
        usable, half = outcome.measured & (high >= low), (high - low) / 2
        if outcome.quantity.point_masses:
            # Keep clear of the point masses, and take off what binning adds on average.
            usable &= (low > 0) & (high < 1)
            half = np.maximum(half - END_WIDTH / 2, half / 2)
        pulls = (outcome.true - (low + high) / 2)[usable] / np.maximum(half[usable], 1e-300)
        yield pulls, (outcome.true > outcome.found)[usable]


def _centre_and_width(pulls: np.ndarray, truth_above: np.ndarray) -> Iterator[Diagnosis]:
    if not len(pulls):
        return
    bias = list(_bias(truth_above))
    yield from bias
    shift = np.median(pulls) if bias else 0.0
    if abs(shift) > 1.5:  # so far out, ranks pile up at the end and say nothing about the width
        return
    scatter = np.abs(pulls - shift)
    if departure := _departure(scatter <= 1, LEVELS["68"], _POINTS["68"]):
        evidence = f"{percent(scatter <= 1):.1f}% of truths are within one sigma"
        evidence += " once the bias is removed" if bias else ""
        yield Diagnosis("too narrow" if departure < 0 else "too wide", evidence)


def _bias(truth_above: np.ndarray) -> Iterator[Diagnosis]:
    if departure := _departure(truth_above, 0.5, _BIAS_POINTS):
        side = "low" if departure > 0 else "high"
        yield Diagnosis(f"biased {side}", f"{50 + abs(departure):.0f}% of measurements are too {side}")


def _outliers(hits: dict[str, np.ndarray]) -> Iterator[Diagnosis]:
    if "95" in hits and _departure(hits["95"], LEVELS["95"], _POINTS["95"]) < 0:
        yield Diagnosis("too many outliers", f"{percent(~hits['95']):.1f}% are outside the 95.45% interval")


def _unevenness(
    hits: dict[str, np.ndarray], against: dict[str, np.ndarray], may_exceed: bool
) -> Iterator[Diagnosis]:
    if "68" not in hits:
        return
    for name, values in against.items():
        thirds = [hits["68"][rows] for rows in equal_groups(values, 3, 1)]
        for place, inside in zip(("lowest", "middle", "highest"), thirds, strict=False):
            departure = _departure(inside, LEVELS["68"], _SUBSET_POINTS)
            if departure < 0 or (departure > 0 and not may_exceed):
                yield Diagnosis(
                    "uneven", f"68.27% coverage is {percent(inside):.1f}% in the {place} third of {name}"
                )
                return


def _pass(hits: dict[str, np.ndarray]) -> Diagnosis:
    key, inside = next(iter(hits.items()))
    if not len(inside):
        return Diagnosis(INCONCLUSIVE, "no galaxy was measured")
    evidence = f"{percent(inside):.1f}% of {len(inside):,} truths covered at {LEVELS[key]:.2%}"
    if key != "68" and (departure := _departure(inside, LEVELS[key], _POINTS["95"])):
        return Diagnosis("too narrow" if departure < 0 else "too wide", evidence)
    return Diagnosis(CALIBRATED if len(inside) >= _FEWEST_TO_PASS else INCONCLUSIVE, evidence)
