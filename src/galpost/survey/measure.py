"""The job that turns an estimator's posteriors into catalogue rows."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version

import numpy as np
import pyarrow as pa

from ..core import morphology
from ..core.cutout import Cutout
from ..core.estimator import Estimator
from ..core.mixtures import Mixtures, packed_size, summary_names
from ..core.quantities import BT, reported
from ..core.randomness import stream

FORMAT_VERSION = 1


@dataclass(frozen=True)
class MeasureJob:
    estimator: Estimator
    samples: int = 0
    seed: int = 0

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
            _field(name, pa.float64(), quantity.unit, quantity.description)
            for quantity in reported(axes)
            for name in summary_names(quantity)
        ]
        extras = (*(morphology.COLUMNS if BT in axes else ()), *self.estimator.columns)
        fields += [_field(c.name, pa.type_for_alias(c.dtype), c.unit, c.description) for c in extras]
        fields.append(pa.field("flags", pa.string()))
        fields.append(pa.field("posterior", pa.list_(pa.float32())))
        if self.samples:
            fields += [
                pa.field(f"{quantity.name}_samples", pa.list_(pa.float32())) for quantity in reported(axes)
            ]
        about = {
            "format_version": FORMAT_VERSION,
            "galpost_version": version("galpost"),
            "axes": [asdict(axis) for axis in axes],
            "posterior_size": packed_size(self.estimator.components, len(axes)),
            "seed": self.seed,
            **self.estimator.provenance,
        }
        return pa.schema(fields, {"galpost": json.dumps(about)})

    def __call__(self, cutouts: Sequence[Cutout]) -> pa.RecordBatch:
        measured = self.estimator.measure(cutouts)
        packed = measured.posteriors.pack()
        # Everything is derived from the stored form, so that a posterior read back gives the same numbers.
        posteriors = Mixtures.unpack(self.estimator.axes, packed)
        flags = {**measured.flags, "no_zeropoint": np.isnan(posteriors.zeropoints)}
        columns = {**posteriors.summaries(), **measured.extras}
        if BT in posteriors.axes:
            columns |= morphology.classify(posteriors)
        columns |= {"flags": _joined(flags, len(cutouts)), "posterior": _lists(packed)}
        if self.samples:
            streams = (stream(self.seed, cutout.object_id) for cutout in cutouts)
            draws = [posteriors.draw(row, self.samples, rng) for row, rng in enumerate(streams)]
            columns |= {f"{name}_samples": _lists(np.array([d[name] for d in draws])) for name in draws[0]}
        return pa.record_batch(
            [pa.array(columns[field.name], field.type) for field in self.schema], self.schema
        )


def _field(name: str, kind: pa.DataType, unit: str, description: str) -> pa.Field:
    return pa.field(name, kind, metadata={"unit": unit, "description": description})


def _joined(flags: Mapping[str, np.ndarray], count: int) -> list[str]:
    return [",".join(name for name, raised in flags.items() if raised[row]) for row in range(count)]


def _lists(rows: np.ndarray) -> pa.Array:
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(offsets, rows.astype(np.float32).ravel())
