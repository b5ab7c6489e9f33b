"""Gauss-Hermite moments of the galaxy and the PSF on a ladder of scales.

They are linear in the pixels and smooth in the galaxy's parameters, which gives the network a precision on
bright galaxies that convolutions alone reach only slowly.
"""

import math

import numpy as np

from ..core.jit import kernel
from .pyramid import LEVELS, SIDE

SCALES = 0.8 * np.sqrt(2) ** np.arange(13)
PSF_SCALES = 9
ORDERS = 5
_WIDEST_IN_CELLS = 4.6  # a wider Gaussian would be cut by the view's edge

_TERMS = [(row, column) for row in range(ORDERS) for column in range(ORDERS - row)][1:]
_EVEN_TERMS = [term for term in _TERMS if sum(term) % 2 == 0]
TERMS, EVEN_TERMS = np.array(_TERMS), np.array(_EVEN_TERMS)
GALAXY_FEATURES = len(SCALES) * (len(TERMS) + len(EVEN_TERMS) + 5)
PSF_FEATURES = PSF_SCALES * (len(TERMS) + 1)


@kernel
def _hermite_functions(count: int, centre: float, scale: float) -> np.ndarray:
    functions = np.zeros((ORDERS, count), np.float32)
    for index in range(count):
        u = (index - centre) / scale
        if abs(u) < 6:
            window = math.exp(-u * u / 2)
            functions[0, index], functions[1, index] = window, window * u
            functions[2, index], functions[3, index] = window * (u * u - 1), window * u * (u * u - 3)
            functions[4, index] = window * (u**4 - 6 * u * u + 3)
    return functions


@kernel
def _project(image: np.ndarray, along_y: np.ndarray, along_x: np.ndarray, moments: np.ndarray) -> None:
    """Add the image's moments, indexed by their orders in y and x."""
    for row in range(image.shape[0]):
        if along_y[0, row]:
            line = image[row]
            for order_x in range(ORDERS):
                total, function = np.float32(0), along_x[order_x]
                for column in range(len(line)):
                    total += line[column] * function[column]
                for order_y in range(ORDERS - order_x):
                    moments[order_y, order_x] += total * along_y[order_y, row]


@kernel
def galaxy_moments(views: np.ndarray, x: float, y: float) -> np.ndarray:
    """Return moments about a point that is `x` and `y` pixels from the views' centre.

    Returns:
        Shape ``(3, scales, ORDERS, ORDERS)``: those of the light, of the light without what has no
        counterpart on the opposite side (mostly neighbours), and of the weights.
    """
    symmetric = np.empty((LEVELS, SIDE, SIDE), np.float32)
    for depth in range(LEVELS):
        for row in range(SIDE):
            for column in range(SIDE):
                here, opposite = (
                    views[depth, 0, row, column],
                    views[depth, 0, SIDE - 1 - row, SIDE - 1 - column],
                )
                tolerance = 2.5 * (1 << depth) + max(opposite, 0) * (1.5 / (1 + depth))
                symmetric[depth, row, column] = min(here, opposite + tolerance)
    moments, depth = np.zeros((3, len(SCALES), ORDERS, ORDERS)), 0
    for index, scale in enumerate(SCALES):
        if scale / (1 << depth) > _WIDEST_IN_CELLS and depth < LEVELS - 1:
            depth += 1
        cell = 1 << depth
        along_x = _hermite_functions(SIDE, (SIDE - 1) / 2 + x / cell, scale / cell)
        along_y = _hermite_functions(SIDE, (SIDE - 1) / 2 + y / cell, scale / cell)
        _project(views[depth, 0], along_y, along_x, moments[0, index])
        _project(symmetric[depth], along_y, along_x, moments[1, index])
        _project(views[depth, 1], along_y, along_x, moments[2, index])
        moments[2, index, 0, 0] *= cell**2 / (2 * math.pi * scale**2)
    return moments


@kernel
def psf_moments(psf: np.ndarray, x: float, y: float, scales: np.ndarray) -> np.ndarray:
    """Return a PSF's moments about a position in its image, shape ``(scales, ORDERS, ORDERS)``."""
    moments = np.zeros((len(scales), ORDERS, ORDERS))
    for index in range(len(scales)):
        along_x = _hermite_functions(psf.shape[1], x, scales[index])
        _project(psf, _hermite_functions(psf.shape[0], y, scales[index]), along_x, moments[index])
    return moments


@kernel
def characterise(moments: np.ndarray) -> tuple[float, float, float, float, float]:
    """Return a rough size, flux and signal-to-noise, and the elongations along x and along the diagonal.

    They are taken near the smallest scale at which the signal-to-noise peaks, since larger scales may
    belong to neighbours. `moments` is the result of `galaxy_moments`, in units of the noise.
    """
    symmetric, best = moments[1], 0.0
    total = log_size = flux = along_x = diagonal = 0.0
    for index, scale in enumerate(SCALES):
        ratio = max(symmetric[index, 0, 0] / (math.sqrt(math.pi) * scale), 0.0)
        if best > 5 and ratio < 0.7 * best:
            break
        # The constant and the slight preference for small scales settle the case where nothing is seen.
        best, weight = max(best, ratio), ((ratio + 3) / scale**0.1) ** 8
        wider = symmetric[min(index + 1, len(SCALES) - 1)]
        total, log_size = total + weight, log_size + weight * math.log(scale)
        flux += weight * (max(wider[0, 0], 0.0) + 8 * scale)
        along_x, diagonal = along_x + weight * (wider[0, 2] - wider[2, 0]), diagonal + weight * wider[1, 1]
    return math.exp(log_size / total), flux / total, best, along_x, diagonal


@kernel
def turned(moments: np.ndarray, term: np.ndarray, turn: tuple[bool, int, int]) -> float:
    swap, sign_x, sign_y = turn
    value = moments[term[1], term[0]] if swap else moments[term[0], term[1]]
    return value * (sign_y if term[0] % 2 else 1) * (sign_x if term[1] % 2 else 1)


@kernel
def write_features(
    features: np.ndarray, galaxy: np.ndarray, psf: np.ndarray, flux: float, turn: tuple[bool, int, int]
) -> None:
    """Fill in `GALAXY_FEATURES` and then `PSF_FEATURES` values, as they are after turning the image.

    `turn` says whether x and y are swapped, and then gives the signs of the new x and y.
    """
    place = 0
    for index, scale in enumerate(SCALES):
        noise = math.sqrt(math.pi) * scale
        for kind in range(2):
            light = galaxy[kind, index, 0, 0]
            features[place], features[place + 1] = math.asinh(5 * light / flux), math.asinh(light / noise / 3)
            place += 2
            for term in EVEN_TERMS if kind else TERMS:
                ratio = turned(galaxy[kind, index], term, turn) / (abs(light) + 5 * noise)
                features[place] = ratio / math.sqrt(1 + ratio * ratio / 16)
                place += 1
        features[place] = galaxy[2, index, 0, 0]
        place += 1
    for index in range(PSF_SCALES):
        light = max(psf[index, 0, 0], 0.0) + 1e-3
        features[place] = math.log(light) if psf[index, 0, 0] else 0.0
        place += 1
        for term in TERMS:
            features[place] = turned(psf[index], term, turn) / light
            place += 1
