"""What makes a real disk differ from a smooth profile: arms, bars, rings, lopsidedness and knots."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.jit import kernel
from ..render import sersic
from ..render.fourier import Grid, waves
from ..render.profiles import Component
from .description import Population
from .draws import Dice

_LATTICE = np.linspace(-3.3, 3.3, 56)  # in half-light radii
# Points that each stand for an equal share of a round unit Gaussian, a golden angle apart.
_GAUSSIAN = np.sqrt(-2 * np.log((np.arange(24) + 0.5) / 24)) * np.exp(2.39996j * np.arange(24))


@dataclass(frozen=True)
class Features:
    """Light added to a disk, as shares of its smooth flux, at offsets in pixels from its centre.

    Attributes:
        offsets: The lattice on which `ripples` are sampled, along either axis.
        ripples: Signed light on that lattice.
        knots: Rows of x, y and share.
        knot_width: The Gaussian width of each knot.
    """

    offsets: np.ndarray
    ripples: np.ndarray
    knots: np.ndarray
    knot_width: float

    def points(self, flux: float) -> np.ndarray:
        """Return all the light as rows of x, y and flux."""
        rows, columns = np.nonzero(self.ripples)
        lattice = np.column_stack([self.offsets[columns], self.offsets[rows], self.ripples[rows, columns]])
        spread = np.column_stack([_GAUSSIAN.real, _GAUSSIAN.imag, np.zeros(len(_GAUSSIAN))]) * self.knot_width
        knots = (self.knots[:, None] * (1, 1, 1 / len(spread)) + spread).reshape(-1, 3)
        return np.vstack([lattice, knots]) * (1, 1, flux)

    def spectrum(self, grid: Grid, disk: Component) -> np.ndarray:
        """Return the transform of the light that is added to `disk`."""
        k = grid.wavenumbers
        # Rolling off at the lattice's Nyquist limit interpolates smoothly between its points.
        smooth = np.exp(-(np.minimum(k * np.float32((self.offsets[1] - self.offsets[0]) / 2.6), 2) ** 4))
        blur = np.exp(-(np.minimum(k * np.float32(self.knot_width), 6) ** 2) / 2)
        along_x = np.vstack(
            [
                self.ripples.astype(np.complex64) @ (waves(k, disk.x + self.offsets) * smooth),
                self.knots[:, 2:].astype(np.float32) * waves(k, disk.x + self.knots[:, 0]) * blur,
            ]
        ) * np.float32(disk.flux)
        along_y = np.vstack(
            [waves(k, disk.y + self.offsets) * smooth, waves(k, disk.y + self.knots[:, 1]) * blur]
        )
        return np.stack([along_y.T @ along_x, along_y.conj().T @ along_x])


def draw_features(dice: Dice, population: Population, disk: Component, disturbed: bool) -> Features:
    """Draw the features of a spiral, or the far stronger ones of a disturbed galaxy."""
    winding = dice.choice((-1, 1)) * dice.uniform(1.5, 9)
    # Each mode is: number of arms, amplitude, winding, phase, and the radius beyond which it fades.
    modes = [(dice.choice((2, 2, 2, 3, 4)), dice.uniform(0, 0.85), winding, dice.angle(), 10.0)]
    if disturbed:
        modes.append((1, dice.uniform(0.5, 1.0), dice.uniform(-2, 2), dice.angle(), 10.0))
    elif dice.chance(0.5):
        modes.append((1, dice.uniform(0, population.lopsidedness), dice.uniform(-3, 3), dice.angle(), 10.0))
    if dice.chance(0.25):
        modes.append((2, dice.uniform(0.2, 0.9), 0.0, dice.angle(), dice.uniform(0.4, 1.0)))
    if dice.chance(0.4):
        modes.append((0, dice.uniform(0, 0.35), dice.uniform(1.5, 6), dice.angle(), 10.0))
    growth = sersic.curve_for(sersic.tables().growth, disk.n)

    count = dice.randint(2, 5) if disturbed else dice.randint(3, 30)
    light = dice.uniform(0.35, 1.0) if disturbed else population.knot_light * dice.random() ** 1.5
    radii = disk.radius * np.sqrt(
        sersic.nodes()[np.searchsorted(growth, dice.arrays.uniform(0.08, 0.95, count))]
    )
    azimuths = dice.arrays.uniform(0, 2 * np.pi, count)
    places = radii * (np.cos(azimuths) + 1j * disk.axis_ratio * np.sin(azimuths)) * np.exp(1j * disk.angle)
    shares = dice.arrays.exponential(size=count)
    return Features(
        offsets=disk.radius * _LATTICE,
        ripples=_ripples(_LATTICE, growth, disk.axis_ratio, disk.angle, np.array(modes)),
        knots=np.column_stack([places.real, places.imag, light * shares / shares.sum()]),
        knot_width=disk.radius * (dice.uniform(0.03, 0.3) if disturbed else dice.log_uniform(0.01, 0.12)),
    )


@kernel
def _ripples(
    lattice: np.ndarray, growth: np.ndarray, axis_ratio: float, angle: float, modes: np.ndarray
) -> np.ndarray:
    """Return the light that the modes move into each cell of the lattice."""
    ripples = np.zeros((len(lattice), len(lattice)))
    cos, sin, cell = math.cos(angle), math.sin(angle), (lattice[1] - lattice[0]) ** 2 / axis_ratio
    for row, y in enumerate(lattice):
        for column, x in enumerate(lattice):
            u, v = x * cos + y * sin, (y * cos - x * sin) / axis_ratio
            square = u * u + v * v
            if square > lattice[-1] ** 2:
                continue
            ring = sersic.look_up(growth, 1.05 * square) - sersic.look_up(growth, 0.95 * square)
            azimuth, log_radius, contrast = math.atan2(v, u), math.log(square) / 2, 0.0
            for mode in range(len(modes)):
                arms, amplitude, winding, phase, reach = modes[mode]
                wave = math.cos(np.float32(arms * azimuth - winding * log_radius + phase))
                contrast += amplitude * wave / (1 + (square / reach**2) ** 2)
            taper = square / (square + 0.08) * (1 - (square / lattice[-1] ** 2) ** 4)
            ripples[row, column] = max(contrast * taper, -0.95) * cell * ring / (0.1 * math.pi * square)
    return ripples
