"""The catalogue's quantities for a galaxy that is made of known components."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.jit import kernel
from . import sersic
from .profiles import Component

_SPOKES = 24
_AZIMUTHS = np.exp(1j * (np.arange(_SPOKES) + 0.5) * np.pi / _SPOKES)
_PRECISION = 3e-6  # in the logarithm of a squared radius: about that of the tables
NO_POINTS = np.zeros((0, 3))


class Structure(NamedTuple):
    """A whole galaxy, with radii in pixels and `angle` in radians from +x towards +y."""

    bt: float
    radius: float
    major_radius: float
    axis_ratio: float
    flux: float
    sersic_n: float
    angle: float


def structure_of(disk: Component, bulge: Component, points: np.ndarray = NO_POINTS) -> Structure:
    """Measure the light of a galaxy as the catalogue's quantities are defined.

    Args:
        disk: Either component may have no flux. They are taken to share one centre.
        bulge: Its share of the total is ``bt``.
        points: Further light of the disk, as rows of x and y offsets from the centre and a signed flux.
    """
    return Structure(*solve_structure(sersic.tables().growth, np.array((disk, bulge), float), points))


@kernel
def solve_structure(table: np.ndarray, components: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Do the work of `structure_of`, with the disk and the bulge as the rows of an array."""
    disk_flux, _, _, _, _, disk_ratio, disk_angle = components[0]
    bulge_flux, _, _, _, _, bulge_ratio, bulge_angle = components[1]
    flux = disk_flux + bulge_flux
    for point in points:
        flux += point[2]
    bt = bulge_flux / flux
    axis_ratio = (1 - bt) * disk_ratio + bt * bulge_ratio
    angle = disk_angle + bt * ((bulge_angle - disk_angle + np.pi / 2) % np.pi - np.pi / 2)
    circle = solve_radii(table, components, points, 1.0, 0.0, np.array([0.5]))[0]
    inner, half, outer = solve_radii(table, components, points, axis_ratio, angle, np.array([0.2, 0.5, 0.8]))
    return np.array([bt, circle, half, axis_ratio, flux, _index_for(table, outer / inner), angle])


@kernel
def _index_for(table: np.ndarray, concentration: float) -> float:
    """Return the Sérsic index at which the radii holding 80% and 20% of the light have this ratio."""
    low, high, wanted = 0, len(table) - 1, math.log(concentration)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if _log_concentration(table[middle]) < wanted else (low, middle)
    # The ratio's logarithm is nearly a power of the index, which also extends the table's ends.
    below, above = _log_concentration(table[low]), _log_concentration(table[high])
    return sersic.index_of_row(low + math.log(max(wanted, 0.3) / below) / math.log(above / below))


@kernel
def _log_concentration(growth: np.ndarray) -> float:
    return (math.log(sersic.argument_at(growth, 0.8)) - math.log(sersic.argument_at(growth, 0.2))) / 2


def half_light_radius(
    components: Sequence[Component], points: np.ndarray, axis_ratio: float, angle: float
) -> float:
    """Return the semi-major axis of the ellipse of this shape that holds half of concentric light."""
    table = sersic.tables().growth
    return float(solve_radii(table, np.array(components), points, axis_ratio, angle, np.array([0.5]))[0])


@kernel
def solve_radii(
    table: np.ndarray,
    components: np.ndarray,
    points: np.ndarray,
    axis_ratio: float,
    angle: float,
    shares: np.ndarray,
) -> np.ndarray:
    """Return the semi-major axes of the ellipses that hold these shares of the light."""
    cos, sin = math.cos(angle), math.sin(angle)
    # Each component is cut into spokes of equal light. Along one, the aperture's radius is a fixed multiple
    # of the component's own, so the growth curve gives the light inside.
    stretch = np.empty((len(components), _SPOKES))
    curves = [sersic.curve_for(table, part[4]) for part in components]
    total = typical = 0.0
    for index in range(len(components)):
        flux, _, _, radius, _, flattening, direction = components[index]
        total, typical = total + flux, typical + flux * radius**2
        turn_cos, turn_sin = math.cos(direction - angle), math.sin(direction - angle)
        for spoke in range(_SPOKES):
            u, v = radius * _AZIMUTHS[spoke].real, radius * flattening * _AZIMUTHS[spoke].imag
            along, across = u * turn_cos - v * turn_sin, (u * turn_sin + v * turn_cos) / axis_ratio
            stretch[index, spoke] = 1 / max(along**2 + across**2, 1e-20)
    distances, guess = np.empty(len(points)), math.log(max(typical / total, 1e-8))
    for index in range(len(points)):
        x, y, flux = points[index]
        distances[index] = (x * cos + y * sin) ** 2 + ((y * cos - x * sin) / axis_ratio) ** 2
        total += flux
    radii = np.empty(len(shares))
    for which, wanted in enumerate(shares):
        # The logit of the light inside is nearly straight in the logarithm of the squared radius, so secants
        # find it quickly. Halving takes over where they leave the bracket, or stall on a point's step.
        low, high, goal = -18.4, 23.0, math.log(wanted / (1 - wanted))
        place, slope, before, missed = guess + goal / 0.8, 0.8, np.nan, np.nan
        for attempt in range(40):
            square, inside = math.exp(place), 0.0
            for index in range(len(components)):
                curve, share = curves[index], components[index, 0] / _SPOKES
                for spoke in range(_SPOKES if share else 0):
                    inside += share * sersic.look_up(curve, square * stretch[index, spoke])
            for index in range(len(points)):
                inside += points[index, 2] if distances[index] < square else 0.0
            inside = min(max(inside / total, 1e-6), 1 - 1e-6)
            miss = math.log(inside / (1 - inside)) - goal
            low, high = (place, high) if miss < 0 else (low, place)
            if (miss - missed) / (place - before) > 0:
                slope = (miss - missed) / (place - before)
            before, missed, place = place, miss, place - miss / slope
            if abs(miss) < _PRECISION or high - low < _PRECISION:
                break
            if not low < place < high or attempt > 10:
                place = (low + high) / 2
        radii[which] = math.exp(min(max(place, low), high) / 2)
    return radii
