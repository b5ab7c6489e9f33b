"""The sky's level and noise: around one target, under empty pixels, and across a whole image."""

import math
from typing import NamedTuple

import numpy as np

from ..core.cutout import Cutout, window_slices
from ..core.errors import RowError
from .noise import relative_scatter, typical_value, uniform_noise

MESH = 128  # pixels; far wider than most galaxies, whose light would pass for sky
_STEP = 4  # pixels between those of a sample
_NEARBY = 256  # pixels a side; the sky of a target
_BIN, _PATCH = 3, 8  # pixels a side: of about one PSF, and of several
_LAG_SAMPLES = 600
_SAMPLES = 4000  # give the scatter to under 2%
_HIDDEN_SOURCES = 1.12  # faint sources are clipped from the sky's scatter, but cannot be seen under a galaxy
_DYNAMIC_RANGE = 1e5  # the renderer's accuracy stands in for the noise of an image that has none


class Background(NamedTuple):
    """The sky in the image's units. Trained models depend on how each value is measured."""

    level: float  # NaN if every pixel is masked
    stated: float  # the noise map's typical value; 1 without a map
    scatter: float  # of single pixels, over the noise map; NaN if too few of them vary

    @property
    def noise(self) -> float:
        return self.scatter * self.stated


class SkyUnits(NamedTuple):
    """What `standardised` subtracted and divided by, in the image's units."""

    level: float
    unit: float  # the typical noise of a pixel, raised to allow for correlation
    inflation: float  # that over the noise map's value, or over single pixels' scatter if there is none
    scatter: float = math.nan  # the target's `noise_ratio`


def measure_sky(
    image: np.ndarray, mask: np.ndarray, sigma: np.ndarray | None, samples: int = 120
) -> Background:
    """Measure the sky at about `samples` places, and its noise at twenty times as many."""
    stated = 1.0 if sigma is None else typical_value(sigma, mask, samples)
    scatter = relative_scatter(
        image, uniform_noise(image.shape) if sigma is None else sigma, mask, 2, 20 * samples
    )
    return Background(typical_value(image, mask, samples), stated, scatter)


