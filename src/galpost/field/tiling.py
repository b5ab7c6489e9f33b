"""Dividing an image of any size into parts that fit in memory."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from ..images.frames import Frame
from .sky import MESH, significance

TILE = 2048  # pixels a side; searching one takes about 200 MB
CELL = 4300  # holds a 4k detector or a survey's patch, over which a polynomial can follow the PSF
_MARGIN = 2 * MESH  # a multiple of it, so that neighbouring tiles agree about the sky


class Area(NamedTuple):
    """A rectangle of pixels, which lacks its `right` column and its `top` row."""

    left: int
    bottom: int
    right: int
    top: int

    @property
    def middle(self) -> np.ndarray:
        return np.array([self.left + self.right - 1, self.bottom + self.top - 1]) / 2

    @property
    def half_sides(self) -> np.ndarray:
        return np.array([self.right - self.left, self.top - self.bottom]) / 2

    def holds(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (
            (self.left <= x + 0.5) & (x + 0.5 < self.right) & (self.bottom <= y + 0.5) & (y + 0.5 < self.top)
        )

    def places(self, positions: np.ndarray) -> np.ndarray:
        """Return rows of x and y as -1 to 1 across the area."""
        return np.asarray((positions - self.middle) / self.half_sides)


def whole(frame: Frame) -> Area:
    return Area(0, 0, frame.shape[1], frame.shape[0])


def cells(frame: Frame) -> list[Area]:
    """Return the fewest equal parts of an image that may each have a PSF of their own."""
    rows, columns = (
        pairwise(side * step // -(-side // CELL) for step in range(-(-side // CELL) + 1))
        for side in frame.shape
    )
    return [Area(left, bottom, right, top) for (bottom, top), (left, right) in product(rows, columns)]


class Tile(NamedTuple):
    """Part of an image with a margin around it, less the sky and in units of the noise."""

    light: np.ndarray
    mask: np.ndarray
    left: int
    bottom: int
    own: Area  # what it answers for, in the whole image's pixels


def tiles(frame: Frame, area: Area) -> Iterator[Tile]:
    """Yield the parts of an area that hold any data."""
    for bottom, left in product(range(area.bottom, area.top, TILE), range(area.left, area.right, TILE)):
        own = Area(left, bottom, min(left + TILE, area.right), min(bottom + TILE, area.top))
        rows, columns = (slice(max(low - _MARGIN, 0), high + _MARGIN) for low, high in (own[1::2], own[::2]))
        image, mask, _ = frame.section(rows, columns)
        mask = mask | (image == 0)  # padding, which would pass for a sky without noise
        if (light := significance(image, mask)) is not None:
            light[mask] = 0
            yield Tile(light, mask, columns.start, rows.start, own)
