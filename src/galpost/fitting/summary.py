"""A fit's posterior as a mixture on the axes of `latents`, with the errors that no likelihood shows."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.gaussians import Gaussians, fitted, joined
from ..core.marginals import unwrapped
from ..core.quantities import ABSENT, MAGNITUDES_PER_LOG_FLUX, NONE_BELOW, STANDARD
from ..render import sersic
from ..render.structure import NO_POINTS
from . import model
from .latents import ANGLE, BT, COLOURS, DISK_RE, FLUX, NUCLEUS, RE, latent_point, propagate
from .lumps import Lumps
from .search import Fit

# One Gaussian for each kind of galaxy and one to spare; and tails for the likeliest kinds.
_CORES, _TAILS = 7, 3
COMPONENTS = _CORES + _TAILS
# Now and then a hidden source or an odd profile makes the errors several times their usual size.
_TAIL_WEIGHT, _TAIL_WIDTH, _TAIL_REACH = 0.05, 3.0, 0.3


def _along(**sizes: float) -> np.ndarray:
    return np.array([sizes.get(axis.name, 0.0) for axis in STANDARD])


def _radii(size: float) -> dict[str, float]:
    return dict.fromkeys(
        ("re_arcsec", "re_major_arcsec", "disk_re_major_arcsec", "bulge_re_major_arcsec"), size
    )


# Light that is wrongly counted lies in the wings, so the radii and the index move with the flux.
_STRAY_EFFECT = np.outer(*2 * [_along(**_radii(0.7), flux=1, sersic_n=1)])
_MISMATCH_EFFECT = np.outer(*2 * [_along(**_radii(0.3), flux=0.2, sersic_n=0.3)])
_MISMATCH_EFFECT += (
    np.diag(_along(bt=0.25, re_major_arcsec=0.2, axis_ratio=1.5, flux=0.1, sersic_n=0.4, angle_deg=15)) ** 2
)
# Arms and knots that the PSF or the noise hides still stretch a disk along their own axis.
_ARM_EFFECT = np.outer(*2 * [_along(re_arcsec=0.25, re_major_arcsec=0.3, disk_re_major_arcsec=0.4)])
_ARM_EFFECT += np.diag(_along(bt=0.15, re_arcsec=0.15, axis_ratio=1.2, sersic_n=0.4, angle_deg=20)) ** 2
# Their usual mismatch, and the signal-to-noise at which it would be seen.
_HIDDEN_ARMS, _ARMS_SHOW = 0.1, 100.0
# The renderer's and the tables' own errors.
_FLOOR = _along(
    **_radii(1e-3), bt=1e-3, axis_ratio=3e-3, flux=5e-4, sersic_n=3e-3, angle_deg=0.02, nucleus_share=1e-3
)
_COLOUR_FLOOR = 1e-3
_DETECTED, _LIMIT_WIDTH = 4.0, 2.0  # a signal-to-noise; and the sigma, in magnitudes, of a colour with none
_LARGEST_DOUBT, _COLOURED = 0.5, 0.3  # shares of the flux, and of another band's doubts
_NEGLIGIBLE = 1e-9


@lru_cache(maxsize=8)
def _floor(axes: int) -> np.ndarray:
    return np.diag(np.pad(_FLOOR, (0, axes - COLOURS), constant_values=_COLOUR_FLOOR)) ** 2


def _kinds(points: np.ndarray) -> np.ndarray:
    """Number each point's kind of galaxy: a pure disk, both or a pure bulge; with a nucleus or without."""
    return np.asarray(np.digitize(points[:, BT], (0, 1)) + 3 * (points[:, NUCLEUS] > NONE_BELOW))


def reduced(mixture: Gaussians) -> Gaussians:
    """Merge the likest and least probable Gaussians of one kind, until there are few enough."""
    weights, means, covariances = mixture = Gaussians(*(array.copy() for array in mixture))
    means[:, ANGLE] = unwrapped(means[:, ANGLE], means[weights.argmax(), ANGLE])
    kinds, kept = _kinds(means), np.ones(len(weights), bool)
    for _ in range(len(weights) - _CORES):
        variances = covariances.diagonal(0, 1, 2)
        costs = np.log1p(((means - means[:, None]) ** 2 / (variances + variances[:, None])).sum(-1))
        costs /= np.add.outer(1 / weights, 1 / weights)
        allowed = np.triu(np.equal.outer(kinds, kinds) & np.outer(kept, kept), 1)
        first, second = divmod(int(np.where(allowed, costs, np.inf).argmin()), len(weights))
        weights[first], means[first], covariances[first] = (
            a[0] for a in mixture.select(np.array([first, second])).merged()
        )
        kept[second] = False
    return mixture.select(kept)


