"""The parameters as users know them: their names and units, and the limits that users set on them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.cutout import Cutout
from ..core.errors import RequestError
from ..render.sersic import INDEX_RANGE
from .detection import Stamp
from .model import ANGLE, BT, BULGE, DISK, FLUX, INDEX, RADIUS, RATIO, SKY, X, Y

Limits = Mapping[str, tuple[float, float]]

SHAPE_NAMES = {RADIUS: "re_major_arcsec", INDEX: "n", RATIO: "axis_ratio", ANGLE: "angle_deg"}
_NORTH_UP = np.array([[-1.0, 0.0], [0.0, 1.0]])
_ANY, _POSITIVE = (-math.inf, math.inf), (1e-300, math.inf)
_IN_WORDS = {_ANY: "finite", _POSITIVE: "finite and above 0"}
_SHAPE_RANGES = {RADIUS: _POSITIVE, INDEX: INDEX_RANGE, RATIO: (0.01, 1.0), ANGLE: (-360.0, 360.0)}


def _shape(component: str, start: int) -> dict[str, tuple[int, tuple[float, float]]]:
    return {f"{component}_{name}": (start + i, _SHAPE_RANGES[i]) for i, name in SHAPE_NAMES.items()}


_SHARED = {
    "flux": (FLUX, _POSITIVE),
    "offset_x": (X, _ANY),
    "offset_y": (Y, _ANY),
    "sky": (SKY, _ANY),
}
PARAMETERS = {
    "bulge-disk": {
        **_SHARED,
        "bt": (BT, (0.0, 1.0)),
        **_shape("disk", DISK),
        **_shape("bulge", BULGE),
        "bulge_offset_x": (BULGE + X, _ANY),
        "bulge_offset_y": (BULGE + Y, _ANY),
    },
    "sersic": {**_SHARED, **_shape("sersic", DISK)},
}
"""What can be fixed or bounded, for each profile: its slot, and the range allowed."""


def checked_limits(profile: str, fix: Mapping[str, float], bounds: Limits) -> dict[str, tuple[float, float]]:
    """Return fixed values and bounds as one mapping, in which a fixed value is a range of no width."""
    known = PARAMETERS[profile]
    if both := sorted(fix.keys() & bounds.keys()):
        raise RequestError(f"{both[0]} is both fixed and bounded. Choose one.")
    limits = {}
    for name, ends in {**{name: (value, value) for name, value in fix.items()}, **bounds}.items():
        if name not in known:
            raise RequestError(f"{profile} has no parameter {name!r}. Choose from {', '.join(known)}.")
        try:
            low, high = map(float, ends)
        except (TypeError, ValueError):
            given, wanted = (fix[name], "a number") if name in fix else (ends, "a pair (low, high)")
            raise RequestError(f"{name} needs {wanted}, but got {given!r}.") from None
        least, most = known[name][1]
        if not (math.isfinite(low) and math.isfinite(high) and least <= low <= high <= most):
            span = _IN_WORDS.get((least, most), f"from {least} to {most}")
            got = f"{low:g}" if name in fix else f"{low:g} to {high:g}"
            raise RequestError(f"{name} must be {span}, with the lower bound first, but got {got}.")
        limits[name] = (low, high)
    return limits


@dataclass(frozen=True)
class Units:
    """Converts between a stamp's parameters and the catalogue's."""

    cutout: Cutout
    stamp: Stamp

    @property
    def origin(self) -> tuple[int, int]:
        """The ``(x, y)`` of the stamp's first pixel in the file."""
        return self.cutout.origin[0] + self.stamp.origin[0], self.cutout.origin[1] + self.stamp.origin[1]

    @property
    def _to_sky(self) -> np.ndarray:
        return _NORTH_UP if self.cutout.sky_matrix is None else self.cutout.sky_matrix

    def position_angle(self, angle: float) -> float:
        """Return degrees east of north in [-90, 90), or from +y towards -x if there is no WCS."""
        east, north = self._to_sky @ (math.cos(angle), math.sin(angle))
        return (math.degrees(math.atan2(east, north)) + 90) % 180 - 90

    def to_slot(self, slot: int, value: float) -> float:
        """Return the value in the parameter vector for a value in the catalogue's units."""
        sky = self.stamp.sky
        if slot == SKY:
            return (value - sky.level) / sky.unit
        if slot == FLUX:
            return math.log(value / sky.unit)
        if slot in (X, Y):
            return self.stamp.position[slot - X] + value
        if slot % BULGE == RADIUS:
            return math.log(value / self.cutout.pixel_scale)
        if slot % BULGE == ANGLE:
            angle = math.radians(value)
            x, y = np.linalg.solve(self._to_sky, (math.sin(angle), math.cos(angle)))
            return math.atan2(y, x)
        return math.log(value) if slot % BULGE == INDEX else value

    def slot_limits(self, profile: str, limits: Limits) -> dict[int, tuple[float, float]]:
        """Return those of the limits that concern a profile, by slot."""
        converted = {}
        for name in limits.keys() & PARAMETERS[profile].keys():
            slot, (low, high) = PARAMETERS[profile][name][0], limits[name]
            if name.endswith(SHAPE_NAMES[ANGLE]):
                middle, half = self.to_slot(slot, (low + high) / 2), math.radians(high - low) / 2
                converted[slot] = (middle - half, middle + half)
            else:
                converted[slot] = (self.to_slot(slot, low), self.to_slot(slot, high))
        return converted
