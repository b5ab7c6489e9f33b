"""The cheapest rendering of a stamp that its noise cannot tell from an exact one."""

from typing import NamedTuple

import numpy as np

from ..render import sersic
from ..render.fourier import grid_for
from ..render.profiles import Component, Psf

_IGNORED_CHI_SQUARE = 3.0  # spread over thousands of waves, it moves no parameter


class Canvas(NamedTuple):
    """The renderer's arrays for one stamp and PSF."""

    wavenumbers: np.ndarray
    psf_spectrum: np.ndarray
    row_basis: np.ndarray
    column_basis: np.ndarray
    tables: sersic.SersicTables


def canvas_for(parts: list[Component], psf: Psf, fwhm: float, shape: tuple[int, int]) -> Canvas:
    """Return a canvas for components like these, whose fluxes are in units of a pixel's noise."""
    period = 0.0
    for part in parts:
        reach = max(part.x, shape[1] - 1 - part.x, part.y, shape[0] - 1 - part.y)
        # Beyond this the PSF of a periodic copy is lost in the noise.
        halo = min(fwhm * max(2.0, (part.flux / 100) ** 0.25), max(psf.image.shape) / 2)
        period = max(period, reach + halo + part.radius * min(2.0, 0.6 / part.axis_ratio))
    grid = grid_for(period)
    wavenumbers, spectrum = grid.wavenumbers, psf.spectrum(grid)

    # So are the highest wavenumbers, even for a profile with a bulge's cusp.
    widths = np.diff(wavenumbers, prepend=0) / np.pi
    power = (spectrum.real**2 + spectrum.imag**2).mean(0) * np.outer(widths, widths)
    shells = np.diff(power.astype(float).cumsum(0).cumsum(1).diagonal(), prepend=0)
    light = sum((part.flux / (1 + wavenumbers * part.radius * part.axis_ratio / 2)) ** 2 for part in parts)
    nodes = len(wavenumbers)
    kept = max(int(((shells * light)[::-1].cumsum() > _IGNORED_CHI_SQUARE).sum()), nodes // 2)
    columns = np.concatenate([np.arange(kept), nodes + np.arange(kept)])
    return Canvas(
        wavenumbers[:kept],
        np.ascontiguousarray(spectrum[:, :kept, :kept]),
        grid.basis(shape[0]).take(columns, 1),
        grid.basis(shape[1]).take(columns, 1),
        sersic.tables(),
    )
