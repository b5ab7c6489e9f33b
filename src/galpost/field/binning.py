"""Summing pixels in squares, which brings a large galaxy within a method's window."""

from dataclasses import replace

import numpy as np

from ..core.cutout import Cutout, FinePsf
from ..core.psf_sampling import at_pixels, finest_psfs
from .sky import block_sums


def binned(cutout: Cutout, factor: int) -> Cutout:
    """Return a cutout with pixels `factor` times as wide, one of which is centred on the target.

    A new pixel is masked if half of its old ones are. Its `origin` stays in the file's pixels.
    """
    if factor == 1:
        return cutout
    left, bottom = (round(place - (factor - 1) / 2) % factor for place in (cutout.x, cutout.y))
    part = cutout.section(slice(bottom, None), slice(left, None))
    counts = _sums(~part.mask, factor)
    scale = factor**2 / np.maximum(counts, 1)
    image = _sums(np.where(part.mask, np.float32(0), part.image), factor) * scale
    sigma = (
        None
        if part.sigma is None
        else np.sqrt(_sums(np.where(part.mask, np.float32(0), part.sigma) ** 2, factor)) * scale
    )
    fine = tuple(binned_psf(psf, factor) for psf in finest_psfs(cutout))
    return replace(
        part,
        image=image,
        mask=counts <= factor**2 / 2,
        sigma=sigma,
        psfs=tuple(at_pixels(*psf) for psf in fine) or None,
        fine_psfs=fine or None,
        x=(part.x + 0.5) / factor - 0.5,
        y=(part.y + 0.5) / factor - 0.5,
        pixel_scale=cutout.pixel_scale * factor,
        sky_matrix=None if cutout.sky_matrix is None else cutout.sky_matrix * factor,
    )


def unbinned(cutout: Cutout, factor: int, x: float, y: float) -> tuple[float, float]:
    """Return where a position in a binned cutout lies in its file."""
    return cutout.origin[0] + (x + 0.5) * factor - 0.5, cutout.origin[1] + (y + 0.5) * factor - 0.5


def binned_psf(psf: FinePsf, factor: int) -> FinePsf:
    """Return a PSF with the response of pixels that are sums of `factor` by `factor` of its image's."""
    margin, shifts = int(factor * psf.oversampling), (np.arange(factor) - (factor - 1) / 2) * psf.oversampling
    # An even side gains a sample, which puts its middle on one.
    along_y, along_x = (
        np.sinc(
            np.arange(-margin - (1 - side % 2) / 2, side + margin)[:, None, None]
            - np.arange(side)[:, None]
            - shifts
        ).mean(-1)
        for side in psf.pixels.shape
    )
    pixels = along_y @ psf.pixels @ along_x.T
    return FinePsf((pixels / pixels.sum()).astype(np.float32), psf.oversampling * factor)


def _sums(planes: np.ndarray, factor: int) -> np.ndarray:
    return np.stack([block_sums(plane.astype(np.float32, copy=False), factor) for plane in planes])
