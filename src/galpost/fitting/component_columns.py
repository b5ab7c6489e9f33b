"""The catalogue columns that describe the fitted components, and the way back from them to a model."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from ..core.estimator import Column
from ..core.jit import kernel
from ..core.quantities import STANDARD
from .band import BandFit
from .model import (
    ANGLE,
    BT,
    BULGE,
    DISK,
    FLUX,
    GAIN,
    INDEX,
    NUCLEUS,
    OFFSET_X,
    OFFSET_Y,
    PSF,
    RADIUS,
    RATIO,
    SIZE,
    SKY,
    X,
    Y,
    fluxes_of,
    single_profile,
)
from .parameters import SHAPE_NAMES, Units
from .search import Fit
from .seeing import MODE_COLUMNS, MODES

_COMPONENTS = {"bulge-disk": {"disk": DISK, "bulge": BULGE}, "sersic": {"sersic": DISK}}
_ABOUT = {
    "flux": ("total flux in the image's units", ""),
    SHAPE_NAMES[RADIUS]: ("semi-major half-light radius", "arcsec"),
    SHAPE_NAMES[INDEX]: ("Sersic index", ""),
    SHAPE_NAMES[RATIO]: ("minor-to-major ratio", ""),
    SHAPE_NAMES[ANGLE]: ("position angle, east of north, or from +y towards -x without a WCS", "deg"),
}
_OFFSETS = {"bulge_offset_x": OFFSET_X, "bulge_offset_y": OFFSET_Y}
_PSF_CHANGES = {name: slot for slot, name in enumerate(MODE_COLUMNS, PSF)}


@cache
def _named(component: str, field: str) -> str:
    """Return a component's column, which yields its plain name to a quantity of the posterior."""
    name = f"{component}_{field}"
    return "fit_" * any(axis.name == name for axis in STANDARD) + name