def window_pixels(cutout: Cutout, band: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return one band's image, mask and sigma in a square around the target."""
    area = band, *window_slices(cutout.image.shape, cutout.x, cutout.y, size)

    def part(plane: np.ndarray) -> np.ndarray:
        # Numba compiles again for arrays that are strided or read-only.
        return plane[area] if plane[area].flags.carray else plane[area].copy()

    return part(cutout.image), part(cutout.mask), None if cutout.sigma is None else part(cutout.sigma)


def correlation(image: np.ndarray, mask: np.ndarray, sigma: np.ndarray, sky: Background, lag: int) -> float:
    """Return one less the ratio of the scatter between pixels `lag` apart, and between those two apart."""
    ratio = relative_scatter(image, sigma, mask, lag, _LAG_SAMPLES) / sky.scatter
    return max(1 - ratio, -2.0) if ratio > 0 else 0.0


def noise_readings(cutout: Cutout) -> dict[str, float]:
    """Return how the sky's scatter around a target compares with the noise map; NaN without one."""
    image, mask, sigma = window_pixels(cutout, 0, _NEARBY)
    if sigma is None or not (sky := measure_sky(image, mask, sigma)).scatter > 0:
        return {"noise_ratio": math.nan, "noise_correlation": math.nan}
    return {"noise_ratio": sky.scatter, "noise_correlation": correlation(image, mask, sigma, sky, 1)}


def significance(image: np.ndarray, mask: np.ndarray, rough: bool = False) -> np.ndarray | None:
    """Return a whole image less its varying sky, in units of its varying noise; None if it has no noise.

    A `rough` sky is from a sample of the pixels, as the noise always is, and is good to 2% of that.
    """
    import sep

    def meshed(values: np.ndarray, bad: np.ndarray, step: int) -> sep.Background:
        return sep.Background(*map(np.ascontiguousarray, (values, bad)), bw=MESH // step, bh=MESH // step)

    def spread(values: np.ndarray) -> np.ndarray:
        return values.repeat(_STEP, 1)[:, : image.shape[1]].repeat(_STEP, 0)[: len(image)]

    # The noise is measured, so that a wrongly scaled noise map can neither hide sources nor invent them.
    # Differences hold none of a large galaxy's light, which would pass for noise.
    rows, columns = slice(0, None, _STEP), np.arange(0, image.shape[1], _STEP)
    sample, bad = image[rows, columns], mask[rows, columns]
    beside = rows, (columns + 2) % image.shape[1]
    if (gaps := bad | mask[beside]).all():
        return None
    noise = meshed((sample - image[beside]) / np.float32(math.sqrt(2)), gaps, _STEP)
    if not noise.globalrms > 0:
        return None
    light = image - (spread(meshed(sample, bad, _STEP).back()) if rough else meshed(image, mask, 1).back())
    light /= spread(np.maximum(noise.rms(), noise.globalrms / 4))
    return np.asarray(light)


def significance_in_bins(light: np.ndarray, size: int) -> tuple[np.ndarray, float]:
    """Return a `significance` in bins, and by how much correlation has raised their noise."""
    sums = block_sums(light, size) / size
    noise = float(np.fmax(relative_scatter(sums, uniform_noise(sums.shape), sums == 0, 2, _SAMPLES), 1))
    return sums / noise, noise


def block_sums(image: np.ndarray, size: int) -> np.ndarray:
    """Sum an image in squares, dropping the rows and columns that are left over."""
    height, width = image.shape[0] // size * size, image.shape[1] // size * size
    rows = sum((image[offset:height:size, :width] for offset in range(1, size)), image[:height:size, :width])
    return sum((rows[:, offset::size] for offset in range(1, size)), rows[:, ::size])


def _middle(values: np.ndarray) -> float:
    """Return the median of an even sample of at most a few thousand values."""
    sample = values.ravel()[:: values.size // 2000 + 1]
    return float(np.partition(sample, len(sample) // 2)[len(sample) // 2])


def level_of(data: np.ndarray, empty: np.ndarray) -> float:
    """Return the typical level of the empty pixels. Their mean would be raised by faint sources and halos."""
    counts = block_sums(empty.astype(np.float32), _PATCH)
    full = counts > _PATCH**2 / 2
    if np.count_nonzero(full) < 10:
        return float(data[empty].mean()) if np.count_nonzero(empty) > 20 else 0.0
    means = np.sort(block_sums(data * empty, _PATCH)[full] / counts[full])
    return float(means[len(means) // 4 : -(len(means) // 4)].mean())


def standardised(
    image: np.ndarray, bad: np.ndarray, sigma: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, SkyUnits]:
    """Return the image less the sky and each pixel's noise, both in `SkyUnits.unit`, and those units.

    The noise is never less than the noise map's, nor less than the scatter of the sky shows it to be.
    """
    level = _middle(image[~bad])
    data = np.where(bad, 0, image.astype(float) - level)
    peak = float(np.abs(data).max())
    if peak == 0:
        raise RowError("Every pixel around the target has the same value.", "no_source")
    typical = peak if sigma is None else _middle(sigma[~bad])
    data = (data / typical).astype(np.float32)
    noise = np.ones_like(data) if sigma is None else np.where(bad, typical, sigma) / np.float32(typical)

    binned = block_sums(data, _BIN) / _BIN
    binned_noise, binned_bad = block_sums(noise, _BIN) / _BIN**2, block_sums(bad, _BIN)
    fine = relative_scatter(data, noise, bad, 2, _SAMPLES)
    # Sums over several pixels show the correlated noise that single pixels hide.
    coarse = [relative_scatter(binned, binned_noise, binned_bad, lag, _SAMPLES) for lag in (1, 2)]
    # In a small stamp the coarse scatters measure the galaxy more than the sky.
    usable = [value for value in coarse[: (binned.size >= 100) + (binned.size >= 600)] if value > 0]
    inflation = max(math.sqrt(sum(v**2 for v in usable) / len(usable)), 0.9 * fine) if usable else 1.1 * fine
    stated = np.fmax(fine, 1 / _DYNAMIC_RANGE) if sigma is None else 1.0
    inflation = _HIDDEN_SOURCES * np.fmax(inflation, 1 / _DYNAMIC_RANGE if sigma is None else 1.0)
    offset = _mode(binned[~binned_bad], 1.5 * inflation) / _BIN
    data = np.where(bad, 0, (data - np.float32(offset)) / np.float32(inflation))
    return data, noise, SkyUnits(level + offset * typical, inflation * typical, inflation / stated)


def _mode(values: np.ndarray, width: float) -> float:
    """Climb from zero to the nearest peak of the values' distribution."""
    centre = 0.0
    for _ in range(5):
        near = values[np.abs(values - centre) < width]
        centre = float(near.sum()) / len(near) if len(near) else centre
    return centre
