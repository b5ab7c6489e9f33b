"""Finding the target and its neighbours with SEP, and cutting the stamp to fit."""

import math
from dataclasses import dataclass

import numpy as np
import sep
from scipy import ndimage

from ..core.cutout import Cutout, window_slices
from ..core.errors import RowError
from ..field.sky import SkyUnits, level_of, noise_ratio, standardised, window_pixels
from ..field.sources import PARTS, bridged, extract
from ..render.profiles import Component

WINDOW = 512
"""The side of the largest square around a target that the fitter looks at."""

_FIRST_WINDOW = 100  # pixels; holds most galaxies' stamps
_STAMP_RADII = 5.0  # half-light radii; hold 88% of a de Vaucouleurs profile's light
_MOST_NEIGHBOURS = 4  # each costs about as much time as the target
_MASK_GROWTH = 1.3  # of an isophote's radius, to cover the wings below it
_FRAGMENT_FLOOR = 0.3  # of a knot's peak; between two galaxies the light dips lower
_LEAST_SPILL = 4e-4  # of the target's flux; less is lost in its error
_GROWTH = 2.0  # the most that neighbours may widen the stamp, which bounds the time


@dataclass(frozen=True)
class Stamp:
    """The pixels to fit, less the sky's level and in units of its typical noise.

    Attributes:
        data: Zero where the cutout is masked.
        sigma: The noise of each pixel that, were it white, would give the sky's scatter over a PSF.
        mask: Bad pixels, and sources that are not fitted.
        origin: The ``(x, y)`` of the first pixel in the cutout.
        position: Where the target was said to be, in the stamp.
        target: A first guess at the target.
        neighbours: First guesses at the sources to fit with it.
        seen_radius: The target's half-light radius as observed, in pixels.
        fwhm: The PSF's width in pixels.
        sky: The level that was subtracted and the unit, among others.
        sky_pixels: How many empty pixels that level rests on.
    """

    data: np.ndarray
    sigma: np.ndarray
    mask: np.ndarray
    origin: tuple[int, int]
    position: tuple[float, float]
    target: Component
    neighbours: list[Component]
    seen_radius: float
    fwhm: float
    sky: SkyUnits
    sky_pixels: int


def cut_stamp(cutout: Cutout, fwhm: float, fit_neighbours: bool) -> Stamp:
    """Return a stamp ten half-light radii wide around the target, from the reference band."""
    size = _FIRST_WINDOW
    while True:
        field = _Field(cutout, size, fwhm)
        wanted = 2 * field.half_side
        if wanted <= 1.2 * size or size >= WINDOW or field.data.shape == cutout.image.shape[1:]:
            return field.stamp(fit_neighbours, noise_ratio(cutout))
        size = min(max(int(1.3 * wanted), 2 * size), WINDOW)


