"""Radii in proper kpc, and absolute magnitudes, for rows that have a redshift."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ..core import marginals
from ..core.cutout import Cutout
from ..core.errors import RequestError
from ..core.mixtures import Mixtures, summary_names
from ..core.quantities import LEVELS, MAG, RE, RE_MAJOR, Quantity, reported
from ..inputs.settings import Row, number_in
from ..running.jobs import FLAGS, Job, list_values
from ..tables.rows import described, provenance_of, with_provenance
from .measure import axes_of

_COLUMNS = ("redshift", "z_best")
_LOG_REDSHIFTS = np.linspace(np.log(1e-4), np.log(20), 1000)

_PHYSICAL = {
    RE.name: Quantity("re_kpc", "log", unit="kpc", description="re_arcsec in proper kpc"),
    RE_MAJOR.name: Quantity("re_major_kpc", "log", unit="kpc", description="re_major_arcsec in proper kpc"),
    MAG.name: Quantity(
        "abs_mag_no_kcorr",
        unit="mag",
        description="mag less the distance modulus, with no K-correction and no correction for extinction",
    ),
}


def with_distances(job: Job, input_schema: pa.Schema, column: str | None) -> Job:
    """Add physical quantities to a job, if it makes posteriors and the input has redshifts."""
    names = {name.lower(): name for name in input_schema.names}
    if column is not None and column.lower() not in names:
        raise RequestError(
            f"--redshift-column {column} is not in the input, which has {', '.join(names.values())}."
        )
    found = next(
        (names[name.lower()] for name in ([column] if column else _COLUMNS) if name.lower() in names), None
    )
    if found is None or "posterior" not in job.schema.names:
        return job
    from astropy.cosmology import Planck18

    redshifts = np.exp(_LOG_REDSHIFTS)
    kpc = Planck18.comoving_transverse_distance(redshifts).to_value("kpc")
    radius = np.log(kpc / (1 + redshifts) * np.radians(1 / 3600))
    shifts = {RE.name: radius, RE_MAJOR.name: radius, MAG.name: -5 * np.log10(kpc * (1 + redshifts) / 0.01)}
    known = {q.name: shifts[q.name] for q in reported(axes_of(job.schema)) if q.name in shifts}
    return _DistanceJob(job, found, names.get(f"{found.lower()}_err"), known)


@dataclass(frozen=True)
class _DistanceJob:
    """`shifts` has, on the grid of redshifts, what to add to each quantity's latent axis."""

    job: Job
    column: str
    error_column: str | None
    shifts: dict[str, np.ndarray]

    @property
    def window(self) -> int:
        return self.job.window

    @property
    def batch_size(self) -> int:
        return self.job.batch_size

    @cached_property
    def schema(self) -> pa.Schema:
        fields = list(self.job.schema)
        position = self.job.schema.get_field_index(FLAGS.name)
        fields[position:position] = [
            described(name, pa.float64(), quantity.unit, quantity.description)
            for quantity in map(_PHYSICAL.__getitem__, self.shifts)
            for name in summary_names(quantity)
        ]
        about = {"cosmology": "Planck18", "redshift": self.column, "redshift_error": self.error_column}
        return with_provenance(pa.schema(fields), {**provenance_of(self.job.schema), "distances": about})

    @cached_property
    def _axes(self) -> tuple[Quantity, ...]:
        return axes_of(self.job.schema)

    def __call__(self, cutouts: Sequence[Cutout], rows: Sequence[Row]) -> pa.RecordBatch:
        result = self.job(cutouts, rows)
        posteriors = Mixtures.unpack(self._axes, list_values(result["posterior"]))
        redshifts = np.array([_positive(row[self.column]) for row in rows])
        errors = np.nan_to_num([_positive(row.get(self.error_column or "")) for row in rows])
        columns: dict[str, Any] = dict(zip(result.schema.names, result.columns, strict=True))
        centres, steps, levels = np.log(redshifts), errors / redshifts, np.array(list(LEVELS.values()))
        for name, table in self.shifts.items():
            shift = np.interp(centres, _LOG_REDSHIFTS, table, left=np.nan, right=np.nan)
            # The redshift is taken as log-normal, and independent of the image.
            above, below = (np.interp(centres + sign * steps, _LOG_REDSHIFTS, table) for sign in (1, -1))
            weights, means, widths = posteriors.marginal(name)
            means, widths = means + shift[:, None], np.hypot(widths, (above - below)[:, None] / 2)
            summaries = marginals.summarise(_PHYSICAL[name], weights, means, widths, levels)
            columns.update(zip(summary_names(_PHYSICAL[name]), summaries.T, strict=True))
        return pa.record_batch([columns[name] for name in self.schema.names], self.schema)


def _positive(cell: Any) -> float:
    """Catalogues mark a missing redshift in many ways: an empty cell, text, 0, -1 or -99."""
    value = number_in(cell)
    return value if 0 < value < np.inf else np.nan
