"""From a cutout's pixels to nested, flux-conserving views that are centred on the galaxy."""

import math

import numpy as np

from ..core.jit import kernel
from ..field.noise import median

SIDE, LEVELS = 32, 4
WINDOW = SIDE << (LEVELS - 1)
_COARSEST = WINDOW // SIDE
_LEAST_WEIGHT = 1e-4  # a pixel this much noisier than the sky counts as masked


@kernel
def find_centre(
    image: np.ndarray, mask: np.ndarray, sky: float, noise: float, x: float, y: float, fwhm: float
) -> tuple[float, float]:
    """Climb from a position to the nearest peak of the smoothed image, by at most 1.5 PSF widths."""
    width, start_x, start_y = max(fwhm / 2, 1.5), x, y
    reach, limit = math.ceil(3.5 * width), 3 * width
    across, damping, last_x, last_y = np.empty(2 * reach + 1), 1.0, 0.0, 0.0
    for _ in range(8):
        left, total, pull_x, pull_y = round(x) - reach, 0.0, 0.0, 0.0
        for index in range(len(across)):
            across[index] = math.exp(-0.5 * ((left + index - x) / width) ** 2)
        for row in range(max(round(y) - reach, 0), min(round(y) + reach + 1, image.shape[0])):
            light = moment = 0.0
            for column in range(max(left, 0), min(left + len(across), image.shape[1])):
                if not mask[row, column]:
                    value = (image[row, column] - sky) * across[column - left]
                    light, moment = light + value, moment + value * (column - x)
            weight = math.exp(-0.5 * ((row - y) / width) ** 2)
            total, pull_x, pull_y = (
                total + weight * light,
                pull_x + weight * moment,
                pull_y + weight * light * (row - y),
            )
        if pull_x * last_x + pull_y * last_y < 0:  # overshot, as happens around a masked core
            damping /= 2
        # The floor, six times the noise in the sum, keeps noise peaks from pulling a faint target away.
        gain, last_x, last_y = 1.7 * damping / (abs(total) + 10 * noise * width), pull_x, pull_y
        x, y = x + gain * pull_x, y + gain * pull_y
        distance = math.hypot(x - start_x, y - start_y)
        if distance > limit:
            x, y = start_x + (x - start_x) * limit / distance, start_y + (y - start_y) * limit / distance
    return x, y


