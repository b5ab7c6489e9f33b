"""Finding an image's stars, and what their shapes alone say about its PSF. This takes no model of it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..images.frames import Frame
from .shapes import SHAPE, aliasing, measures, psf_shape, shapes_at
from .sky import significance_in_bins
from .stars import choose_stars
from .tiling import Area, Tile, tiles
from .trends import Trend, fit_trend, held_out_error

_MOST_STARS = 200  # the brightest; they fix every term, and more would only take time
_MOST_PEAKS = 1500  # of a tile, the brightest; among them are more stars than that
_BIN, _THRESHOLD = 2, 5.0  # pixels a side, and times their noise: well below a star that is of any use
_CLEAR_WIDTHS = 1.2  # a bad pixel this near a peak may be its saturated top
_LONE_ERROR = 0.05  # one in ten lone stars is a compact galaxy, 15% wider
_ALIASED_ERROR = 2.0  # times the aliasing's square, since it biases the stars' centres
_SAMPLES_PER_WIDTH = 2.8  # at which sinc interpolation of a diffraction pattern is exact


@dataclass(frozen=True, eq=False)
class Stars:
    """The stars of one area of an image. Each has a `SHAPE`, and the brightest comes first."""

    shapes: np.ndarray
    area: Area

    def __len__(self) -> int:
        return len(self.shapes)

    @cached_property
    def positions(self) -> np.ndarray:
        return np.asarray(np.c_[self.shapes["x"], self.shapes["y"]])

    @cached_property
    def width(self) -> float:
        return float(np.median(self.shapes["width"]))

    @property
    def oversampling(self) -> int:
        """The samples along a pixel that their PSF needs."""
        return math.ceil(_SAMPLES_PER_WIDTH / self.width)

    @cached_property
    def error(self) -> float:
        """The fractional uncertainty of the PSF's width."""
        _, noise = measures(self.shapes, self._aliasing)
        return self.error_for(self._trend.held_out[:, 0], noise[:, 0])

    def error_for(self, held_out: np.ndarray, noise: np.ndarray) -> float:
        """Return that uncertainty, from each star's width over what the others predict, and its noise."""
        # An undersampled PSF needs stars at several places in a pixel.
        scarcity = _LONE_ERROR * self.oversampling / len(noise)
        return math.hypot(held_out_error(held_out, noise), scarcity, _ALIASED_ERROR * self._aliasing**2)

    def against(self, psf: np.ndarray, x: float, y: float) -> tuple[float, float]:
        """Return the log of their width at a position over a PSF's, and how far the shears are apart."""
        stated, _ = measures(np.atleast_1d(psf_shape(psf)), self._aliasing)
        excess, *shear, _ = (self._trend.at(self.area.places(np.array([[x, y]]))) - stated)[0].tolist()
        return excess, math.hypot(*shear)

    @cached_property
    def _aliasing(self) -> float:
        return aliasing(self.shapes)

    @cached_property
    def _trend(self) -> Trend:
        return fit_trend(self.area.places(self.positions), *measures(self.shapes, self._aliasing))


def find_stars(frame: Frame, area: Area) -> Stars:
    """Return none if they cannot be told from galaxies."""
    with np.errstate(all="ignore"):
        shapes = np.concatenate([np.empty(0, SHAPE), *map(_shapes, tiles(frame, area, rough=True))])
        chosen = choose_stars(shapes, area.places(np.c_[shapes["x"], shapes["y"]]))
    return Stars(shapes[chosen[:_MOST_STARS]], area)


def _peaks(sums: np.ndarray) -> np.ndarray:
    """Return the x and y of the top of each bright patch. A blend is of no use, so none is split."""
    bright = sums > _THRESHOLD
    places = np.flatnonzero(bright)
    places = places[np.argsort(-sums.ravel()[places], kind="stable")]
    _, tops = np.unique(ndimage.label(bright, np.ones((3, 3)))[0].ravel()[places], return_index=True)
    rows, columns = np.divmod(places[np.sort(tops)[:_MOST_PEAKS]], max(sums.shape[1], 1))
    return np.asarray(_BIN * (np.array([columns, rows]) + 0.5) - 0.5)


def _shapes(tile: Tile) -> np.ndarray:
    """Return the shapes of the sources whose cores are whole."""
    sums, noise = significance_in_bins(tile.light, _BIN)
    shapes = shapes_at(tile.light, *_peaks(sums))
    shapes["significance"] /= noise
    shapes = shapes[np.isfinite(shapes["width"])]
    middles, reaches = np.c_[shapes["y"], shapes["x"]], _CLEAR_WIDTHS * shapes["width"][:, None]
    boxes = np.c_[middles - reaches, middles + reaches + 1].round().astype(int)
    inside = ((boxes[:, :2] >= 0) & (boxes[:, 2:] <= tile.mask.shape)).all(1)
    shapes = shapes[inside][[not tile.mask[a:c, b:d].any() for a, b, c, d in boxes[inside].tolist()]]
    shapes["x"] += tile.left
    shapes["y"] += tile.bottom
    return shapes
