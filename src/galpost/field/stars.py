"""Telling an image's stars from its compact galaxies, before there is a PSF to compare them with.

Nothing real is narrower than a star, and all stars are alike: they form a sharp lower edge to the widths.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr

from .shapes import aliasing, measures
from .trends import fit_trend

_LEAST_SIGNIFICANCE = 50  # below it, compact galaxies cannot be told from stars
_MOST_SOURCES = 3000  # the brightest; fainter ones would add only time
_NARROWEST = 1.0  # pixels; the pixel's own response is nearly as wide
_HIT_WIDTH, _HIT_WINGS = 1.8, 1.02  # a cosmic ray is narrow and ends sharply, as few optics' images do
_MOST_SHEAR = 0.3
_SPREAD = 0.03  # of stars' widths over an image
_STAR_SHARES = np.array([0.15, 0.7])  # among bright sources, far from the Milky Way and near it
_JUNK_DENSITY = 0.005  # for each unit of log width
_GALAXY_EXCESS, _GALAXY_SPREAD = 0.3, 0.15  # in log width, of the half of galaxies that are barely resolved
_SCATTER = 0.008, 0.02  # the least and most of true stars' width, shear and wings about their trends
_SHEAR_SCATTER = 0.015  # more than stars show about their trend, even where a mosaic's exposures end
_BELOW, _ABOVE = 4.0, np.array([2.5, 4, 4, 4])  # scatters that a star may stray; galaxies are only wider
_GAP = 0.15  # in log width: galaxies crowd this far above a false edge
_FEW = 5  # stars, below which their agreement proves little
_MOST_SEAMS = 3
_LONE_SIGNIFICANCE, _LONE_WINGS, _LONE_SHEAR = 200, 1.14, 0.07  # what a bright, ordinary star shows
_WITNESSES, _WITNESS_EXCESS = 5, 0.1  # clearly wider sources, among which one star stands out


def choose_stars(shapes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the indices of the stars, brightest first; none if they cannot be told from galaxies.

    Args:
        shapes: Of every source, however faint.
        places: Their positions, from -1 to 1 across the image.
    """
    usable = (shapes["width"] > _NARROWEST) & (shapes["significance"] > 0)
    abrupt = usable & (shapes["width"] < _HIT_WIDTH) & (shapes["wings"] < _HIT_WINGS)
    stars = _stars_among(np.flatnonzero(usable & ~abrupt), shapes, places)
    hits = np.count_nonzero(abrupt & (shapes["significance"] > _LEAST_SIGNIFICANCE))
    if len(stars) < _FEW <= hits:
        # Cosmic rays are of every shape, so if most of these have one, they are stars with faint wings.
        sharp = _stars_among(np.flatnonzero(usable), shapes, places)
        return sharp if len(sharp) >= max(_FEW, 2 / 3 * hits) else stars
    return _across_seams(stars, usable & ~abrupt, shapes, places)


