"""The job that turns an estimator's posteriors into catalogue rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ..core import morphology
from ..core.cutout import Cutout
from ..core.errors import RequestError, RowError
from ..core.estimator import Estimator
from ..core.mixtures import Mixtures, packed_size, summary_names
from ..core.quantities import BT, Quantity, reported
from ..core.randomness import stream
from ..running.jobs import FLAGS, list_column, list_field
from ..tables.rows import described, provenance_of, with_provenance

MAX_SAMPLES = 100_000


@dataclass(frozen=True)
class MeasureJob:
    """Gives each cutout the summaries of its posterior, the posterior itself and `samples` joint draws."""

    estimator: Estimator
    samples: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.samples <= MAX_SAMPLES:
            raise RequestError(
                f"--samples must be from 0 to {MAX_SAMPLES}, but is {self.samples}. "
                "For more, draw from the stored posterior with Catalog.posterior."
            )

    @property
    def window(self) -> int:
        return self.estimator.window

    @property
    def batch_size(self) -> int:
        return self.estimator.batch_size

    @cached_property
    def schema(self) -> pa.Schema:
        axes = self.estimator.axes
        fields = [
            described(name, pa.float64(), quantity.unit, quantity.description)
            for quantity in reported(axes)
            for name in summary_names(quantity)
        ]
        extras = (*(morphology.COLUMNS if BT in axes else ()), *self.estimator.columns)
        fields += [described(c.name, pa.type_for_alias(c.dtype), c.unit, c.description) for c in extras]
        size = packed_size(self.estimator.components, len(axes))
        fields += [FLAGS, list_field("posterior", size, "", "The joint posterior: see Catalog.posterior")]
        if self.samples:
            fields += [
                list_field(f"{quantity.name}_samples", self.samples, quantity.unit, "Joint posterior draws")
                for quantity in reported(axes)
            ]
        about = {"axes": [asdict(axis) for axis in axes], "seed": self.seed, "samples": self.samples}
        return with_provenance(pa.schema(fields), {**about, **self.estimator.provenance})

    def __call__(self, cutouts: Sequence[Cutout], rows: Sequence[Mapping[str, Any]] = ()) -> pa.RecordBatch:
        measured = self.estimator.measure(cutouts)
        packed = measured.posteriors.pack()
        # Everything is derived from the stored form, so that a posterior read back gives the same numbers.
        posteriors = Mixtures.unpack(self.estimator.axes, packed)
        if not np.isfinite(packed[:, 1:]).all():
            raise RowError("the posterior is not finite", "failed")
        flags = {**measured.flags, "no_zeropoint": np.isnan(posteriors.zeropoints)}
        columns: dict[str, Any] = {**posteriors.summaries(), **measured.extras}
        if BT in posteriors.axes:
            columns |= morphology.classify(posteriors)
        columns |= {"flags": _joined(flags, len(cutouts)), "posterior": list_column(packed)}
        if self.samples:
            streams = (stream(self.seed, cutout.object_id) for cutout in cutouts)
            draws = [posteriors.draw(row, self.samples, rng) for row, rng in enumerate(streams)]
            columns |= {
                f"{name}_samples": list_column(np.array([d[name] for d in draws])) for name in draws[0]
            }
        return pa.record_batch(
            [pa.array(columns[field.name], field.type) for field in self.schema], self.schema
        )


def axes_of(schema: pa.Schema) -> tuple[Quantity, ...]:
    """Return the axes of the posteriors that a table holds; none if its provenance names none."""
    return tuple(Quantity(**axis) for axis in provenance_of(schema).get("axes", ()))


def _joined(flags: Mapping[str, np.ndarray], count: int) -> list[str]:
    return [",".join(name for name, raised in flags.items() if raised[row]) for row in range(count)]
