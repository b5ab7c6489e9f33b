"""First guesses at one model from the solution of another. They set the speed of a fit, not its result."""

import math

import numpy as np

from ..render.structure import structure_of
from . import beliefs
from .model import ANGLE, BT, BULGE, DISK, FLUX, INDEX, NUCLEUS, RADIUS, RATIO, component_at
from .priors import Slice


def as_single(values: np.ndarray) -> np.ndarray:
    """Return the parameters with one profile that stands for the bulge and the disk."""
    disk, bulge = component_at(values, DISK), component_at(values, BULGE)
    whole, single = structure_of(disk, bulge), values.copy()
    single[BT] = -1
    single[DISK:BULGE] = math.log(whole.major_radius), math.log(whole.sersic_n), whole.axis_ratio, whole.angle
    return single


def shared_out(single: np.ndarray, bt: Slice, share: float) -> np.ndarray:
    """Return a bulge, a disk and a nucleus that look like a single profile with its own nucleus."""
    values, bulge = single.copy(), min(max(bt.centre, 0), 1)
    # Light that moves to the nucleus leaves a larger, flatter host.
    hollowed = math.log((1 - max(single[NUCLEUS], 0)) / (1 - max(share, 0)))
    # Forcing a higher index on the same pixels gives a larger, brighter galaxy.
    steeper = math.log(0.9 + 3.3 * bulge**1.5) - max(values[DISK + INDEX] - 1.5 * hollowed, -0.5)
    values[FLUX] += 0.16 * steeper
    values[DISK + RADIUS] += 0.2 * steeper + hollowed - bulge**1.3 * math.log(beliefs.SIZE_RATIO)
    values[BULGE + RADIUS] = values[DISK + RADIUS] + math.log(beliefs.SIZE_RATIO)
    values[BULGE + RATIO] = bulge * values[DISK + RATIO] + (1 - bulge) * 0.7
    values[BULGE + ANGLE] = values[DISK + ANGLE]
    values[DISK + INDEX], values[BULGE + INDEX] = 0.0, math.log(beliefs.CLASSICAL_INDEX)
    values[BT], values[NUCLEUS] = bt.centre, share
    return values


def swapped(values: np.ndarray, lead: float) -> np.ndarray:
    """Return a start with the shapes exchanged, and the disk's log radius `lead` above the galaxy's."""
    start, shape, radius = values.copy(), np.array([RATIO, ANGLE]), as_single(values)[DISK + RADIUS]
    start[DISK + RADIUS], start[BULGE + RADIUS] = radius + lead, radius - lead
    start[DISK + shape], start[BULGE + shape] = values[BULGE + shape], values[DISK + shape]
    start[DISK + INDEX], start[BULGE + INDEX], start[BT] = 0.0, math.log(beliefs.CLASSICAL_INDEX), 0.6
    return start


def flattened(values: np.ndarray) -> np.ndarray:
    """Return a start with a pseudo-bulge in place of a classical one."""
    start = values.copy()
    if start[BULGE + INDEX] > math.log(2):
        usual = start[DISK + RADIUS] + math.log(beliefs.PSEUDO_SIZE_RATIO)
        start[BT], start[BULGE + RADIUS] = 0.6 * start[BT], min(start[BULGE + RADIUS] - 0.5, usual)
        start[BULGE + INDEX] = math.log(beliefs.PSEUDO_INDEX)
    return start
