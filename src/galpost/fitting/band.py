"""One band's part in a fit: its cells, with everything but the target folded into their noise.

The sky's ripples, stray sources and the galaxy's lumps add variance. Errors of the neighbours' fits, and
patterns that span a whole ring of the galaxy, are linear terms that are marginalised exactly.
"""

import math

import numpy as np

from ..render import sersic
from .canvas import Canvas, canvas_for, peak_near
from .cells import cells_of
from .likelihood import Observation
from .model import (
    DISK,
    FLUX,
    GAIN,
    PSF,
    SIZE,
    SKY,
    X,
    Y,
    component_at,
    draw_derivatives,
    draw_light,
    single_profile,
    slots_of,
)
from .roughness import USUAL_MISMATCH, USUAL_RIPPLE, patch_side, patches_about, roughness_of
from .seeing import AssumedPsf
from .stamp import Stamp

_NOTICEABLE = 0.4  # in sigmas; a smaller effect of the PSF's errors is left out
_NEIGHBOUR_MISMATCH = 0.06  # a neighbour gets only one profile, so it fits worse than the target
# How far each of a neighbour's fitted parameters may still be from the truth.
_NEIGHBOUR_DOUBTS = {FLUX: 0.25, DISK: 0.35, DISK + 1: 0.35, DISK + 2: 0.15, DISK + 3: 0.35, X: 0.75, Y: 0.75}
PATTERNED = 0.05
"""With more mismatch than this, a galaxy is taken to have arms and knots."""
_RING_SHARE, _LOPSIDED_SHARE, _ARM_SHARE = (
    0.25,
    0.6,
    1.3,
)  # of the mismatch: a disk's strongest pattern is two arms
_SETTLED = 0.25  # a change of the weights' logarithm by less than this moves no result
# A source is as likely a knot as not where a galaxy this lumpy is this many noises bright. It can hardly be
# one if it outshines a whole patch by more than the last.
_KNOTTY_MISMATCH, _KNOTTY_BRIGHTNESS, _BRIGHTEST_KNOT = 0.15, 2.0, 2.0


