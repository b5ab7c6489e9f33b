"""A class for each galaxy, from the posterior of its bulge-to-total ratio."""

import numpy as np

from .estimator import Column
from .marginals import cumulative_probability
from .mixtures import Mixtures
from .quantities import BT

DISK_LIMIT, BULGE_LIMIT = 0.2, 0.8
LABELS = DISK, INTERMEDIATE, BULGE, UNCONSTRAINED = (
    "disk-dominated",
    "intermediate",
    "bulge-dominated",
    "unconstrained",
)
_CONFIDENT = 0.85  # from benchmarks/labels.py: over 90% are then right even among faint galaxies
_NARROW, _WIDE = 0.1, 0.2  # standard deviations of B/T; knowing nothing gives 0.29 or more
_GRID = (np.arange(20) + 0.5) / 20

COLUMNS = (
    Column("p_disk_dominated", f"Probability that bt is below {DISK_LIMIT}"),
    Column("p_bulge_dominated", f"Probability that bt is above {BULGE_LIMIT}"),
    Column("morphology", "disk-dominated, intermediate, bulge-dominated or unconstrained", dtype="string"),
)


def classify(posteriors: Mixtures) -> dict[str, np.ndarray]:
    """Return the values of `COLUMNS`.

    A galaxy that is known to lie on the border of a class is intermediate, not unconstrained.
    """
    nodes = np.tile([DISK_LIMIT, BULGE_LIMIT, *_GRID], (len(posteriors), 1))
    above = 1 - cumulative_probability(*posteriors.marginal(BT.name), nodes)
    disk, bulge, on_grid = 1 - above[:, 0], above[:, 1], above[:, 2:]
    variance = (2 * _GRID * on_grid).mean(axis=1) - on_grid.mean(axis=1) ** 2
    between = (variance <= _NARROW**2) | ((variance <= _WIDE**2) & (disk + bulge <= 0.5))
    label = np.select(
        [disk >= _CONFIDENT, bulge >= _CONFIDENT, between], [DISK, BULGE, INTERMEDIATE], UNCONSTRAINED
    )
    values = (np.clip(disk, 0, 1), np.clip(bulge, 0, 1), label)
    return {column.name: value for column, value in zip(COLUMNS, values, strict=True)}


def members(bt: np.ndarray) -> dict[str, np.ndarray]:
    """Return which of these exact values of B/T belong to each class."""
    return {
        DISK: bt < DISK_LIMIT,
        INTERMEDIATE: (bt >= DISK_LIMIT) & (bt <= BULGE_LIMIT),
        BULGE: bt > BULGE_LIMIT,
    }
