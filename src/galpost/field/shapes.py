"""The Gaussian that best matches a source: quick, and the same measure for stars and for PSFs."""

import math

import numpy as np

from ..core.jit import kernel

SHAPE = np.dtype([(name, float) for name in ("x", "y", "width", "e1", "e2", "wings", "significance")])
"""The width is the Gaussian's FWHM in pixels, and e1 and e2 are about its shear. Its wings are the light
under a weight `_WIDER` times as wide, over what the Gaussian has there. Significance is for unit noise."""

_FWHM = 2 * math.sqrt(2 * math.log(2))
_LEAST_VARIANCE = 2.0  # of the weight, in pixels squared; a narrower one feels the pixel grid far more
_MOST_VARIANCE = 100.0  # a FWHM of 24 pixels, beyond any usable PSF
_WIDER = 2.5
_OVERTONE = 1.5  # what a cosine leaves of the grid's effect, over its square, for diffraction patterns
_ALIASED_WIDTH, _ALIASED_SIGNIFICANCE, _FEWEST_ALIASED = (
    2.2,
    50,
    4,
)  # sources that show the pixel grid's effect


def shapes_at(light: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the `SHAPE` of the peak near each position of a sky-subtracted image, or else NaN."""
    light = np.require(light, np.float32, ["C", "W"])
    return _shapes(light, np.array(x, float), np.array(y, float)).view(SHAPE)[:, 0]


def psf_shape(psf: np.ndarray) -> np.void:
    row, column = divmod(int(psf.argmax()), psf.shape[1])
    shape: np.void = shapes_at(psf, np.array([column]), np.array([row]))[0]
    return shape


def without_aliasing(shapes: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the shapes as they would be on average over the places in a pixel, and the scatter left.

    An undersampled star looks wider along an axis where it straddles two pixels. Shears show by how much,
    so no width is used to bring the widths together.
    """
    across, up = np.cos(2 * np.pi * np.array([shapes["x"], shapes["y"]]))
    narrow = shapes["width"] < _ALIASED_WIDTH
    telling = narrow & (shapes["significance"] > _ALIASED_SIGNIFICANCE) & (abs(across - up) > 0.1)
    if np.count_nonzero(telling) < _FEWEST_ALIASED:
        return shapes, 0.0
    lever = (across - up)[telling]
    slope = np.quantile(shapes["e1"][telling] / lever, 0.5, weights=abs(lever), method="inverted_cdf")
    mended, gain = shapes.copy(), 1 + (shapes["width"] / _FWHM) ** 2 / _LEAST_VARIANCE
    swelling = 1 + narrow * np.clip(slope, -0.4, 0) * (across + up)
    mended["e1"] = shapes["e1"] * swelling - narrow * slope * (across - up)
    mended["width"] /= swelling ** (gain / 2)
    return mended, _OVERTONE * float(slope) ** 2


@kernel
def _shapes(light: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    found = np.full((len(columns), 7), np.nan)
    for index in range(len(columns)):
        x, y, weight = columns[index], rows[index], 2.0
        for _ in range(30):
            total, dx, dy, xx, yy, xy = _moments(light, x, y, weight)
            if not (total > 0 and xx + yy > 0):
                break
            # Gaussians multiply, so the source's variance follows from the weight's and the product's.
            variance = 1 / max(2 / (xx + yy) - 1 / weight, 0.5 / weight)
            gain, next_weight = 1 + variance / weight, max(variance, _LEAST_VARIANCE)
            x, y = x + gain * dx, y + gain * dy
            if variance > _MOST_VARIANCE or math.hypot(x - columns[index], y - rows[index]) ** 2 > 4 * weight:
                break
            if abs(next_weight / weight - 1) < 1e-3 and dx * dx + dy * dy < 1e-5 * weight:
                wide = _WIDER**2 * weight
                wings = _moments(light, x, y, wide)[0] * (1 + variance / wide) / (total * gain)
                e1, e2 = (xx - yy) / (xx + yy), 2 * xy / (xx + yy)
                significance = total / math.sqrt(math.pi * weight)
                for place, value in enumerate(
                    (x, y, _FWHM * math.sqrt(variance), e1, e2, wings, significance)
                ):
                    found[index, place] = value
                break
            weight = next_weight
    return found


@kernel
def _moments(light: np.ndarray, x: float, y: float, variance: float) -> tuple[float, ...]:
    """Return the light under a round Gaussian weight, its offset, and its second moments."""
    reach = math.ceil(4 * math.sqrt(variance))
    left, right = max(round(x) - reach, 0), min(round(x) + reach + 1, light.shape[1])
    across = np.exp(-0.5 * (np.arange(left, right) - x) ** 2 / variance)
    total = sum_x = sum_y = xx = yy = xy = 0.0
    for row in range(max(round(y) - reach, 0), min(round(y) + reach + 1, light.shape[0])):
        plain = first = second = 0.0
        for column in range(left, right):
            value = light[row, column] * across[column - left]
            plain, first, second = (
                plain + value,
                first + value * (column - x),
                second + value * (column - x) ** 2,
            )
        up = row - y
        weight = math.exp(-0.5 * up * up / variance)
        total, sum_x, sum_y = total + weight * plain, sum_x + weight * first, sum_y + weight * plain * up
        xx, yy, xy = xx + weight * second, yy + weight * plain * up * up, xy + weight * first * up
    dx, dy = sum_x / total, sum_y / total
    return total, dx, dy, xx / total - dx * dx, yy / total - dy * dy, xy / total - dx * dy
