"""The PSF that an image's own stars give."""

import math
from typing import NamedTuple

import numpy as np

from ..core.errors import RowError
from ..images.frames import Frame
from ..images.psf_models import PolynomialPsf
from .psf_fitting import StarFit, fit_stars
from .shapes import SHAPE, shapes_at
from .sources import STARS, extract
from .star_stamps import cut_stars
from .stars import choose_stars
from .tiling import Area, Tile, tiles
from .trends import powers

_MOST_STARS = 200  # the brightest; they fix every term, and more would only take time
_STAMP_WIDTHS, _HALF_SIDES = 6, (24, 64)  # pixels: 96% of a space telescope's light, and a bound on the time
_SAMPLES_PER_WIDTH = 2.8  # at which sinc interpolation of a diffraction pattern is exact
_CLEAR_WIDTHS = 1.2  # a bad pixel this near a peak may be its saturated top
_LEAST_SHARE = 0.5  # of a stamp that neighbours and the image's edge must leave
_LONE_ERROR = 0.05  # one in ten lone stars is a compact galaxy, 15% wider
_TRIED_ERRORS = np.geomspace(0.003, 0.2, 60)  # stars' colours alone set them 0.3% from a galaxy's PSF


class StarPsf(NamedTuple):
    """A `StarFit` in one area of an image."""

    fit: StarFit
    area: Area
    oversampling: int

    @property
    def error(self) -> float:
        """The fractional uncertainty of the width, from how well the other stars predict each one's."""
        errors, noise = self.fit.width_errors, self.fit.width_noise
        # Student's t keeps a few stars with hidden companions from speaking for the model.
        variances = noise**2 + _TRIED_ERRORS[:, None] ** 2
        scatter = _TRIED_ERRORS[(5 * np.log1p(errors**2 / variances / 4) + np.log(variances)).sum(1).argmin()]
        # An undersampled PSF needs stars at several places in a pixel.
        scarcity = _LONE_ERROR * self.oversampling / len(noise)
        return math.hypot(scatter, (noise**-2).sum() ** -0.5, scarcity)

    @property
    def model(self) -> PolynomialPsf:
        """With the precision of its file, so that saving it changes no result."""
        terms, area = self.fit.terms.astype(np.float32).astype(float), self.area
        where = (area.middle + 1).tolist(), area.half_sides.tolist()
        return PolynomialPsf(
            terms, powers(self.fit.degree), *where, self.oversampling, round(self.error, 6), "of the stars"
        )


def build_psf(frame: Frame, area: Area) -> StarPsf | None:
    """Return the PSF of an area, or None if it has no stars that can be told from galaxies."""
    try:
        with np.errstate(all="ignore"):
            built = _built(frame, area)
            return built if built and built.model.at(*area.middle) else None
    except (RowError, np.linalg.LinAlgError):  # sources too crowded or too odd to be stars
        return None


def _built(frame: Frame, area: Area) -> StarPsf | None:
    shapes = np.concatenate([np.empty(0, SHAPE), *map(_shapes, tiles(frame, area))])
    positions = np.c_[shapes["x"], shapes["y"]]
    if not len(chosen := choose_stars(shapes, area.places(positions))[:_MOST_STARS]):
        return None
    width = float(np.median(shapes["width"][chosen]))
    stamps = cut_stars(frame, positions[chosen], width, round(np.clip(_STAMP_WIDTHS * width, *_HALF_SIDES)))
    if not len(stamps := stamps[stamps.weights.mean((1, 2)) > _LEAST_SHARE]):
        return None
    oversampling = math.ceil(_SAMPLES_PER_WIDTH / width)
    return StarPsf(fit_stars(stamps, area.places(stamps.positions), width, oversampling), area, oversampling)


def _shapes(tile: Tile) -> np.ndarray:
    """Return the shapes of the sources whose cores are whole."""
    sources, _ = extract(tile.light, STARS)
    shapes = shapes_at(tile.light, sources["xcpeak"], sources["ycpeak"])
    shapes = shapes[tile.own.holds(shapes["x"] + tile.left, shapes["y"] + tile.bottom)]
    bad = np.pad(tile.mask, 1, constant_values=True)  # as is all beyond the edge
    reaches = _CLEAR_WIDTHS * shapes["width"]
    starts, stops = (
        (np.c_[shapes["y"], shapes["x"]] + sign * reaches[:, None] + 1.5).clip(0).astype(int)
        for sign in (-1, 1)
    )
    shapes = shapes[[not bad[a : c + 1, b : d + 1].any() for a, b, c, d in np.c_[starts, stops].tolist()]]
    shapes["x"] += tile.left
    shapes["y"] += tile.bottom
    return shapes
