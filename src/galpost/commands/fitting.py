"""Measuring galaxies by fitting light profiles."""

from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

from ..catalog.measure import MeasureJob
from ..catalog.results import Catalog
from ..core.options import PathName
from ..files.folder_output import check_file_folder
from ..files.guard import guarded
from ..fitting.fitter import Fitter, checked_method
from ..inputs.targets import Source
from ..running.checkpoint import is_unfinished
from .runner import Options, run


@guarded
def fit(
    source: Source,
    output: PathName | None = None,
    *,
    profile: str = "bulge-disk",
    preset: str | None = None,
    fix: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    mcmc: bool = False,
    images: PathName | None = None,
    samples: int = 0,
    seed: int = 0,
    **options: Unpack[Options],
) -> Catalog:
    """Measure every galaxy of an input by fitting its light profile, in the reference band.

    Args:
        source: A table, a folder, FITS files or arrays.
        output: The catalogue to write, if any.
        profile: ``bulge-disk``, or ``sersic`` for a single profile. A single profile has no bulge, so
            ``bt`` still comes from a bulge and disk fitted to the same pixels.
        preset: ``paper-low``, ``paper-mid`` or ``paper-high``: the pipeline of Ghosh et al. 2023.
        fix: Values to hold, by parameter, such as ``{"disk_n": 1}``.
        bounds: Ranges to keep within, by parameter, such as ``{"bulge_n": (2, 6)}``.
        mcmc: Sample the full posterior rather than approximate it by Gaussians.
        images: A folder for each galaxy's data, model and residual, as a GALFIT image block.
        samples: Joint draws to store for each galaxy.
        seed: Keys the draws and the chains.
        options: How to read the input and run the job.

    >>> table = galpost.simulate("default", "galaxies", count=2, progress=False)
    >>> galpost.fit(table, fix={"disk_n": 1}, progress=False)["fit_method"].tolist()
    ['bulge-disk', 'bulge-disk']
    """
    method = checked_method(profile, preset, fix or {}, bounds or {}, mcmc, seed)
    folder = None if images is None else Path(images).absolute()
    if folder is not None:
        check_file_folder(folder, ".fits", options.get("overwrite", False) or is_unfinished(output))
    return Catalog(run(MeasureJob(Fitter(method, folder), samples, seed), source, output, **options))
