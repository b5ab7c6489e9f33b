"""Measuring galaxies with the network."""

from collections.abc import Mapping
from typing import Unpack

from ..io.options import PathName
from ..io.targets import Source
from ..network.predictor import Predictor
from .catalog import Catalog
from .measure import MeasureJob
from .routing import for_each_model
from .runner import Options, run


def predict(
    source: Source,
    output: PathName | None = None,
    *,
    model: PathName | Mapping[str, PathName] | None = None,
    model_column: str | None = None,
    samples: int = 0,
    seed: int = 0,
    device: str = "auto",
    **options: Unpack[Options],
) -> Catalog:
    """Measure every galaxy of an input with a trained network.

    Args:
        source: A table, a folder, FITS files or arrays.
        output: The catalogue to write, if any.
        model: A model file; by default the bundled one. With `model_column`, a file for each of its values.
        model_column: The column that chooses each row's model.
        samples: Joint draws to store for each galaxy.
        seed: Keys the draws.
        device: ``cpu``, ``cuda``, or ``auto`` for CUDA where there is one.
        options: How to read the input and run the job.
    """
    job = for_each_model(lambda one: MeasureJob(Predictor(one, device), samples, seed), model, model_column)
    return Catalog(run(job, source, output, **options))
