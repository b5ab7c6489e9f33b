"""Derivatives of a component's transform, from the renderer's own table."""

import math

import numpy as np

from ..core.jit import kernel
from . import sersic
from .fourier import waves
from .profiles import Component


@kernel
def derivative_spectra(wavenumbers: np.ndarray, tables: sersic.SersicTables, part: Component) -> np.ndarray:
    """Return a spectrum for each field of a component: the derivative of `render.add_component`'s.

    Those for the flux, the radius and the index are with respect to their logarithms, so the first is the
    component's spectrum itself.
    """
    count = len(wavenumbers)
    spectra = np.empty((7, 2, count, count), np.complex64)
    curve, slope = sersic.curve_for(tables.transform, part.n), sersic.curve_for(tables.slope, part.n)
    index_slope = sersic.index_slope_for(tables.transform, part.n)
    shift = waves(wavenumbers, np.array([part.x, part.y]))
    cos, sin = math.cos(part.angle), math.sin(part.angle)
    major, minor = part.radius, part.radius * part.axis_ratio
    per_ratio, per_angle = np.float32(1 / part.axis_ratio), np.float32(1 / part.axis_ratio - part.axis_ratio)
    for sign in range(2):
        for row in range(count):
            ky = -wavenumbers[row] if sign else wavenumbers[row]
            phase = np.complex64(part.flux * (shift[1, row].conjugate() if sign else shift[1, row]))
            for node in range(count):
                kx = wavenumbers[node]
                along = np.float32(major * cos) * kx + np.float32(major * sin) * ky
                across = np.float32(minor * cos) * ky - np.float32(minor * sin) * kx
                square, wave = along * along + across * across, phase * shift[0, node]
                value = _scaled(wave, sersic.look_up(curve, square))
                turned = np.complex64(complex(value.imag, -value.real))
                by_radius = sersic.look_up(slope, square)
                by_shape = by_radius * across / square
                spectra[0, sign, row, node] = value
                spectra[1, sign, row, node] = _scaled(turned, kx)
                spectra[2, sign, row, node] = _scaled(turned, ky)
                spectra[3, sign, row, node] = _scaled(wave, by_radius)
                spectra[4, sign, row, node] = _scaled(wave, sersic.look_up(index_slope, square))
                spectra[5, sign, row, node] = _scaled(wave, by_shape * across * per_ratio)
                spectra[6, sign, row, node] = _scaled(wave, by_shape * along * per_angle)
    return spectra


@kernel
def _scaled(wave: np.complex64, factor: np.float32) -> np.complex64:
    return np.complex64(complex(wave.real * factor, wave.imag * factor))