def columns_for(profile: str, mcmc: bool, bands: tuple[str, ...]) -> tuple[Column, ...]:
    """Return the columns that a fit adds to the posterior's summaries."""
    measured = [
        Column(_named(component, name), f"The best {component} component's {about}", unit)
        for component in _COMPONENTS[profile]
        for name, (about, unit) in _ABOUT.items()
    ]
    measured.append(Column("nucleus_flux", "The best nucleus's flux in the image's units"))
    if profile == "bulge-disk":
        measured += [Column(name, "The bulge's centre less the disk's", "pix") for name in _OFFSETS]
    measured += [
        Column("fit_x", "Column of the fitted centre in the image, counted from 0", "pix", "float64"),
        Column("fit_y", "Row of the fitted centre in the image, counted from 0", "pix", "float64"),
        *(
            Column(name, f"Fitted change in the PSF's {mode}")
            for name, mode in zip(_PSF_CHANGES, MODES, strict=True)
        ),
        Column("sky", "Sky level in a pixel, in the image's units", dtype="float64"),
        *(
            Column(f"fit_flux_{band}", f"The best model's flux in {band}, in that image's units")
            for band in bands[1:]
        ),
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


@kernel
def _flux_scatters(
    means: np.ndarray, covariances: np.ndarray, weights: np.ndarray, best: np.ndarray
) -> np.ndarray:
    """Return the posterior's scatter about the best fluxes of disk, bulge, nucleus and host."""
    squares, slopes, slots = np.zeros(4), np.empty((SIZE, 4)), (FLUX, BT, NUCLEUS, GAIN)
    for index, mean in enumerate(means):
        here = _four_fluxes(mean)
        squares += weights[index] * (here - _four_fluxes(best)) ** 2
        for slot in slots:
            stepped = mean.copy()
            stepped[slot] += 1e-7
            for part, flux in enumerate(_four_fluxes(stepped)):
                slopes[slot, part] = (flux - here[part]) / 1e-7
        for slot in slots:
            for other in slots:
                squares += weights[index] * covariances[index, slot, other] * slopes[slot] * slopes[other]
    return np.sqrt(np.abs(squares))


@kernel
def _four_fluxes(values: np.ndarray) -> np.ndarray:
    disk, bulge, nucleus = fluxes_of(values)
    return np.array([disk, bulge, nucleus, disk + bulge])


def describe(profile: str, fit: Fit, bands: list[BandFit], names: tuple[str, ...]) -> dict[str, float]:
    """Return the most probable solution's parameters, and the posterior's scatter about each."""
    units, row = Units(bands[0].stamp), {}
    best, sky = fit.best, units.stamp.sky
    means = np.array([solution.mean for solution in fit.solutions])
    covariances = np.array([solution.covariance for solution in fit.solutions])
    offsets = means - best
    angles = [DISK + ANGLE, BULGE + ANGLE]
    offsets[:, angles] = (offsets[:, angles] + np.pi / 2) % np.pi - np.pi / 2
    squares = covariances.diagonal(0, 1, 2) + offsets**2

    def put(name: str, value: float, scatter: float) -> None:
        row[name], row[f"{name}_std"] = value, scatter

    def fluxes_in(band: BandFit) -> np.ndarray:
        slots = band.slots
        scatters = _flux_scatters(
            means.take(slots, 1), covariances.take(slots, 1).take(slots, 2), fit.weights, best[slots]
        )
        return band.stamp.sky.unit * np.column_stack([_four_fluxes(best[slots]), scatters])

    fluxes = fluxes_in(bands[0])
    for (component, start), (flux, scatter) in zip(_COMPONENTS[profile].items(), fluxes, strict=False):
        put(f"{component}_flux", flux, scatter)
        # A component with no light has no shape.
        weights = fit.weights * (means[:, BT] > 0 if start == BULGE else means[:, BT] < 1)
        block = best[start:] if flux else best * np.nan
        scatters = np.sqrt(weights @ squares / weights.sum())[start:] if flux else block
        radius, n = math.exp(block[RADIUS]) * units.stamp.cutout.pixel_scale, math.exp(block[INDEX])
        shape = {RADIUS: radius, INDEX: n, RATIO: block[RATIO], ANGLE: units.position_angle(block[ANGLE])}
        for (slot, value), rate in zip(shape.items(), (radius, n, 1, 180 / math.pi), strict=True):
            put(_named(component, SHAPE_NAMES[slot]), value, scatters[slot] * rate)
    put("nucleus_flux", *fluxes[2])
    for name, band in zip(names[1:], bands[1:], strict=True):
        put(f"fit_flux_{name}", *fluxes_in(band)[3])
    scatters = np.sqrt(fit.weights @ squares)
    for name, slot in (_OFFSETS | _PSF_CHANGES).items():
        put(name, best[slot], scatters[slot])
    for name, slot, origin in zip(("fit_x", "fit_y"), (X, Y), units.origin, strict=True):
        put(name, best[slot] + origin, scatters[slot])
    put("sky", sky.level + best[SKY] * sky.unit, scatters[SKY] * sky.unit)
    return row


def values_of(profile: str, row: Mapping[str, Any], units: Units) -> np.ndarray:
    """Return the reference band's parameters that `describe` gave a row for."""
    values, components = single_profile(units.stamp.target), _COMPONENTS[profile]
    host, nucleus = sum(row[f"{component}_flux"] for component in components), row.get("nucleus_flux", 0.0)
    values[FLUX], values[NUCLEUS] = units.to_slot(FLUX, host + nucleus), nucleus / (host + nucleus)
    values[SKY], values[[X, Y]] = (
        units.to_slot(SKY, row["sky"]),
        np.subtract((row["fit_x"], row["fit_y"]), units.origin),
    )
    values[PSF:GAIN] = [row.get(name, 0.0) for name in _PSF_CHANGES]
    for component, start in components.items():
        for slot, name in SHAPE_NAMES.items() if row[f"{component}_flux"] > 0 else ():
            value = row.get(_named(component, name), row.get(f"{component}_{name}"))
            values[start + slot] = units.to_slot(start + slot, value)
    if "bulge" in components:
        values[[BT, *_OFFSETS.values()]] = row["bulge_flux"] / host, *(row[name] for name in _OFFSETS)
    return values