class BandFit:
    """Builds a band's `observation`, each time from the fit before. Values are the whole vector's."""

    def __init__(self, stamp: Stamp, psf: AssumedPsf, number: int = 0, roam: float = 1.0) -> None:
        self.stamp, self.psf, self.slots, self.roam = stamp, psf, slots_of(number), roam
        self.cells = cells = cells_of(stamp)
        self.peak = peak_near(stamp, stamp.target.x, stamp.target.y)
        self._has_modes = psf.errors.max() * self.peak * stamp.fwhm > 2 * _NOTICEABLE
        self._edges = cells.columns, cells.rows
        self.canvas = canvas_for(stamp.target, stamp, psf, self._edges, self._has_modes, roam)
        self.neighbour_canvases = [
            canvas_for(part, stamp, psf, self._edges, False) for part in stamp.neighbours
        ]
        self.neighbours = np.zeros((0, SIZE))
        self.neighbour_light = np.zeros_like(cells.data)
        self._noise, self._neighbour_terms = cells.variance, np.zeros((0, len(cells.data)), np.float32)
        self._ripple = USUAL_RIPPLE

    @property
    def sky_width(self) -> float:
        """The uncertainty of the sky's level under the target."""
        # It was measured around the stamp, where the ripples differ and a bulge's wings still reach.
        pixels = max(self.stamp.sky_pixels, 1)
        return math.hypot(
            2 * self._ripple / self.stamp.data.size**0.25, pixels**-0.5, 0.1 * self._flux / pixels
        )

    def scene(self) -> tuple[Observation, np.ndarray]:
        """Return the observation of the target and its neighbours together, and their first guesses."""
        stamp, cells = self.stamp, self.cells
        start = np.array([single_profile(part) for part in (stamp.target, *stamp.neighbours)])
        start[0, PSF:GAIN] = self.psf.means
        self._flux = stamp.target.flux if self.slots[X] == X else 0.0
        side = patch_side(np.hypot(cells.x - stamp.target.x, cells.y - stamp.target.y), stamp.fwhm)
        variance = (
            cells.variance
            + 3 * USUAL_RIPPLE**2 * side
            + (USUAL_MISMATCH * side * np.maximum(cells.data - 3, 0)) ** 2
        )
        sources = list(
            zip([self.canvas, *self.neighbour_canvases], np.arange(start.size).reshape(-1, SIZE), strict=True)
        )
        weights = np.sqrt(cells.counts / variance)
        return Observation(
            sources, cells.data, weights, np.zeros((1, len(weights)), np.float32)
        ), start.ravel()

    def settle(self, scene: np.ndarray) -> None:
        """Take the fit of the `scene`: subtract its neighbours, and lay the patches about its target."""
        stamp, cells, own, self.neighbours = (
            self.stamp,
            self.cells,
            scene[:SIZE],
            scene[SIZE:].reshape(-1, SIZE),
        )
        target = component_at(own, DISK)
        self._flux = target.flux
        if math.hypot(target.x - stamp.target.x, target.y - stamp.target.y) > 1:
            self.canvas = canvas_for(target, stamp, self.psf, self._edges, self._has_modes, self.roam)
        if len(self.neighbours):
            free, doubts = np.zeros(SIZE, bool), np.array([*_NEIGHBOUR_DOUBTS.values()], np.float32)[:, None]
            free[list(_NEIGHBOUR_DOUBTS)] = True
            pairs = zip(self.neighbour_canvases, self.neighbours, strict=True)
            rows = np.array(
                [draw_derivatives(canvas, sersic.tables(), values, free) for canvas, values in pairs]
            )
            self.neighbour_light, self._neighbour_terms = rows[:, -1].sum(0), np.vstack(rows[:, :-1] * doubts)
            self._noise = (
                cells.variance + (max(stamp.fwhm, 3) * _NEIGHBOUR_MISMATCH * self.neighbour_light) ** 2
            )
        # The patches follow the isophotes, roughly.
        along = complex(*stamp.matrix @ (math.cos(target.angle), math.sin(target.angle)))
        major, blur = target.radius * abs(along), stamp.fwhm / 2
        squeeze = math.sqrt(max(math.hypot(major * target.axis_ratio, blur) / math.hypot(major, blur), 0.4))
        self._offsets = cells.x - np.float32(target.x) + 1j * (cells.y - np.float32(target.y))
        turned = self._offsets * (along.conjugate() / abs(along))
        self._patches = patches_about(turned.real * squeeze + 1j / squeeze * turned.imag, stamp.fwhm)
        self._observe(1 / np.sqrt(self._noise), self._neighbour_terms, self.cells.counts)
        self.review(own, hope=0.5)

    def _observe(self, weights: np.ndarray, terms: np.ndarray, counts: np.ndarray) -> None:
        weights = weights * np.sqrt(counts)
        templates = np.zeros((1, len(weights)), np.float32)
        if len(terms):
            weighted = terms * weights
            products = (weighted @ weighted.T).astype(float)
            products += np.diag(1 + 1e-5 * products.diagonal())
            self._whitener = np.linalg.inv(np.linalg.cholesky(products)).astype(np.float32)
            templates = self._whitener @ weighted
        data = self.cells.data - self.neighbour_light
        self.observation = Observation([(self.canvas, self.slots)], data, weights, templates)

    def measure(self, own: np.ndarray, hope: float = 1.0) -> None:
        """Set `light` and `roughness` for this band's parameters."""
        before = self.observation
        self.light = draw_light(self.canvas, own)
        residual = before.data - self.light - np.float32(own[SKY])
        if count := len(self._neighbour_terms):
            amounts = self._whitener.T @ (before.templates @ (residual * before.weights))
            residual -= amounts[:count] @ self._neighbour_terms
        self.roughness = roughness_of(
            self._patches.number, self.cells.counts, self._noise, self.light, residual, hope
        )

    def review(self, own: np.ndarray, hope: float = 1.0) -> bool:
        """Weigh the cells by what the residuals of this band's parameters show. Say whether that matters."""
        self.measure(own, hope)
        before, counts, light, roughness = self.observation, self.cells.counts, self.light, self.roughness
        count, self._ripple = len(self._neighbour_terms), roughness.ripple
        weights = (self._noise + roughness.variance) ** -0.5
        patterned = hope == 1 and roughness.mismatch > PATTERNED
        if hope == 1 and (not patterned or len(before.templates) > max(count, 1)):
            say = light * before.weights
            change = np.log((weights * np.sqrt(counts) + 1e-20) / (before.weights + 1e-20))
            if abs(say) @ change**2 < _SETTLED**2 * abs(say).sum():
                return False
        terms = np.vstack([self._neighbour_terms, self._arms(light)]) if patterned else self._neighbour_terms
        self._observe(weights, terms, counts)
        return True

    def weigh_evenly(self) -> None:
        """Give the cells the relative weights of ordinary least squares, and as much weight in sum as now."""
        power, sky = self.light**2 * self.cells.counts, self._noise
        level = (self.light**2 @ self.observation.weights**2 + 1e-20) / ((power / sky).sum() + 1e-20)
        self._observe(np.sqrt(np.float32(level) / sky), self._neighbour_terms, self.cells.counts)

    def _arms(self, light: np.ndarray) -> np.ndarray:
        """Return rings, lopsidedness and pairs of arms at each radius where they could be seen.

        Without them, two components at different angles would be taken to explain the twist of a spiral.
        """
        _, ring, once = self._patches
        middles = np.arange(1, len(self.roughness.by_ring), dtype=np.float32) + 0.5
        bumps = (
            np.maximum(1 - abs(ring - middles[:, None]), 0)
            * light
            * self.roughness.by_ring[1:, None].astype(np.float32)
        )
        bumps = bumps[bumps**2 @ (self.cells.counts / self._noise) > 1]
        once, twice = _LOPSIDED_SHARE * once, _ARM_SHARE * once**2
        turns = np.array([np.full_like(ring, _RING_SHARE), once.real, once.imag, twice.real, twice.imag])
        return (turns[:, None] * bumps).reshape(-1, len(ring))

    def significance(self) -> float:
        """Return the signal-to-noise ratio of the target's model, less what the nuisance terms can mimic."""
        light = self.light * self.observation.weights
        mimicked = self.observation.templates @ light
        return math.sqrt(max(light @ light - mimicked @ mimicked, 0))

    def _knots(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the offsets and flux of the other sources, and the chance that each is a knot."""
        fitted = [
            (part.x, part.y, part.flux) for part in (component_at(values, DISK) for values in self.neighbours)
        ]
        sources, cells = np.vstack([*fitted, self.stamp.masked_sources]), self.cells
        columns, rows = (
            np.searchsorted(edges, places + 0.5) - 1
            for edges, places in zip(self._edges, sources.T, strict=False)
        )
        inside = (
            (columns >= 0) & (columns < len(cells.columns) - 1) & (rows >= 0) & (rows < len(cells.rows) - 1)
        )
        under = np.maximum(self.light[(rows * (len(cells.columns) - 1) + columns) * inside] * inside, 1e-9)
        sources[:, :2] -= self.canvas.waves.x, self.canvas.waves.y
        patch = under * patch_side(np.hypot(sources[:, 0], sources[:, 1]), self.stamp.fwhm) ** 2
        odds = under / _KNOTTY_BRIGHTNESS * min(self.roughness.mismatch / _KNOTTY_MISMATCH, 1) ** 4
        odds /= 1 + (sources[:, 2] / (_BRIGHTEST_KNOT * patch)) ** 4
        return sources, odds / (1 + odds)

    def lumps(self) -> np.ndarray:
        """Return the offsets and signed flux of the galaxy's departures from its model, a patch at a time."""
        weights, count = self.cells.counts * np.maximum(self.light, 1e-9), len(self.roughness.lumps)
        sums = (
            np.bincount(self._patches.number, weights * by, count)
            for by in (1, self._offsets.real, self._offsets.imag)
        )
        total, x, y = (values[self.roughness.lumps != 0] for values in sums)
        knots, chances = self._knots()
        knots[:, 2] *= chances
        return np.vstack(
            [np.column_stack([x / total, y / total, self.roughness.lumps[self.roughness.lumps != 0]]), knots]
        )

    def doubtful_knots(self) -> float:
        """Return the uncertainty of the flux in knots, from not knowing which sources are."""
        knots, chances = self._knots()
        return math.sqrt(knots[:, 2] ** 2 @ (chances * (1 - chances)))

    def pixels_of(self, own: np.ndarray, canvas: Canvas | None = None) -> np.ndarray:
        """Return the target's image in the stamp's own pixels, or that of the source with this canvas."""
        height, width = self.stamp.data.shape
        return draw_light(
            (canvas or self.canvas).on(np.arange(width + 1), np.arange(height + 1)), own
        ).reshape(height, width)

    def other_pixels(self) -> np.ndarray:
        """Return the image of all that was fitted but the target and the sky's level."""
        return sum(
            map(self.pixels_of, self.neighbours, self.neighbour_canvases), np.zeros_like(self.stamp.data)
        )

    def reduced_chi2(self, own: np.ndarray, parameters: int) -> float:
        """Judge the residuals against the noise map, wherever no fitted neighbour outshines the target."""
        stamp, light, others = self.stamp, self.pixels_of(own), self.other_pixels()
        errors = ((stamp.data - light - others - np.float32(own[SKY])) / stamp.sigma)[
            ~stamp.mask & (others < 1 + light)
        ]
        return float(errors @ errors) * stamp.sky.inflation**2 / max(errors.size - parameters, 1)

    def crowding(self) -> tuple[float, float]:
        """Return the neighbours' share of the light under the target, and within two observed radii."""
        counts, light, others = self.cells.counts, self.light, self.neighbour_light
        near = counts * (abs(self._offsets) < 2 * self.stamp.seen_radius)
        return tuple(float(by @ others / (by @ (light + others) + 1e-20)) for by in (counts * light, near))  # type: ignore[return-value]
