"""Measuring galaxies with the network."""

from typing import Unpack

from ..io.options import PathName
from ..io.targets import Source
from ..network.predictor import Predictor
from .catalog import Catalog
from .measure import MeasureJob
from .runner import Options, run


def predict(
    source: Source,
    output: PathName | None = None,
    *,
    model: PathName | None = None,
    samples: int = 0,
    seed: int = 0,
    device: str = "auto",
    **options: Unpack[Options],
) -> Catalog:
    """Measure every galaxy of an input with a trained network.

    Args:
        source: A table, a folder, FITS files or arrays.
        output: The catalogue to write, if any.
        model: A model file; by default the bundled one.
        samples: Joint draws to store for each galaxy.
        seed: Keys the draws.
        device: ``cpu``, ``cuda``, or ``auto`` for CUDA where there is one.
        options: How to read the input and run the job.
    """
    return Catalog(run(MeasureJob(Predictor(model, device), samples, seed), source, output, **options))