class _Field:
    """The sources in a square around the target."""

    def __init__(self, cutout: Cutout, size: int, fwhm: float) -> None:
        area = window_slices(cutout.image.shape, cutout.x, cutout.y, size)
        self.origin, self.fwhm = (area[1].start, area[0].start), fwhm
        self.x, self.y = cutout.x - self.origin[0], cutout.y - self.origin[1]
        image, self.bad, given = window_pixels(cutout, 0, size)
        if np.count_nonzero(~self.bad) < 25:
            raise RowError("Fewer than 25 usable pixels lie around the target.", "no_data")
        self.data, self.sigma, self.sky = standardised(image, self.bad, given)
        self.filled = bridged(self.data, self.bad)
        self.sources, self.segments = extract(self.filled, PARTS, self.sigma)
        self.members = self._members()
        self.others = np.delete(np.arange(len(self.sources)), self.members)
        self.own = self._pixels_of(self.members)
        self.segments[self.own] = 0
        self.target, self.seen_radius = self._guess_target()
        # A bright galaxy is seen far beyond its half-light radius, and the further, the flatter its wings.
        isophote = math.sqrt(np.count_nonzero(self.own) / math.pi)
        wings = isophote * min(isophote / self.seen_radius / 3, 2)
        self.half_side = max(_STAMP_RADII * self.seen_radius, wings, 3 * fwhm, 10)

    def _pixels_of(self, which: np.ndarray) -> np.ndarray:
        chosen = np.zeros(len(self.sources) + 1, bool)
        chosen[which + 1] = True
        return chosen[self.segments]

    def _members(self) -> np.ndarray:
        """Return the detections that make up the target; none if it was not told apart from its setting."""
        sources = self.sources
        if not len(sources):
            return np.zeros(0, int)
        distance = np.minimum(
            np.hypot(sources["x"] - self.x, sources["y"] - self.y),
            np.hypot(sources["xcpeak"] - self.x, sources["ycpeak"] - self.y),
        )
        near = distance < np.maximum(1.5 * self.fwhm, sources["a"])
        if not near.any():
            return np.zeros(0, int)
        main = int(np.argmin(np.where(near, distance, np.inf)))
        if not sources["flag"][main] & sep.OBJ_MERGED:
            return np.array([main])
        centred = math.hypot(sources["x"][main] - self.x, sources["y"][main] - self.y) < self.fwhm
        x, y = (sources["x"][main], sources["y"][main]) if centred else (self.x, self.y)
        # Deblending shreds arms and knots off a galaxy. Unlike neighbours, they stand on light that runs
        # unbroken through the centre and as far again on the other side.
        along = np.linspace(-1, 1, 25)[:, None]
        path = (y + along * (sources["ycpeak"] - y), x + along * (sources["xcpeak"] - x))
        floor = ndimage.map_coordinates(ndimage.uniform_filter(self.filled, 3), path, order=1).min(0)
        inner = (floor > np.maximum(_FRAGMENT_FLOOR * sources["cpeak"], PARTS.threshold)) & (
            sources["flag"] & sep.OBJ_MERGED > 0
        )
        inner[main] = True
        return np.flatnonzero(inner)

    def _guess_target(self) -> tuple[Component, float]:
        parts = self.sources[self.members]
        if not len(parts):
            return Component(10 * self.fwhm, self.x, self.y, self.fwhm / 2, 1.0, 0.7, 0.0), 0.75 * self.fwhm
        shares = parts["cflux"] / parts["cflux"].sum()
        x, y = shares @ parts["x"], shares @ parts["y"]
        dx, dy = parts["x"] - x, parts["y"] - y
        xx, yy = shares @ (parts["x2"] + dx * dx), shares @ (parts["y2"] + dy * dy)
        outer = 3.5 * math.sqrt(max(xx, yy)) + self.fwhm / 2
        excluded = self.segments > 0
        (radius,), _ = sep.flux_radius(self.filled, [x], [y], [outer], 0.5, mask=excluded, subpix=1)
        radius = min(max(radius, self.fwhm / 2), outer / 2)
        moments = (xx, yy, shares @ (parts["xy"] + dx * dy))
        return self._guess(parts["cflux"].sum(), x, y, moments, radius), radius

    def _guess(self, flux: float, x: float, y: float, moments: tuple[float, ...], seen: float) -> Component:
        """Return the source that roughly has these second moments and half-light radius after the PSF."""
        xx, yy, xy = moments
        middle, split = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
        middle = max(middle - (0.45 * self.fwhm) ** 2, 0.3 * middle)
        ratio = min(math.sqrt(max((middle - split) / (middle + split), 0.1)), 0.85)
        radius = math.sqrt(max(seen**2 - (0.58 * self.fwhm) ** 2, (0.35 * seen) ** 2) / ratio)
        angle = math.atan2(2 * xy, xx - yy) / 2
        return Component(1.15 * max(float(flux), 1.0), x, y, radius, 1.3, ratio, angle)

    def _overlapping(self) -> np.ndarray:
        """Return the neighbours whose light beyond a mask would matter to the target, the worst first."""
        others = self.sources[self.others]
        distance = np.hypot(others["x"] - self.target.x, others["y"] - self.target.y)
        # Outer profiles fall roughly as the inverse cube of the distance.
        spill = others["cflux"] * others["a"] * self.seen_radius**2 / (distance + others["a"]) ** 3
        close = distance < 3 * self.seen_radius + 4 * others["a"]
        chosen = np.flatnonzero(close & (spill > _LEAST_SPILL * self.target.flux))
        return self.others[chosen[np.argsort(-spill[chosen])][:_MOST_NEIGHBOURS]]

    def _covered(self, which: np.ndarray) -> np.ndarray:
        """Return the pixels of some sources, with a margin for their wings."""
        sources = self.sources[which]
        covered = self._pixels_of(which)
        scale = _MASK_GROWTH * np.sqrt(sources["npix"] / (np.pi * sources["a"] * sources["b"]))
        major, minor = sources["a"] * scale + 1, sources["b"] * scale + 1
        sep.mask_ellipse(covered, sources["x"], sources["y"], major, minor, sources["theta"])
        return covered

    def stamp(self, fit_neighbours: bool, scatter: float) -> Stamp:
        fitted = self._overlapping() if fit_neighbours else np.zeros(0, int)
        neighbours = []
        for source in self.sources[fitted]:
            moments = source["x2"], source["y2"], source["xy"]
            seen = 1.05 * math.sqrt(source["a"] * source["b"])
            neighbours.append(self._guess(source["cflux"], source["x"], source["y"], moments, seen))
        half = self.half_side
        spans = [(self.target, half), *((part, self.fwhm + part.radius) for part in neighbours)]
        centres, margins = np.hsplit(np.array([(part.x, part.y, span) for part, span in spans]), [2])
        low = np.maximum((centres - margins).min(0), centres[0] - _GROWTH * half)
        high = np.minimum((centres + margins).max(0), centres[0] + _GROWTH * half)
        (left, bottom), (right, top) = (max(round(v), 0) for v in low), (round(v) + 1 for v in high)
        area = np.s_[bottom:top, left:right]

        hidden = self._covered(np.setdiff1d(self.others, fitted, assume_unique=True))
        hidden &= ~self.own
        empty = ~(hidden | self.bad | self.own | self._covered(fitted))
        rows, columns = np.ogrid[: empty.shape[0], : empty.shape[1]]
        empty &= (columns - self.target.x) ** 2 + (rows - self.target.y) ** 2 > (0.8 * half) ** 2
        level = level_of(self.data, empty)
        target, *neighbours = (p._replace(x=p.x - left, y=p.y - bottom) for p in (self.target, *neighbours))
        return Stamp(
            data=self.data[area] - np.float32(level),
            sigma=self.sigma[area],
            mask=(hidden | self.bad)[area],
            origin=(self.origin[0] + left, self.origin[1] + bottom),
            position=(self.x - left, self.y - bottom),
            target=target,
            neighbours=neighbours,
            seen_radius=self.seen_radius,
            fwhm=self.fwhm,
            sky=self.sky._replace(level=self.sky.level + level * self.sky.unit, scatter=scatter),
            sky_pixels=int(empty.sum()),
        )