def _across_seams(
    stars: np.ndarray, usable: np.ndarray, shapes: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """Add the stars of a mosaic's parts that have worse seeing, which were taken for galaxies."""
    if len(stars) < _FEW:
        return stars
    spacing = np.median(KDTree(places[stars]).query(places[stars], 3)[0][:, 2])
    for _ in range(_MOST_SEAMS):
        far = KDTree(places[stars]).query(places)[0] > spacing
        if len(more := _stars_among(np.flatnonzero(usable & far), shapes, places)) < _FEW:
            break
        near = KDTree(places[more]).query(places)[0] < 2 * spacing
        near[stars] = False
        stars = np.unique(np.r_[stars, more, _stars_among(np.flatnonzero(usable & near), shapes, places)])
    return stars[np.argsort(-shapes["significance"][stars], kind="stable")]


def _stars_among(real: np.ndarray, shapes: np.ndarray, places: np.ndarray) -> np.ndarray:
    real = real[np.argsort(-shapes["significance"][real], kind="stable")[:_MOST_SOURCES]]
    shapes, places = shapes[real], places[real]
    values, errors = measures(shapes, aliasing(shapes))
    is_round = np.hypot(values[:, 1], values[:, 2]) < _MOST_SHEAR
    bright = is_round & (shapes["significance"] > _LEAST_SIGNIFICANCE)
    if not bright.any():
        return real[:0]
    # Among hundreds of galaxies a star or two hardly move the edge, but they lie close below it.
    lower = _lower_edge(values[is_round, 0], errors[is_round, 0])
    near = bright & (shapes["significance"] > _LONE_SIGNIFICANCE) & (values[:, 0] > lower - _GALAXY_EXCESS)
    for edge in (lower, values[near, 0].min(initial=np.inf)):
        if (stars := bright & (abs(values[:, 0] - edge) < 2 * np.hypot(_SPREAD, errors[:, 0]))).any():
            stars, offsets = _followed(stars, bright, places, values, errors)
            if _convincing(shapes, stars, offsets, errors):
                return real[stars]
    return real[:0]


def _followed(
    stars: np.ndarray, bright: np.ndarray, places: np.ndarray, values: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Follow the stars across the image, and return them with every source's offsets from their trend."""
    for _ in range(8):
        trend = fit_trend(places[stars], values[stars], errors[stars])
        offsets = values - trend.at(places)
        offsets[stars] = trend.held_out
        if stars.sum() < _FEW:
            offsets = values - np.average(values[stars], 0, 1 / (errors[stars] ** 2 + _SCATTER[0] ** 2))
        scatter = np.clip(1.48 * np.median(abs(offsets[stars]), 0), *_SCATTER)
        strays = offsets / np.hypot(scatter, errors)
        chosen = bright & ((strays > -_BELOW) & (strays < _ABOVE)).all(1)
        if (chosen == stars).all() or not chosen.any():
            break
        stars = chosen
    return stars, offsets


def _lower_edge(widths: np.ndarray, errors: np.ndarray) -> float:
    """Return the log width of the PSF that best explains the sources' own, whether or not any is a star."""
    trials = np.arange(widths.min() - _GALAXY_EXCESS, np.median(widths) + 0.01, 0.01)
    excess, spread = widths - trials[:, None], np.hypot(_SPREAD, errors)
    compact = _normal(excess - _GALAXY_EXCESS, np.hypot(_GALAXY_SPREAD, errors))
    share, galaxies = _STAR_SHARES[:, None, None], ndtr(excess / spread) * (compact + 1) / 2
    density = share * _normal(excess, spread) + (1 - share) * galaxies + _JUNK_DENSITY
    return float(trials[np.log(density).sum(-1).max(0).argmax()])


def _normal(offset: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-0.5 * (offset / scatter) ** 2) / (np.sqrt(2 * np.pi) * scatter))


def _convincing(shapes: np.ndarray, stars: np.ndarray, offsets: np.ndarray, errors: np.ndarray) -> bool:
    """Return whether these are stars, and not the most compact galaxies of an image that has none."""
    own, excess = shapes[stars], offsets[:, 0]
    # Galaxies of one size still point every which way.
    alike = np.mean(offsets[stars, 1:3] ** 2 / (_SHEAR_SCATTER**2 + errors[stars, 1:3] ** 2 / 2)) < 1
    as_bright = shapes["significance"] >= np.median(own["significance"])
    crowd = np.count_nonzero(as_bright & ~stars & (excess < _GAP))
    if not alike or crowd > len(own) / 2:
        return False
    return len(own) >= _FEW or bool(
        own["significance"].max() > _LONE_SIGNIFICANCE
        and not (excess < -_BELOW * np.hypot(_SCATTER[1], errors[:, 0])).any()
        and np.median(own["wings"]) < _LONE_WINGS
        and np.median(np.hypot(own["e1"], own["e2"])) < _LONE_SHEAR
        and np.count_nonzero(excess > _WITNESS_EXCESS) >= max(_WITNESSES, 2 / 3 * np.count_nonzero(~stars))
    )
