"""The model of a stamp as a vector of parameters, and its image and derivatives.

The vector holds blocks of seven, in the order of `Component`'s fields, and ends with the sky. Fluxes, radii
and indices are logarithms. The first two blocks are the target's disk and bulge, and any others are
neighbours. The disk's first three slots are the whole target's flux and centre. The bulge's are its share
of the light, which acts as 0 or 1 when it lies beyond them, and its offset from that centre. A single
Sérsic profile is a disk with no bulge.
"""

import math

import numpy as np

from ..core.jit import kernel
from ..render.derivatives import derivative_spectra
from ..render.fourier import synthesise
from ..render.profiles import Component, add_component
from .canvas import Canvas

BLOCK = 7
FLUX, X, Y, RADIUS, INDEX, RATIO, ANGLE = range(BLOCK)
DISK, BULGE, NEIGHBOURS = 0, BLOCK, 2 * BLOCK
BT = BULGE + FLUX
SKY = -1


@kernel
def share_of(values: np.ndarray, start: int) -> float:
    """Return the fraction of its source's flux that the block at `start` carries."""
    bt = min(max(values[BT], 0.0), 1.0)
    return 1 - bt if start == DISK else bt if start == BULGE else 1.0


@kernel
def component_at(values: np.ndarray, start: int, share: float) -> Component:
    """Return the block at `start` as a component with `share` of its source's flux."""
    block = values[start : start + BLOCK]
    flux, x, y = block[FLUX], block[X], block[Y]
    if start == BULGE:
        flux, x, y = values[FLUX], x + values[X], y + values[Y]
    radius, n = math.exp(block[RADIUS]), math.exp(block[INDEX])
    return Component(share * math.exp(flux), x, y, radius, n, block[RATIO], block[ANGLE])


@kernel
def _pixels(canvas: Canvas, spectrum: np.ndarray) -> np.ndarray:
    return synthesise(spectrum, canvas.psf_spectrum, canvas.row_basis, canvas.column_basis).reshape(-1)


@kernel
def draw_light(canvas: Canvas, values: np.ndarray) -> np.ndarray:
    """Return the flattened image of the sources, without the sky."""
    spectrum = np.zeros(canvas.psf_spectrum.shape, np.complex64)
    for start in range(0, len(values) - 1, BLOCK):
        share = share_of(values, start)
        if share > 0:
            part = component_at(values, start, share)
            add_component(spectrum, canvas.wavenumbers, canvas.tables.transform, part)
    return _pixels(canvas, spectrum)


@kernel
def add_scaled(total: np.ndarray, image: np.ndarray, factor: float) -> None:
    """Add a multiple of one flat float32 array to another."""
    for pixel in range(len(total)):
        total[pixel] += np.float32(factor) * image[pixel]


@kernel
def draw_derivatives(canvas: Canvas, values: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Return flattened images: the derivative for each index in `free`, then the model with its sky."""
    rows = np.zeros((len(free) + 1, len(canvas.row_basis) * len(canvas.column_basis)), np.float32)
    for start in range(0, len(values) - 1, BLOCK):
        share, owner = share_of(values, start), DISK if start == BULGE else start
        if share == 0:
            continue
        spectra = derivative_spectra(canvas.wavenumbers, canvas.tables, component_at(values, start, 1.0))
        light = _pixels(canvas, spectra[FLUX])
        add_scaled(rows[-1], light, share)
        for row in range(len(free)):
            slot = free[row]
            if slot == owner + FLUX:
                add_scaled(rows[row], light, share)
            elif slot == BT:
                if start <= BULGE and share < 1:
                    add_scaled(rows[row], light, 1.0 if start == BULGE else -1.0)
            elif start < slot < start + BLOCK or owner + X <= slot <= owner + Y:
                add_scaled(rows[row], _pixels(canvas, spectra[slot % BLOCK]), share)
    for pixel in range(rows.shape[1]):
        rows[-1, pixel] += np.float32(values[SKY])
        if len(free) and free[-1] == len(values) - 1:
            rows[-2, pixel] = 1
    return rows
