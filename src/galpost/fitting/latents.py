"""From a model's parameters to the latent axes of `quantities.STANDARD`, and then each band's three colours.

Everything here is in the stamps' units: pixels, noises, and degrees from +x towards +y.
"""

import math

import numpy as np

from ..core import quantities
from ..core.jit import kernel
from ..core.quantities import ABSENT, MAGNITUDES_PER_LOG_FLUX, STANDARD
from ..render.structure import solve_structure
from . import model
from .linear import cholesky
from .model import BAND, BULGE, DISK, GAIN, OFFSET_X, RADIUS, SIZE, X, component_at, fluxes_of

BT, RE, RE_MAJOR, RATIO, FLUX, INDEX, ANGLE, DISK_RE, BULGE_RE, NUCLEUS = range(len(STANDARD))
COLOURS = len(STANDARD)
PARTS = ("", "bulge", "disk")
"""Whose colours follow, for each band after the first."""

_STEP = 0.1  # in sigmas: a longer one would leave a curved valley
_PURE_DISTANCE = 0.5  # how far beyond its end of bt a pure disk or bulge is put
_FAINTEST = 1e-6  # of the reference's flux, in noises; keeps an empty band's colour finite


def axes_for(bands: tuple[str, ...]) -> tuple[quantities.Quantity, ...]:
    return (*STANDARD, *(quantities.colour(band, bands[0], part) for band in bands[1:] for part in PARTS))


@kernel
def latent_point(growth: np.ndarray, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the point for a galaxy's parameters, with further `points` of light as in `structure_of`."""
    parts, point = np.empty((2, 7)), np.empty(COLOURS + 3 * ((len(values) - SIZE) // BAND))
    for row, start in enumerate((DISK, BULGE)):
        for field, value in enumerate(component_at(values, start)):
            parts[row, field] = value
    bt, circle, ellipse, ratio, flux, index, angle = solve_structure(growth, parts, points)
    if not 0 < values[model.BT] < 1:
        bt = 0.5 + math.copysign(0.5 + _PURE_DISTANCE, values[model.BT] - 0.5)
    ratio, nucleus = min(ratio, 0.999), fluxes_of(values)[2]
    point[BT], point[RE], point[RE_MAJOR] = bt, math.log(circle), math.log(ellipse)
    point[RATIO], point[FLUX], point[INDEX] = math.log(ratio / (1 - ratio)), math.log(flux), math.log(index)
    point[ANGLE], point[DISK_RE], point[BULGE_RE] = (
        math.degrees(angle),
        values[DISK + RADIUS],
        values[BULGE + RADIUS],
    )
    point[NUCLEUS] = math.log(nucleus / flux) if nucleus > 0 else ABSENT
    _put_colours(point, values)
    return point


@kernel
def _put_colours(point: np.ndarray, values: np.ndarray) -> None:
    bt = min(max(values[model.BT], 0.0), 1.0)
    for band in range(1, (len(values) - X) // BAND):
        first, tint = COLOURS + 3 * (band - 1), values[model.BULGE_TINT + band * BAND]
        whole = math.log(max(values[GAIN + band * BAND], _FAINTEST))
        disk = whole - math.log(1 - bt + bt * math.exp(tint))
        for part, value in enumerate((whole, disk + tint, disk)):
            point[first + part] = MAGNITUDES_PER_LOG_FLUX * value


@kernel
def propagate(
    growth: np.ndarray, mean: np.ndarray, covariance: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Carry a Gaussian within bounds to the latent axes, by a short step along each of its directions."""
    factor, none, middle = cholesky(covariance), np.zeros((0, 3)), np.minimum(np.maximum(mean, low), high)
    centre, stepped = latent_point(growth, middle, none), middle.copy()
    spread = np.zeros((len(centre), len(centre)))
    for column in range(len(mean)):
        if factor[column, column] < 1e-20:
            continue
        for step in (_STEP, -_STEP):
            held = 0.0
            for slot in range(len(mean)):
                wanted = middle[slot] + step * factor[slot, column]
                stepped[slot] = min(max(wanted, low[slot]), high[slot])
                held += abs(stepped[slot] - wanted)
            if held == 0:
                break
        # The factor is triangular, so its later columns leave the galaxy's structure alone.
        change = latent_point(growth, stepped, none) if column < OFFSET_X else centre.copy()
        _put_colours(change, stepped)
        change -= centre
        change[ANGLE] = (change[ANGLE] + 90) % 180 - 90
        for row in range(len(centre)):
            for other in range(len(centre)):
                spread[row, other] += change[row] * change[other] / _STEP**2
    return centre, spread
