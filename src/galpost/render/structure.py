"""The catalogue's quantities for a galaxy that is made of known components."""

import math
from collections.abc import Sequence

import numpy as np

from ..core.jit import kernel
from . import sersic
from .profiles import Component

_SPOKES = 24
NO_POINTS = np.zeros((0, 3))


def structure_of(disk: Component, bulge: Component, points: np.ndarray = NO_POINTS) -> np.ndarray:
    """Return the values of `quantities.STRUCTURE`, with radii in pixels.

    Args:
        disk: Either component may have no flux. They are taken to share one centre.
        bulge: Its share of the total is ``bt``.
        points: Further light of the disk, as rows of x and y offsets from the centre and a signed flux.
    """
    return solve_structure(sersic.tables().growth, np.array((disk, bulge), float), points)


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
    twist = (bulge_angle - disk_angle + np.pi / 2) % np.pi - np.pi / 2
    circle = solve_half_light(table, components, points, 1.0, 0.0)
    ellipse = solve_half_light(table, components, points, axis_ratio, disk_angle + bt * twist)
    return np.array([bt, circle, ellipse, axis_ratio, flux])


def half_light_radius(
    components: Sequence[Component], points: np.ndarray, axis_ratio: float, angle: float
) -> float:
    """Return the semi-major axis of the ellipse of this shape that holds half of concentric light."""
    return solve_half_light(sersic.tables().growth, np.array(components), points, axis_ratio, angle)


@kernel
def solve_half_light(
    table: np.ndarray, components: np.ndarray, points: np.ndarray, axis_ratio: float, angle: float
) -> float:
    """Do the work of `half_light_radius`, with each `Component` as a row of an array."""
    cos, sin = math.cos(angle), math.sin(angle)
    # Each component is cut into spokes of equal light. Along one, the aperture's radius is a fixed multiple
    # of the component's own, so the growth curve gives the light inside.
    stretch = np.empty((len(components), _SPOKES))
    curves = [sersic.curve_for(table, part[4]) for part in components]
    total = 0.0
    for index in range(len(components)):
        flux, _, _, radius, _, flattening, direction = components[index]
        total += flux
        turn_cos, turn_sin = math.cos(direction - angle), math.sin(direction - angle)
        for spoke in range(_SPOKES):
            azimuth = (spoke + 0.5) * math.pi / _SPOKES
            u, v = radius * math.cos(azimuth), radius * flattening * math.sin(azimuth)
            along, across = u * turn_cos - v * turn_sin, (u * turn_sin + v * turn_cos) / axis_ratio
            stretch[index, spoke] = 1 / max(along**2 + across**2, 1e-20)
    distances = np.empty(len(points))
    for index in range(len(points)):
        x, y, flux = points[index]
        distances[index] = (x * cos + y * sin) ** 2 + ((y * cos - x * sin) / axis_ratio) ** 2
        total += flux
    low, high = 1e-8, 1e8
    for _ in range(22):
        square, inside = math.sqrt(low * high), 0.0
        for index in range(len(components)):
            curve, share = curves[index], components[index, 0] / _SPOKES
            for spoke in range(_SPOKES):
                inside += share * sersic.look_up(curve, square * stretch[index, spoke])
        for index in range(len(points)):
            inside += points[index, 2] if distances[index] < square else 0.0
        low, high = (square, high) if inside < total / 2 else (low, square)
    return (low * high) ** 0.25
