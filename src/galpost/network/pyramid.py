"""From a cutout's pixels to nested, flux-conserving views that are centred on the galaxy."""

import math
from functools import cache

import numpy as np

from ..core.jit import kernel

SIDE, LEVELS = 32, 4
LIGHT, WEIGHT, SYMMETRIC = range(3)
"""The kinds of view."""
_KNOWN = 2  # while they are built, the third plane counts the pixels that have a value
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
        Shape ``(LEVELS, 3, SIDE, SIDE)``: each cell's summed light; its pixels' mean weight, which is the
        typical noise over their own and 0 where there are no data; and the light without what has no
        counterpart on the opposite side, which is mostly neighbours.
    """
    half_x, half_y = (
        min(math.ceil(max(middle, side - middle) / _COARSEST) * _COARSEST, WINDOW // 2)
        for middle, side in ((x, image.shape[1]), (y, image.shape[0]))
    )
    planes = np.zeros((3, 2 * half_y, 2 * half_x), np.float32)
    left, bottom = max(x - half_x, 0), max(y - half_y, 0)
    rows, columns = min(y + half_y, image.shape[0]) - bottom, min(x + half_x, image.shape[1]) - left
    area = bottom - y + half_y, left - x + half_x, rows, columns
    _standardise(image, mask, sigma, sky, noise, level, bottom, left, planes, area)
    _fill_gaps(planes, *area)
    views = np.zeros((LEVELS, 3, SIDE, SIDE), np.float32)
    _finish(views, _outer_level(_gather(planes, views)))
    return views


@kernel
def _standardise(
    image: np.ndarray,
    mask: np.ndarray,
    sigma: np.ndarray,
    sky: float,
    noise: float,
    level: float,
    bottom: int,
    left: int,
    planes: np.ndarray,
    area: tuple[int, int, int, int],
) -> None:
    """Fill an `area` of the planes, by its first row and column and their numbers, from an image's corner."""
    sky32, per_noise, level32 = np.float32(sky), np.float32(1 / noise), np.float32(level)
    left, start = max(left, 0), max(area[1], 0)  # loops vectorise once no index can be negative
    for row in range(area[2]):
        source, line = bottom + row, area[0] + row
        for column in range(area[3]):
            trust = level32 / sigma[source, left + column]
            good = (trust > np.float32(_LEAST_WEIGHT)) & ~mask[source, left + column]
            light = (image[source, left + column] - sky32) * per_noise
            planes[LIGHT, line, start + column] = light if good else np.float32(0)
            planes[WEIGHT, line, start + column] = min(trust, np.float32(2)) if good else np.float32(0)
            planes[_KNOWN, line, start + column] = np.float32(good)


@kernel
def _fill_gaps(planes: np.ndarray, bottom: int, left: int, rows: int, columns: int) -> None:
    """Give a missing pixel the mean of its neighbours on the stamp, or else the value opposite the centre."""
    _, height, width = planes.shape
    for row in range(height):
        gaps = 0  # counting them vectorises, and most rows have none
        for column in range(width):
            gaps += planes[_KNOWN, row, column] == 0
        for column in range(width if gaps else 0):
            if planes[_KNOWN, row, column]:
                continue
            total, count = 0.0, 0
            if bottom <= row < bottom + rows and left <= column < left + columns:
                for near_row in range(max(row - 1, 0), min(row + 2, height)):
                    for near_column in range(max(column - 1, 0), min(column + 2, width)):
                        if planes[WEIGHT, near_row, near_column]:
                            total, count = total + planes[LIGHT, near_row, near_column], count + 1
            if not count and planes[WEIGHT, height - 1 - row, width - 1 - column]:
                total, count = planes[LIGHT, height - 1 - row, width - 1 - column], 1
            if count:
                planes[LIGHT, row, column], planes[_KNOWN, row, column] = total / count, 1


@kernel
def _gather(planes: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Copy the middle of the planes to each view, halving them in between, and return the coarsest."""
    for depth in range(len(views)):
        _, height, width = planes.shape
        if depth:
            height, width, finer = height // 2, width // 2, planes
            planes = np.empty((len(finer), height, width), np.float32)
            for kind in range(len(planes)):
                for row in range(height):
                    for column in range(width):
                        y, x = 2 * row, 2 * column
                        lower = finer[kind, y, x] + finer[kind, y, x + 1]
                        planes[kind, row, column] = lower + finer[kind, y + 1, x] + finer[kind, y + 1, x + 1]
        bottom, left = (height - SIDE) // 2, (width - SIDE) // 2
        for kind in range(len(planes)):
            for row in range(max(-bottom, 0), min(height - bottom, SIDE)):
                for column in range(max(-left, 0), min(width - left, SIDE)):
                    views[depth, kind, row, column] = planes[kind, bottom + row, left + column]
    return planes


def _outer_level(cells: np.ndarray) -> float:
    """Return the median light per pixel of the cells that lie furthest from the centre."""
    squares = _squared_radii(*cells.shape[1:]) * (cells[WEIGHT] > 0)
    outer = squares > 0.36 * squares.max()
    levels = cells[LIGHT][outer] / cells[_KNOWN][outer]
    levels.sort()
    return (levels.item((len(levels) - 1) // 2) + levels.item(len(levels) // 2)) / 2 if len(levels) else 0.0


@cache
def _squared_radii(height: int, width: int) -> np.ndarray:
    return np.add.outer(*((np.arange(side) - side / 2 + 0.5) ** 2 for side in (height, width)))


@kernel
def _finish(views: np.ndarray, sky: float) -> None:
    """Subtract what is left of the sky, and put the symmetric light in place of the counts."""
    last = views.shape[-1] - 1
    for depth in range(len(views)):
        cell = 1 << depth
        for row in range(last + 1):
            for column in range(last + 1):
                views[depth, LIGHT, row, column] -= sky * views[depth, _KNOWN, row, column]
                views[depth, WEIGHT, row, column] *= np.float32(1 / cell**2)
        for row in range(last + 1):
            for column in range(last + 1):
                opposite = views[depth, LIGHT, last - row, last - column]
                most = opposite + 2.5 * cell + max(opposite, np.float32(0)) * (1.5 / (1 + depth))
                views[depth, SYMMETRIC, row, column] = min(views[depth, LIGHT, row, column], np.float32(most))
