"""Results in GaMPEN's formats: its summary columns, and a file of densities for each galaxy."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..core import marginals
from ..core.cutout import Cutout
from ..core.errors import RequestError
from ..core.mixtures import Mixtures
from ..core.quantities import BT, FLUX, MAG, RE, reported
from ..inputs.cutout_files import write_small_file
from ..inputs.settings import Row
from ..running.jobs import FLAGS, list_values
from ..tables.rows import described, note, provenance_of, with_provenance
from .measure import MeasureJob

_STEMS = {RE.name: "R_e_asec", FLUX.name: "total_flux_adus", BT.name: "bt", MAG.name: "total_mag"}
_STATISTICS = ("mean", "median", "std", "skew", "kurtosis", "mode")
_INTERVALS = {"sig_ci": "68", "twosig_ci": "95", "threesig_ci": "99"}
_GRID_POINTS, _GRID_LEVEL = 1000, 0.9999
_DEVIATES = np.linspace(-8, 8, 257)


@dataclass(frozen=True)
class GampenJob:
    """Measures as `job` does. With `summaries` it gives GaMPEN's columns, and with `pdf_dir` its files."""

    job: MeasureJob
    summaries: bool
    pdf_dir: Path | None

    def __post_init__(self) -> None:
        if missing := _STEMS.keys() - {quantity.name for quantity in reported(self.job.estimator.axes)}:
            raise RequestError(
                f"GaMPEN's formats need {min(missing)}, which this model does not measure. "
                "Leave out --format and --pdf-dir."
            )

    @property
    def window(self) -> int:
        return self.job.window

    @property
    def batch_size(self) -> int:
        return self.job.batch_size

    @cached_property
    def schema(self) -> pa.Schema:
        own = self.job.schema
        about = provenance_of(own) | ({"pdf_dir": self.pdf_dir} if self.pdf_dir else {})
        if not self.summaries:
            return with_provenance(own, about)
        fields = []
        for name, stem in _STEMS.items():
            unit, description = (note(own.field(name), key) for key in ("unit", "description"))
            for end in (*_STATISTICS, *_INTERVALS):
                kind = pa.string() if end in _INTERVALS else pa.float64()
                has_unit = end not in ("skew", "kurtosis", *_INTERVALS)
                fields.append(described(f"preds_{stem}_{end}", kind, unit if has_unit else "", description))
        draws = [field for field in own if field.name.endswith("_samples")]
        del about["axes"]
        return with_provenance(pa.schema([*fields, FLAGS, *draws]), about)

    def __call__(self, cutouts: Sequence[Cutout], rows: Sequence[Row]) -> pa.RecordBatch:
        measured = self.job(cutouts, rows)
        posteriors = Mixtures.unpack(self.job.estimator.axes, list_values(measured["posterior"]))
        if self.pdf_dir:
            for cutout, densities in zip(cutouts, density_tables(posteriors), strict=True):
                np.save(contents := io.BytesIO(), densities)
                write_small_file(self.pdf_dir / f"{cutout.stem}.npy", contents.getvalue())
        columns = dict(zip(measured.schema.names, measured.columns, strict=True))
        for name, stem in _STEMS.items() if self.summaries else ():
            values = {"median": columns[name], **skew_and_kurtosis(posteriors, name)}
            values |= {end: columns[f"{name}_{end}"] for end in ("mean", "std", "mode")}
            for end, level in _INTERVALS.items():
                lows, highs = (columns[f"{name}_{side}{level}"].to_pylist() for side in ("lo", "hi"))
                values[end] = [
                    "" if lo != lo else f"({lo!r}, {hi!r})" for lo, hi in zip(lows, highs, strict=True)
                ]
            columns |= {f"preds_{stem}_{end}": value for end, value in values.items()}
        return pa.record_batch([columns[name] for name in self.schema.names], self.schema)


def skew_and_kurtosis(posteriors: Mixtures, name: str) -> dict[str, np.ndarray]:
    """Return the skewness and the excess kurtosis of one quantity, in its own units."""
    weights, means, widths = (part[..., None] for part in posteriors.marginal(name))
    shares = weights * np.exp(-(_DEVIATES**2) / 2)
    shares /= shares.sum((1, 2), keepdims=True)
    with np.errstate(all="ignore"):
        values = posteriors.quantity(name).from_latent(means + widths * _DEVIATES)
        offsets = values - (shares * values).sum((1, 2), keepdims=True)
        squares = shares * offsets**2
        second, third, fourth = (
            part.sum((1, 2)) for part in (squares, squares * offsets, squares * offsets**2)
        )
        return {"skew": third / second**1.5, "kurtosis": fourth / second**2 - 3}


def density_tables(posteriors: Mixtures) -> np.ndarray:
    """Return, for each galaxy, grids of radius, flux, B/T and magnitude, and then their four densities.

    A density is the mean over its cell of the grid, so that the point masses of B/T count at 0 and 1.
    """
    tables = np.empty((len(posteriors), 2 * len(_STEMS), _GRID_POINTS))
    for index, name in enumerate(_STEMS):
        quantity, mixtures = posteriors.quantity(name), posteriors.marginal(name)
        if name == BT.name:
            grid = np.tile(np.linspace(0, 1, _GRID_POINTS), (len(posteriors), 1))
        else:
            ends = marginals.summarise(quantity, *mixtures, np.array([_GRID_LEVEL]))[:, 4:]
            grid = np.linspace(ends[:, 0], ends[:, 1], _GRID_POINTS, axis=1)
        edges = np.hstack([grid[:, :1], (grid[:, 1:] + grid[:, :-1]) / 2, grid[:, -1:]])
        below = marginals.cumulative_probability(*mixtures, np.ascontiguousarray(quantity.to_latent(edges)))
        if name == BT.name:
            below[:, 0], below[:, -1] = 0, 1
        tables[:, index], tables[:, len(_STEMS) + index] = grid, np.diff(below).clip(0) / np.diff(edges)
    return tables
