"""The catalogue columns that describe the fitted components, and the way back from them to a model."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.estimator import Column
from .model import ANGLE, BT, BULGE, DISK, FLUX, INDEX, RADIUS, RATIO, SKY, X, Y, share_of
from .optimiser import Solution
from .parameters import SHAPE_NAMES, Units
from .priors import starting_values
from .search import Fit

_COMPONENTS = {"bulge-disk": {"disk": DISK, "bulge": BULGE}, "sersic": {"sersic": DISK}}
_ABOUT = {
    "flux": ("total flux in the image's units", ""),
    SHAPE_NAMES[RADIUS]: ("semi-major half-light radius", "arcsec"),
    SHAPE_NAMES[INDEX]: ("Sersic index", ""),
    SHAPE_NAMES[RATIO]: ("minor-to-major ratio", ""),
    SHAPE_NAMES[ANGLE]: ("position angle, east of north, or from +y towards -x without a WCS", "deg"),
}
_OFFSETS = {"bulge_offset_x": BULGE + X, "bulge_offset_y": BULGE + Y}


def columns_for(profile: str, mcmc: bool) -> tuple[Column, ...]:
    """Return the columns that a fit adds to the posterior's summaries."""
    measured = [
        Column(f"{component}_{name}", f"The {component} component's {about}", unit)
        for component in _COMPONENTS[profile]
        for name, (about, unit) in _ABOUT.items()
    ]
    if profile == "bulge-disk":
        measured += [Column(name, "The bulge's centre less the disk's", "pix") for name in _OFFSETS]
    measured += [
        Column("fit_x", "Column of the fitted centre in the image, counted from 0", "pix", "float64"),
        Column("fit_y", "Row of the fitted centre in the image, counted from 0", "pix", "float64"),
        Column("sky", "Sky level in a pixel, in the image's units", dtype="float64"),
    ]
    errors = [
        Column(f"{column.name}_std", f"Uncertainty of {column.name}", column.unit) for column in measured
    ]
    sampling = [
        Column("mcmc_rhat", "Largest split R-hat among the quantities"),
        Column("mcmc_effective_size", "Least effective number of draws among the quantities"),
    ]
    return (
        *(column for pair in zip(measured, errors, strict=True) for column in pair),
        Column("reduced_chi2", "Chi-square of the residual image for each degree of freedom"),
        Column(
            "mismatch", "Scatter of the galaxy about the model beyond the noise, as a fraction of its light"
        ),
        Column("iterations", "Evaluations of the derivatives, over all starts", dtype="int32"),
        Column("fitted_neighbours", "Sources fitted along with the target", dtype="int32"),
        Column("fit_method", "The profile, or the preset", dtype="string"),
        *(sampling if mcmc else ()),
    )


def describe(profile: str, fit: Fit, centring: Solution, units: Units) -> dict[str, float]:
    """Return the most probable solution's parameters, and the posterior's scatter about each.

    `centring` is the solution in which the centre was free.
    """
    best, sky, row = fit.best, units.stamp.sky, {}
    means = np.array([solution.mean for solution in fit.solutions])
    covariances = np.array([solution.covariance for solution in fit.solutions])
    squares = covariances.diagonal(0, 1, 2) + (means - best) ** 2

    def put(name: str, value: float, scatter: float) -> None:
        row[name], row[f"{name}_std"] = value, scatter

    for component, start in _COMPONENTS[profile].items():
        shares, share = np.array([share_of(mean, start) for mean in means]), share_of(best, start)
        fluxes, flux = np.exp(means[:, FLUX]), share * math.exp(best[FLUX])
        slopes = ((shares > 0) & (shares < 1)) * (1 if start == BULGE else -1)
        variances = shares**2 * covariances[:, FLUX, FLUX] + slopes**2 * covariances[:, BT, BT]
        variances += 2 * shares * slopes * covariances[:, FLUX, BT]
        scatter = math.sqrt(abs(fit.weights @ (fluxes**2 * variances + (fluxes * shares - flux) ** 2)))
        put(f"{component}_flux", flux * sky.unit, scatter * sky.unit)
        # A component with no light has no shape.
        weights = fit.weights * (shares > 0)
        block = best[start:] if share else best * np.nan
        scatters = np.sqrt(weights @ squares / weights.sum())[start:] if share else block
        radius, n = math.exp(block[RADIUS]) * units.cutout.pixel_scale, math.exp(block[INDEX])
        shape = {RADIUS: radius, INDEX: n, RATIO: block[RATIO], ANGLE: units.position_angle(block[ANGLE])}
        for (slot, value), rate in zip(shape.items(), (radius, n, 1, 180 / math.pi), strict=True):
            put(f"{component}_{SHAPE_NAMES[slot]}", value, scatters[slot] * rate)
    scatters = np.sqrt(fit.weights @ squares)
    for name, slot in _OFFSETS.items():
        put(name, best[slot], scatters[slot])
    for name, slot, origin in zip(("fit_x", "fit_y"), (X, Y), units.origin, strict=True):
        put(name, best[slot] + origin, math.sqrt(centring.covariance[slot, slot]))
    put("sky", sky.level + best[SKY] * sky.unit, scatters[SKY] * sky.unit)
    return row


def values_of(profile: str, row: Mapping[str, Any], units: Units) -> np.ndarray:
    """Return the parameters that `describe` gave a row for."""
    values, components = starting_values(units.stamp.target, []), _COMPONENTS[profile]
    total = sum(row[f"{component}_flux"] for component in components)
    values[FLUX], values[SKY] = units.to_slot(FLUX, total), units.to_slot(SKY, row["sky"])
    values[[X, Y]] = np.subtract((row["fit_x"], row["fit_y"]), units.origin)
    for component, start in components.items():
        for slot, name in SHAPE_NAMES.items() if row[f"{component}_flux"] > 0 else ():
            values[start + slot] = units.to_slot(start + slot, row[f"{component}_{name}"])
    if "bulge" in components:
        values[[BT, *_OFFSETS.values()]] = row["bulge_flux"] / total, *(row[name] for name in _OFFSETS)
    return values
