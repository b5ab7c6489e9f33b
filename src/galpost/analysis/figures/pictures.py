"""Drawing images of galaxies."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm, Normalize
from matplotlib.figure import Figure

from ...core.cutout import Cutout, window_slices
from ...field.sky import measure_sky
from .marks import note
from .style import COLOURS, HALO, styled, wrapped_panels

_GREYS = colormaps["gray_r"].with_extremes(bad="#cfe3f2")
_SIGNED = colormaps["RdBu_r"].with_extremes(bad="0.8")
_GALLERY_COLUMNS = 6


def stretch(pixels: np.ndarray, noise: float) -> Normalize:
    """Return a scale for sky-subtracted pixels that shows both the noise and the brightest of them."""
    peak = float(np.max(np.abs(pixels), where=np.isfinite(pixels), initial=0))
    noise = noise if noise > 0 else peak / 1000 or 1.0
    return AsinhNorm(3 * noise, -2 * noise, max(peak, 8 * noise))


def draw_pixels(
    axes: Axes, pixels: np.ndarray, origin: tuple[int, int], norm: Normalize, signed: bool = False
) -> None:
    """Draw an image in its file's pixel coordinates."""
    (left, bottom), (height, width) = origin, pixels.shape
    extent = (left - 0.5, left + width - 0.5, bottom - 0.5, bottom + height - 0.5)
    axes.imshow(pixels, cmap=_SIGNED if signed else _GREYS, norm=norm, extent=extent)
    axes.set(xticks=[], yticks=[])


def draw_cutout(axes: Axes, cutout: Cutout, side: int, centre: tuple[float, float] | None = None) -> None:
    """Draw a square of the reference band, with bad pixels tinted and a scale bar."""
    x, y = np.subtract(centre, cutout.origin) if centre else (cutout.x, cutout.y)
    rows, columns = window_slices(cutout.image.shape, float(x), float(y), side)
    sky = measure_sky(cutout.image[0].copy(), cutout.mask[0].copy(), None)
    pixels = np.where(cutout.mask[0], np.nan, cutout.image[0] - sky.level)[rows, columns]
    origin = (cutout.origin[0] + columns.start, cutout.origin[1] + rows.start)
    draw_pixels(axes, pixels, origin, stretch(pixels, sky.noise))
    add_scale_bar(axes, pixels.shape[1] * cutout.pixel_scale)


def add_scale_bar(axes: Axes, width_arcsec: float) -> None:
    """Mark a round length on an image of this width."""
    decade = 10 ** np.floor(np.log10(width_arcsec / 3))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= width_arcsec / 3 * 1.001)
    ends = [0.05, 0.05 + length / width_arcsec]
    axes.plot(ends, [0.05, 0.05], color=COLOURS[1], transform=axes.transAxes, scalex=False, scaley=False)
    note(axes, 0.05, 0.07, f"{length:g}\N{DOUBLE PRIME}", color=COLOURS[1], va="bottom", path_effects=HALO)


def side_for(cutout: Cutout, radius_arcsec: float) -> int:
    """Return a side, in pixels, that shows a galaxy and its surroundings."""
    return int(np.clip(np.nan_to_num(12 * radius_arcsec / cutout.pixel_scale, nan=96), 48, 1024))


@styled
def gallery(exhibits: Sequence[tuple[Cutout, float, str, str]]) -> Figure:
    """A picture of each galaxy, from its cutout, radius in arcseconds, title and caption."""
    figure, grid = wrapped_panels(len(exhibits), _GALLERY_COLUMNS, width=1.85, height=2.3)
    for axes, (cutout, radius, title, caption) in zip(grid.flat, exhibits, strict=False):
        draw_cutout(axes, cutout, side_for(cutout, radius))
        axes.set_title(title, size=7)
        axes.set_xlabel(caption, size=7)
    return figure
