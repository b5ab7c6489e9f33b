"""The pixels around one galaxy, with all that is needed to interpret them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Cutout:
    """One target in one or more aligned bands, the first of which is the reference band.

    Files and the simulator both make cutouts. Planes are C-ordered in native byte order, and may be views
    of a shared image: nothing writes to them. The sky need not have been subtracted.

    Attributes:
        image: Pixel values, float32, shape ``(bands, ny, nx)``. Arbitrary wherever `mask` is set.
        mask: True for unusable pixels, same shape. Covers every non-finite value and non-positive sigma.
        sigma: Standard deviation of each pixel, float32, same shape; None if there is no noise map.
        psfs: One float32 image a band, at the image's sampling, summing to 1 and including the pixel
            response, with its source near the middle; None if the PSF is unknown.
        psf_from_fwhm: Whether the PSFs are stand-ins made from a width, so that their shape is a guess.
        x: The target's column in `image`, counted from 0 at the first pixel's centre.
        y: The target's row.
        pixel_scale: Arcseconds a pixel.
        zeropoint: Magnitude of a flux of 1 in the reference band; None if unknown.
        object_id: Names the galaxy, and keys its random streams.
        origin: The ``(x, y)`` of ``image[:, 0, 0]`` in the file that it was cut from.
        sky_matrix: Arcseconds east and north (rows) for a step in x and y (columns) at the target;
            None without a WCS.
        wcs_cards: The WCS keywords of the file that it was cut from; None without a WCS.
        stem: Names this row's own output files. Safe as a file name, and unlike every other row's.

    Example:
        >>> image = np.ones((1, 64, 64), np.float32)
        >>> cutout = galpost.Cutout(image=image, mask=image < 0, x=40, y=30, pixel_scale=0.168)
        >>> cutout.section(slice(20, 41), slice(30, 51)).x
        10
    """

    image: np.ndarray
    mask: np.ndarray
    sigma: np.ndarray | None = None
    psfs: tuple[np.ndarray, ...] | None = None
    psf_from_fwhm: bool = False
    x: float
    y: float
    pixel_scale: float
    zeropoint: float | None = None
    object_id: str = ""
    origin: tuple[int, int] = (0, 0)
    sky_matrix: np.ndarray | None = None
    wcs_cards: Mapping[str, Any] | None = None
    stem: str = ""

    def section(self, rows: slice, columns: slice) -> "Cutout":
        """Return a part, as a view."""
        return replace(
            self,
            image=self.image[:, rows, columns],
            mask=self.mask[:, rows, columns],
            sigma=None if self.sigma is None else self.sigma[:, rows, columns],
            x=self.x - columns.start,
            y=self.y - rows.start,
            origin=(self.origin[0] + columns.start, self.origin[1] + rows.start),
        )


def window_slices(shape: tuple[int, ...], x: float, y: float, size: int) -> tuple[slice, slice]:
    """Return the rows and columns of an image that lie in a square of side `size` around a position."""
    left, bottom = round(x) - size // 2, round(y) - size // 2
    return (
        slice(max(bottom, 0), min(bottom + size, shape[-2])),
        slice(max(left, 0), min(left + size, shape[-1])),
    )


def centred_slices(
    shape: tuple[int, ...], x: float, y: float, size: int
) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Return the rows and columns of an image in the square whose middle is nearest a position.

    The second pair says where they lie in that square. About the image's middle, this is a centre crop.
    """
    starts = (math.ceil(y - size / 2), math.ceil(x - size / 2))
    rows, columns = (
        slice(max(start, 0), min(start + size, length))
        for start, length in zip(starts, shape[-2:], strict=True)
    )
    down, across = (
        slice(s.start - start, s.stop - start) for s, start in zip((rows, columns), starts, strict=True)
    )
    return (rows, columns), (down, across)
