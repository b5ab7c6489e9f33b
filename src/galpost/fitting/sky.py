"""A first measurement of the sky's level and noise, before anything is detected or fitted."""

import math
from typing import NamedTuple

import numpy as np

from ..core.errors import RowError
from ..field.noise import relative_scatter

_BIN, _PATCH = 3, 8
_SAMPLES = 4000
_HIDDEN_SOURCES = 1.12  # faint sources are clipped from the sky's scatter, but cannot be seen under a galaxy
_DYNAMIC_RANGE = 1e5  # the renderer's accuracy stands in for the noise of an image that has none


class Sky(NamedTuple):
    """The sky, in the image's units.

    Attributes:
        level: Its brightness in a pixel.
        unit: The typical noise of a pixel, raised to allow for correlation.
        inflation: The noise that the fit assumes over that of the noise map, or of single pixels if none.
        scatter: The scatter of single pixels over that of the noise map; 1 if there is none.
    """

    level: float
    unit: float
    inflation: float
    scatter: float


def block_sums(image: np.ndarray, size: int) -> np.ndarray:
    """Sum an image in squares, dropping the rows and columns that are left over."""
    height, width = image.shape[0] // size * size, image.shape[1] // size * size
    rows = sum((image[offset:height:size, :width] for offset in range(1, size)), image[:height:size, :width])
    return sum((rows[:, offset::size] for offset in range(1, size)), rows[:, ::size])


def middle(values: np.ndarray) -> float:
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


def measure_sky(
    image: np.ndarray, sigma: np.ndarray | None, bad: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Sky]:
    """Return the image less the sky and each pixel's noise, both in `Sky.unit`, and the sky.

    The noise is never less than the noise map's, nor less than the scatter of the sky shows it to be.
    """
    level = middle(image[~bad])
    data = np.where(bad, 0, image.astype(float) - level)
    peak = float(np.abs(data).max())
    if peak == 0:
        raise RowError("Every pixel around the target has the same value.", "no_source")
    typical = peak if sigma is None else middle(sigma[~bad])
    data = (data / typical).astype(np.float32)
    noise = np.ones_like(data) if sigma is None else np.where(bad, typical, sigma) / np.float32(typical)

    binned = block_sums(data, _BIN) / _BIN
    binned_noise, binned_bad = block_sums(noise, _BIN) / _BIN**2, block_sums(bad, _BIN)
    fine = relative_scatter(data, noise, bad, 2, _SAMPLES)
    # Sums over several pixels show the correlated noise that single pixels hide.
    coarse = [relative_scatter(binned, binned_noise, binned_bad, lag, _SAMPLES) for lag in (1, 2)]
    inflation = _inflation(fine, coarse, binned.size)
    if sigma is None:
        inflation = max(np.nan_to_num(inflation), 1 / _DYNAMIC_RANGE)
        stated, scatter = max(np.nan_to_num(fine), 1 / _DYNAMIC_RANGE), 1.0
    else:
        inflation = max(np.nan_to_num(inflation), 1.0)
        stated, scatter = 1.0, fine
    inflation *= _HIDDEN_SOURCES

    offset = _mode(binned[~binned_bad], 1.5 * inflation) / _BIN
    data = np.where(bad, 0, (data - np.float32(offset)) / np.float32(inflation))
    return data, noise, Sky(level + offset * typical, inflation * typical, inflation / stated, scatter)


def _inflation(fine: float, coarse: list[float], blocks: int) -> float:
    """Combine the scatters. In a small stamp the coarse ones measure the galaxy more than the sky."""
    usable = [value for value in coarse[: 0 if blocks < 100 else 1 if blocks < 600 else 2] if value > 0]
    return (
        max(math.sqrt(sum(value**2 for value in usable) / len(usable)), 0.9 * fine) if usable else 1.1 * fine
    )


def _mode(values: np.ndarray, width: float) -> float:
    """Climb from zero to the nearest peak of the values' distribution."""
    centre = 0.0
    for _ in range(5):
        near = values[np.abs(values - centre) < width]
        centre = float(near.mean()) if len(near) else centre
    return centre