def with_tails(mixture: Gaussians) -> Gaussians:
    """Move a little of the weight of the likeliest kinds of galaxy to a wider Gaussian for each."""
    kinds, weights, tails = _kinds(mixture.means), mixture.weights.copy(), []
    totals, limits = np.bincount(kinds, weights), np.full(mixture.means.shape[1], _TAIL_REACH)
    limits[ANGLE] = math.degrees(_TAIL_REACH)
    for kind in np.argsort(-totals)[:_TAILS]:
        if totals[kind] > _TAIL_WEIGHT:
            own = mixture.select(kinds == kind)
            # A width that is large already would give its quantity a boundless mean.
            stretch = np.minimum(1 + limits / np.sqrt(own.covariances.diagonal(0, 1, 2)), _TAIL_WIDTH)
            wide = own._replace(covariances=own.covariances * stretch[:, None] * stretch[:, :, None])
            tails.append(wide.merged().scaled(_TAIL_WEIGHT))
            weights[kinds == kind] *= 1 - _TAIL_WEIGHT
    return joined([mixture._replace(weights=weights), *tails])


def laplace_mixture(fit: Fit) -> Gaussians:
    """Return a Gaussian for each of a fit's solutions."""
    moments, growth = [], sersic.tables().growth
    for solution in fit.solutions:
        low, high = fit.prior.low.copy(), fit.prior.high.copy()
        for slot in (model.BT, model.NUCLEUS):
            share = solution.best[slot]
            low[slot], high[slot] = (1e-6, 1 - 1e-6) if 0 < share < 1 else (share, share)
        moments.append(propagate(growth, solution.mean, solution.covariance, low, high))
    means, covariances = map(np.array, zip(*moments, strict=True))
    return Gaussians(fit.weights, means, covariances + _floor(means.shape[1]))


def latent_points(draws: np.ndarray) -> np.ndarray:
    """Return the point on the latent axes for each row of parameters."""
    points = np.array([latent_point(sersic.tables().growth, values, NO_POINTS) for values in draws])
    middle = np.angle(np.exp(2j * np.radians(points[:, ANGLE])).sum(), deg=True) / 2
    points[:, ANGLE] = unwrapped(points[:, ANGLE], middle)
    return points


def mixture_of_points(points: np.ndarray) -> Gaussians:
    """Fit Gaussians to points on the latent axes, keeping the kinds of galaxy apart."""
    kinds, parts = _kinds(points), []
    groups = [kinds == kind for kind in np.unique(kinds)]
    for group in groups:
        # The largest group gets the Gaussians that the others do not need.
        count = min(_CORES - len(groups) + 1, 4) if group is max(groups, key=np.count_nonzero) else 1
        key = points[group, BT] + 1e-3 * points[group, RE]
        parts.append(fitted(points[group], key, count, _floor(points.shape[1])).scaled(group.mean()))
    return joined(parts)


def with_lumps(mixture: Gaussians, values: np.ndarray, lumps: np.ndarray, doubt: float) -> Gaussians:
    """Add light that no smooth profile holds, as in `structure_of`, and `doubt` of its effect as error."""
    growth, total = sersic.tables().growth, sum(model.fluxes_of(values)[:2])
    lumps = lumps * (1, 1, min(0.5 * total / (abs(lumps[:, 2].sum()) + _NEGLIGIBLE), 1))
    shift = latent_point(growth, values, lumps) - latent_point(growth, values, NO_POINTS)
    shift[[BT, ANGLE, NUCLEUS]] = 0
    means = mixture.means + shift
    means[:, NUCLEUS] -= shift[FLUX] * (means[:, NUCLEUS] > ABSENT)
    return Gaussians(mixture.weights, means, mixture.covariances + doubt**2 * np.outer(shift, shift))