@kernel
def build_views(
    image: np.ndarray,
    mask: np.ndarray,
    sigma: np.ndarray,
    sky: float,
    noise: float,
    level: float,
    x: int,
    y: int,
) -> np.ndarray:
    """Return views of 32 cells a side, with cells of 1, 2, 4 and 8 pixels, about a corner of the pixel grid.

    The sky that is subtracted is measured here, so adding a constant to the image changes nothing.

    Args:
        image: Shape ``(ny, nx)``.
        mask: True for unusable pixels.
        sigma: Each pixel's noise, in any unit.
        sky: A rough sky level.
        noise: The unit of the result.
        level: The typical value of `sigma`.
        x: The first column to the right of the centre.
        y: The first row above it.

    Returns:
        Shape ``(LEVELS, 2, SIDE, SIDE)``: each cell's summed light, and its pixels' mean weight, which is
        the typical noise over their own and 0 where there are no data.
    """
    half_x, half_y = (
        min(-(-max(x, image.shape[1] - x) // _COARSEST) * _COARSEST, WINDOW // 2),
        min(-(-max(y, image.shape[0] - y) // _COARSEST) * _COARSEST, WINDOW // 2),
    )
    planes = np.zeros((3, 2 * half_y, 2 * half_x), np.float32)  # light, weight, and whether there is a value
    left, bottom = max(x - half_x, 0), max(y - half_y, 0)
    width, start = min(x + half_x, image.shape[1]) - left, left - x + half_x
    sky32, per_noise, level32 = np.float32(sky), np.float32(1 / noise), np.float32(level)
    for row in range(bottom, min(y + half_y, image.shape[0])):
        values, bad, noises = image[row, left:], mask[row, left:], sigma[row, left:]
        line = row - y + half_y
        light, weight, known = planes[0, line, start:], planes[1, line, start:], planes[2, line, start:]
        for column in range(width):
            trust = level32 / noises[column]
            good = (trust > np.float32(_LEAST_WEIGHT)) & ~bad[column]
            light[column] = (values[column] - sky32) * per_noise if good else np.float32(0)
            weight[column] = min(trust, np.float32(2)) if good else np.float32(0)
            known[column] = np.float32(good)
    _fill_gaps(planes, bottom - y + half_y, start, min(y + half_y, image.shape[0]) - bottom, width)

    views = np.zeros((LEVELS, 3, SIDE, SIDE), np.float32)
    for depth in range(LEVELS):
        if depth:
            planes = _halve(planes)
        middle_y, middle_x = planes.shape[1] // 2, planes.shape[2] // 2
        for plane in range(3):
            for row in range(max(-middle_y, -SIDE // 2), min(middle_y, SIDE // 2)):
                for column in range(max(-middle_x, -SIDE // 2), min(middle_x, SIDE // 2)):
                    views[depth, plane, SIDE // 2 + row, SIDE // 2 + column] = planes[
                        plane, middle_y + row, middle_x + column
                    ]

    residual_sky, result = _outer_level(planes), np.empty((LEVELS, 2, SIDE, SIDE), np.float32)
    for depth in range(LEVELS):
        for row in range(SIDE):
            for column in range(SIDE):
                result[depth, 0, row, column] = (
                    views[depth, 0, row, column] - residual_sky * views[depth, 2, row, column]
                )
                result[depth, 1, row, column] = views[depth, 1, row, column] / (1 << 2 * depth)
    return result


@kernel
def _fill_gaps(planes: np.ndarray, bottom: int, left: int, rows: int, columns: int) -> None:
    """Give a missing pixel the mean of its neighbours on the stamp, or else the value opposite the centre."""
    light, weight, known = planes[0], planes[1], planes[2]
    height, width = light.shape
    for row in range(height):
        gaps = 0  # counting them vectorises, and most rows have none
        for column in range(width):
            gaps += known[row, column] == 0
        for column in range(width if gaps else 0):
            if known[row, column]:
                continue
            total, count = 0.0, 0
            if bottom <= row < bottom + rows and left <= column < left + columns:
                for near_row in range(max(row - 1, 0), min(row + 2, height)):
                    for near_column in range(max(column - 1, 0), min(column + 2, width)):
                        if weight[near_row, near_column]:
                            total, count = total + light[near_row, near_column], count + 1
            if not count and weight[height - 1 - row, width - 1 - column]:
                total, count = light[height - 1 - row, width - 1 - column], 1
            if count:
                light[row, column], known[row, column] = total / count, 1


@kernel
def _halve(planes: np.ndarray) -> np.ndarray:
    halved = np.empty((len(planes), planes.shape[1] // 2, planes.shape[2] // 2), np.float32)
    for plane in range(len(planes)):
        for row in range(halved.shape[1]):
            lower, upper, line = planes[plane, 2 * row], planes[plane, 2 * row + 1], halved[plane, row]
            for column in range(len(line)):
                line[column] = (
                    lower[2 * column] + lower[2 * column + 1] + upper[2 * column] + upper[2 * column + 1]
                )
    return halved


@kernel
def _outer_level(cells: np.ndarray) -> float:
    """Return the median light per pixel of the cells that lie furthest from the centre."""
    _, height, width = cells.shape
    squares, furthest = np.zeros((height, width)), 0.0
    for row in range(height):
        for column in range(width):
            if cells[1, row, column] > 0:
                squares[row, column] = (row - height / 2 + 0.5) ** 2 + (column - width / 2 + 0.5) ** 2
                furthest = max(furthest, squares[row, column])
    values, count = np.empty(height * width), 0
    for row in range(height):
        for column in range(width):
            if squares[row, column] > 0.36 * furthest:
                values[count] = cells[0, row, column] / cells[2, row, column]
                count += 1
    return median(values[:count]) if count else 0.0
