"""From a model's parameters to a mixture on the latent axes of `quantities.STRUCTURE`.

Radii are in pixels here, and the flux is in the stamp's unit.
"""

import math

import numpy as np

from ..core import quantities
from ..core.gaussians import Gaussians, fitted, joined
from ..core.jit import kernel
from ..core.quantities import STRUCTURE
from ..render import sersic
from ..render.structure import solve_structure
from .linear import cholesky
from .model import BLOCK, BT, BULGE, DISK, component_at, share_of
from .search import Fit


def _along(**sizes: float) -> np.ndarray:
    return np.array([sizes.get(axis.name, 0.0) for axis in STRUCTURE])


AXES, _BT, _RE = len(STRUCTURE), STRUCTURE.index(quantities.BT), STRUCTURE.index(quantities.RE)
_STEP = 0.3  # in sigmas: a longer one would leave a curved valley, or be cut short by a bound
_PURE_DISTANCE = 0.5  # how far beyond its end of bt a pure disk or bulge is put
# Light that is wrongly counted lies in the wings, so the radii move with the flux.
_STRAY_EFFECT = np.outer(*2 * [_along(re_arcsec=0.7, re_major_arcsec=0.7, flux=1)])
_MISMATCH_EFFECT = np.outer(*2 * [_along(re_arcsec=0.5, re_major_arcsec=0.5, flux=0.25)])
_MISMATCH_EFFECT += np.diag(_along(bt=0.5, re_major_arcsec=0.2, axis_ratio=3.5, flux=0.2)) ** 2
# The renderer's and the tables' own errors.
_FLOOR = np.diag(_along(bt=1e-3, re_arcsec=1e-3, re_major_arcsec=1e-3, axis_ratio=3e-3, flux=5e-4)) ** 2


def reduced(mixture: Gaussians, count: int) -> Gaussians:
    """Merge Gaussians of like bt until `count` at most are left, keeping pure disks and bulges apart."""
    bt = mixture.means[:, _BT]
    groups = np.digitize(bt, np.linspace(0, 1, count - 1))
    return joined([mixture.select(groups == group).merged() for group in np.unique(groups)])


@kernel
def latent_structure(growth: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the point on the latent axes for a target's parameters."""
    parts = np.empty((2, BLOCK))
    for row, start in enumerate((DISK, BULGE)):
        for field, value in enumerate(component_at(values, start, share_of(values, start))):
            parts[row, field] = value
    bt, circle, ellipse, ratio, flux = solve_structure(growth, parts, np.zeros((0, 3)))[:5]
    if not 0 < values[BT] < 1:
        bt += math.copysign(_PURE_DISTANCE, bt - 0.5)
    ratio = min(ratio, 0.999)
    return np.array([bt, math.log(circle), math.log(ellipse), math.log(ratio / (1 - ratio)), math.log(flux)])


@kernel
def _propagate(
    growth: np.ndarray, mean: np.ndarray, covariance: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Carry a Gaussian to the latent axes, by a short step each way along each of its directions."""
    factor, spread, points = cholesky(covariance), np.zeros((AXES, AXES)), np.empty((3, len(mean)))
    for column in range(len(mean)):
        for slot in range(len(mean)):
            for side in range(3):
                value = mean[slot] + (side - 1) * _STEP * factor[slot, column]
                points[side, slot] = min(max(value, low[slot]), high[slot])
        if factor[column, column] > 1e-20:
            below, above = latent_structure(growth, points[0]), latent_structure(growth, points[2])
            for row in range(AXES):
                for other in range(AXES):
                    spread[row, other] += (above[row] - below[row]) * (above[other] - below[other])
    return latent_structure(growth, points[1]), spread / (2 * _STEP) ** 2


def laplace_mixture(fit: Fit) -> Gaussians:
    """Return a Gaussian for each of a fit's solutions."""
    moments = []
    for solution in fit.solutions:
        low, high, bt = fit.prior.low.copy(), fit.prior.high.copy(), solution.mean[BT]
        low[BT], high[BT] = (1e-6, 1 - 1e-6) if 0 < bt < 1 else (bt, bt)
        moments.append(_propagate(sersic.tables().growth, solution.mean, solution.covariance, low, high))
    means, covariances = map(np.array, zip(*moments, strict=True))
    return Gaussians(fit.weights, means, covariances + _FLOOR)


def structure_points(draws: np.ndarray) -> np.ndarray:
    """Return the point on the latent axes for each row of a target's parameters."""
    growth = sersic.tables().growth
    return np.array([latent_structure(growth, values) for values in draws])


def mixture_of_points(points: np.ndarray, count: int) -> Gaussians:
    """Fit at most `count` Gaussians to points on the latent axes, keeping pure disks and bulges apart."""
    bt, parts = points[:, _BT], []
    groups = [group for group in (bt < 0, bt > 1, (bt >= 0) & (bt <= 1)) if group.any()]
    for group in groups:
        # The largest group gets the Gaussians that the others do not need.
        share = count - len(groups) + 1 if group is max(groups, key=np.count_nonzero) else 1
        part = fitted(points[group], bt[group] + 1e-3 * points[group, _RE], share, _FLOOR)
        parts.append(part.scaled(group.mean()))
    return joined(parts)


def widened(mixture: Gaussians, stray: float, mismatch: float) -> Gaussians:
    """Add the errors that no number of pixels averages away.

    A share `stray` of the flux may belong to other sources, and a profile with a `mismatch` is extrapolated.
    """
    extra = min(stray, 0.5) ** 2 * _STRAY_EFFECT + mismatch**2 * _MISMATCH_EFFECT
    return mixture._replace(covariances=mixture.covariances + extra)


def _pooled(mixture: Gaussians) -> Gaussians:
    """Return one Gaussian for a mixture, with pure disks and bulges brought back to the ends of bt."""
    means = mixture.means.copy()
    means[:, _BT] = means[:, _BT].clip(0, 1)
    return mixture._replace(means=means).merged()


def around(values: np.ndarray, reference: Gaussians) -> Gaussians:
    """Return a Gaussian at a target's parameters, as wide as the scatter of `reference` about them."""
    point, (weights, means, covariances) = structure_points(values[None]), _pooled(reference)
    return Gaussians(weights, point, covariances + np.outer(point - means, point - means))


def beside(single: Gaussians, reference: Gaussians) -> Gaussians:
    """Return one profile's posterior, widened by its distance from `reference` and with the bt of that."""
    _, means, covariances = (np.repeat(array, len(reference.weights), 0) for array in single.merged())
    shift = means[0] - _pooled(reference).means[0]
    covariances += np.outer(shift, shift)
    covariances[:, _BT] = covariances[:, :, _BT] = 0
    means[:, _BT], covariances[:, _BT, _BT] = reference.means[:, _BT], reference.covariances[:, _BT, _BT]
    return Gaussians(reference.weights, means, covariances)