def widened(
    mixture: Gaussians, lumps: list[Lumps], mismatch: float, signal_to_noise: float, fwhm: float
) -> Gaussians:
    """Add the errors that no number of pixels averages away, from what surrounds the galaxy in each band."""
    extra, first = np.zeros_like(mixture.covariances), lumps[0]
    stray = min(first.stray**2 + first.unseen**2, _LARGEST_DOUBT**2)
    # The PSF hides the arms of a small disk, however bright.
    visibility = signal_to_noise / (1 + (fwhm * np.exp(-mixture.means[:, DISK_RE])) ** 2)
    arms = _HIDDEN_ARMS / (1 + (visibility / _ARMS_SHOW) ** 2) ** 0.5 * (1 - mixture.means[:, BT].clip(0, 1))
    extra[:, :COLOURS, :COLOURS] = (
        stray * _STRAY_EFFECT + mismatch**2 * _MISMATCH_EFFECT + arms[:, None, None] ** 2 * _ARM_EFFECT
    )
    extra[:, FLUX, FLUX] += min(first.hidden, _LARGEST_DOUBT) ** 2
    for start, other in zip(range(COLOURS, extra.shape[1], 3), lumps[1:], strict=True):
        # Most of what is wrongly counted in one band is so in the other too.
        error = min(_COLOURED * math.hypot(other.stray, other.hidden), _LARGEST_DOUBT)
        extra[:, start : start + 3, start : start + 3] = (MAGNITUDES_PER_LOG_FLUX * error) ** 2
    return mixture._replace(covariances=mixture.covariances + extra)


def with_limits(mixture: Gaussians) -> Gaussians:
    """Give each faint band's colours a long tail to the red, and keep the blue end of the 95% interval.

    A Gaussian in the flux, cut off at 0, allows any magnitude beyond its limit.
    """
    weights, means, covariances = mixture = Gaussians(*(array.copy() for array in mixture))
    for first in range(COLOURS, means.shape[1], 3):
        three, width = slice(first, first + 3), np.sqrt(covariances[:, first, first])
        noise = width / abs(MAGNITUDES_PER_LOG_FLUX)
        # A flux of 0 has a noise of 0.75 of the mean that is left after the cut.
        wider = width + _LIMIT_WIDTH * np.clip((noise - 1 / _DETECTED) / (0.75 - 1 / _DETECTED), 0, 1) ** 2
        if weights @ noise > 1 / _DETECTED:
            means[:, three] += (MAGNITUDES_PER_LOG_FLUX * np.log1p(2 * noise) + 2 * wider)[:, None]
            covariances[:, three, three] += (wider**2 - width**2)[:, None, None]
    return mixture


def _pooled(mixture: Gaussians, like: np.ndarray) -> Gaussians:
    """Return one Gaussian for a mixture's structure, to compare with the point `like`."""
    means = mixture.means.copy()
    means[:, BT], means[:, NUCLEUS] = means[:, BT].clip(0, 1), like[NUCLEUS]
    means[:, ANGLE] = unwrapped(means[:, ANGLE], like[ANGLE])
    return mixture._replace(means=means).merged()


def around(values: np.ndarray, reference: Gaussians) -> Gaussians:
    """Return a Gaussian at a galaxy's parameters, as wide as the scatter of `reference` about them."""
    point = latent_points(values[None])
    weights, means, covariances = _pooled(reference, point[0])
    return Gaussians(weights, point, covariances + np.outer(point - means, point - means))


def beside(single: Gaussians, reference: Gaussians) -> Gaussians:
    """Return one profile's posterior, widened by its distance from `reference`, whose components it takes."""
    parts, count = [], reference.means.shape[1]
    borrowed = [i for i, axis in enumerate(STANDARD) if axis.name.startswith(("bt", "disk", "bulge"))]
    borrowed += [axis for axis in range(COLOURS, count) if (axis - COLOURS) % 3]
    for has_nucleus in (False, True):
        own, others = (
            m.select((m.means[:, NUCLEUS] > NONE_BELOW) == has_nucleus) for m in (single, reference)
        )
        if len(own.weights):
            others = others if len(others.weights) else reference
            weight, means, covariances = (np.repeat(array, len(others.weights), 0) for array in own.merged())
            shift = means[0] - _pooled(others, means[0]).means[0]
            covariances += np.outer(shift, shift)
            covariances[:, borrowed] = covariances[:, :, borrowed] = 0
            block: Any = (slice(None), *np.ix_(borrowed, borrowed))
            means[:, borrowed], covariances[block] = others.means[:, borrowed], others.covariances[block]
            parts.append(Gaussians(weight * others.weights / others.weights.sum(), means, covariances))
    return joined(parts)


def in_units(mixture: Gaussians, scales: np.ndarray, shifts: np.ndarray) -> Gaussians:
    """Return the mixture with each axis multiplied by one of `scales`, and then moved by one of `shifts`."""
    return Gaussians(
        mixture.weights, mixture.means * scales + shifts, mixture.covariances * np.outer(scales, scales)
    )
