"""A different job for each row, chosen by one of its columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ..catalog.fields import blank_column, column_called
from ..catalog.measure import MeasureJob
from ..core.errors import RequestError, RowError
from ..tables.rows import provenance_of, with_provenance
from .tasks import Job, Task

_SHARED = ("axes", "seed", "samples", "distances")


@dataclass(frozen=True)
class ByColumn:
    """For each value that `column` may hold, as text, the job for its rows."""

    column: str
    jobs: Mapping[str, Job]

    def bound(self, inputs: pa.Schema, bind: Callable[[Job], Task]) -> "RoutedTask":
        column = str(column_called(inputs, self.column, "model_column"))
        return RoutedTask(column, {value: bind(job) for value, job in self.jobs.items()})


def for_each_model(make_job: Callable[[Any], MeasureJob], model: Any, column: str | None) -> Job | ByColumn:
    """Return the job for one model, or for a mapping from the values of `column` to models."""
    if isinstance(model, Mapping) != (column is not None) or model == {}:
        raise RequestError(
            "To choose a model for each row, give both `model_column` and a model for each of its values, "
            "as in `model={'low': 'low.safetensors', 'high': 'high.safetensors'}`."
        )
    if column is None:
        return make_job(model)
    jobs = {str(value): make_job(one) for value, one in model.items()}
    if len({job.estimator.axes for job in jobs.values()}) > 1:
        raise RequestError("The models measure different quantities. Give each its own run.")
    most = max(job.estimator.components for job in jobs.values())
    return ByColumn(column, {value: replace(job, components=most) for value, job in jobs.items()})


def model_choices(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return each cell as the text that names its model."""
    return np.array([cell.strip() for cell in column.cast(pa.string()).fill_null("").to_pylist()])


@dataclass(frozen=True)
class RoutedTask:
    """Gives each row exactly what its own job alone would give it."""

    column: str
    tasks: Mapping[str, Task]

    @property
    def batch_size(self) -> int:
        return max(task.batch_size for task in self.tasks.values())

    @cached_property
    def schema(self) -> pa.Schema:
        fields = {field.name: field for task in self.tasks.values() for field in task.schema}
        models = {value: provenance_of(task.schema) for value, task in self.tasks.items()}
        first = next(iter(models.values()))
        shared = {key: first[key] for key in (*_SHARED, "method") if key in first}
        # The column is renamed if a result has its name.
        task = next(iter(self.tasks.values()))
        column = task.schema.names[task.input_schema.names.index(self.column)]
        return with_provenance(
            pa.schema(fields.values()), {**shared, "model_column": column, "models": models}
        )

    def __call__(self, inputs: pa.RecordBatch) -> pa.RecordBatch:
        values = model_choices(inputs[self.column])
        pieces, order = [], []
        for value in map(str, np.unique(values)):
            order.append(np.flatnonzero(values == value))
            rows = inputs.take(order[-1])
            if value in self.tasks:
                pieces.append(self._aligned(self.tasks[value](rows)))
            else:
                known = ", ".join(self.tasks)
                error = RowError(
                    f"no model was given for {self.column} = {value!r}, only for {known}", "no_model"
                )
                pieces.append(self.failed(rows, error))
        return pa.concat_batches(pieces).take(np.argsort(np.concatenate(order)))

    def failed(self, inputs: pa.RecordBatch, error: RowError) -> pa.RecordBatch:
        return self._aligned(next(iter(self.tasks.values())).failed(inputs, error))

    def _aligned(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        filled = [columns[f.name] if f.name in columns else blank_column(f, len(batch)) for f in self.schema]
        return pa.record_batch(filled, self.schema)
