"""A class for each galaxy, from the posterior of its bulge-to-total ratio."""

import numpy as np

from .estimator import Column
from .mixtures import Mixtures
from .quantities import BT

DISK_LIMIT, BULGE_LIMIT = 0.2, 0.8
_CONFIDENT, _LIKELY = 0.8, 0.6

COLUMNS = (
    Column("p_disk_dominated", f"Probability that bt is below {DISK_LIMIT}"),
    Column("p_bulge_dominated", f"Probability that bt is above {BULGE_LIMIT}"),
    Column("morphology", "disk-dominated, intermediate, bulge-dominated or unconstrained", dtype="string"),
)


def classify(posteriors: Mixtures) -> dict[str, np.ndarray]:
    """Return the values of `COLUMNS`."""
    disk = posteriors.probability_below(BT.name, DISK_LIMIT)
    bulge = 1 - posteriors.probability_below(BT.name, BULGE_LIMIT)
    label = np.select(
        [disk >= _CONFIDENT, bulge >= _CONFIDENT, 1 - disk - bulge >= _LIKELY],
        ["disk-dominated", "bulge-dominated", "intermediate"],
        "unconstrained",
    )
    values = (np.clip(disk, 0, 1), np.clip(bulge, 0, 1), label)
    return {column.name: value for column, value in zip(COLUMNS, values, strict=True)}
