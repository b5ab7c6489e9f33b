"""Finding the sources in whole images, to take them as the rows of a run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.cutout import Cutout
from ..core.errors import RequestError, RowError
from ..core.options import POSITIONS
from ..field.sky import MESH, significance
from ..field.sources import SOURCES, bridged, extract
from ..images.frames import Frame
from ..inputs.arrays import CutoutReader
from ..inputs.settings import Row
from ..inputs.targets import Reader, Targets
from ..tables.identifiers import STEM
from ..tables.rows import Rows, described
from .tasks import row_error

TILE = 2048
_MARGIN = 2 * MESH  # a multiple of it, so that neighbouring tiles agree about the sky
_MIN_SIGNAL_TO_NOISE = 10
_BRIDGED_SIGNIFICANCE = 5

_POSITIONS = [
    described("x", pa.float64(), "pix", "Detected centroid's column, from 0"),
    described("y", pa.float64(), "pix", "Detected centroid's row, from 0"),
    described("ra", pa.float64(), "deg", "Detected centroid"),
    described("dec", pa.float64(), "deg", "Detected centroid"),
]
_FLAG, _ERROR = "galpost:flag", "galpost:error"
_FOUND = [
    *(pa.field(field.name, pa.list_(field.type)) for field in _POSITIONS),
    pa.field(_FLAG, pa.string()),
    pa.field(_ERROR, pa.string()),
]


def with_positions(images: pa.Schema) -> pa.Schema:
    """Return the columns of the rows that are made from an input's images."""
    return pa.schema([*images, *_POSITIONS])


@dataclass(frozen=True)
class DetectedReader:
    """Reads the rows that `one_row_each` makes."""

    reader: Reader

    def read(self, row: Row, window: int) -> Cutout:
        if row[_FLAG]:
            raise RowError(row[_ERROR], row[_FLAG])
        return self.reader.read({name: row[name] for name in row if name not in ("ra", "dec")}, window)

    def frame(self, row: Row) -> Frame:
        return self.reader.frame(row)


@dataclass(frozen=True)
class SourceSearch:
    """Gives each image's row the positions of its sources, or else one empty position and the reason."""

    reader: Reader
    batch_size = 1

    @classmethod
    def of(cls, targets: Targets) -> "SourceSearch":
        if given := [name for name in POSITIONS if name in targets.schema.names]:
            raise RequestError(
                f"The input has a column {given[0]}. Give positions or `detect=True`, not both."
            )
        if isinstance(targets.reader, CutoutReader):
            raise RequestError("A Cutout has its target already. To detect sources, give galpost.Images.")
        return cls(targets.reader)

    @staticmethod
    def schema(images: pa.Schema) -> pa.Schema:
        return pa.schema([*images, *_FOUND])

    def __call__(self, inputs: pa.RecordBatch) -> pa.RecordBatch:
        return _found(inputs, [self._search(row) for row in inputs.to_pylist()])

    def failed(self, inputs: pa.RecordBatch, error: RowError) -> pa.RecordBatch:
        return _found(inputs, [error] * len(inputs))

    def _search(self, row: Row) -> np.ndarray | RowError:
        try:
            frame = self.reader.frame(row)
            height, width = frame.shape
            corners = [(left, bottom) for bottom in range(0, height, TILE) for left in range(0, width, TILE)]
            x, y = np.hstack([_search_tile(frame, *corner) for corner in corners])
            if not len(x):
                return RowError(f"No source was detected in {frame.image.name}.", "no_source")
            return np.array(
                [x, y, *(np.full((2, len(x)), np.nan) if frame.wcs is None else frame.wcs.to_sky(x, y))]
            )
        except Exception as error:
            return row_error(error, "failed")


def one_row_each(found: Rows) -> Rows:
    """Turn a `SourceSearch`'s result into a row for each source, numbered after the image's ID."""
    lists = {field.name: field for field in _POSITIONS}
    schema = pa.schema(lists.get(field.name, field) for field in found.schema)

    def batches() -> Iterator[pa.RecordBatch]:
        for image in (batch.slice(row, 1) for batch in found.batches() for row in range(len(batch))):
            own = {name: image[name].flatten() for name in lists}
            numbers = np.arange(len(own["x"]))
            shared = image.drop_columns(list(lists)).take(numbers * 0)
            for name, mark in (("object_id", "_"), (STEM, "~")):
                own[name] = pc.binary_join_element_wise(shared[name], (numbers + 1).astype(str), mark)
            yield pa.record_batch([own[n] if n in own else shared[n] for n in schema.names], schema)

    return Rows.streamed(schema, sum(len(batch[0].flatten()) for batch in found.batches(["x"])), batches)


def _found(inputs: pa.RecordBatch, results: list[np.ndarray | RowError]) -> pa.RecordBatch:
    cells = [
        [*[[np.nan]] * 4, result.flag, str(result)] if isinstance(result, RowError) else [*result, "", ""]
        for result in results
    ]
    return pa.record_batch([*inputs.columns, *zip(*cells, strict=True)], SourceSearch.schema(inputs.schema))


def _search_tile(frame: Frame, left: int, bottom: int) -> np.ndarray:
    """Return the x and y of the sources whose centroids lie in one tile."""
    rows, columns = (slice(max(start - _MARGIN, 0), start + TILE + _MARGIN) for start in (bottom, left))
    image, mask, _ = frame.section(rows, columns)
    mask = mask | (image == 0)  # padding, which would pass for a sky without noise
    if (light := significance(image, mask)) is None:
        return np.empty((2, 0))
    # The rim of a saturated core would otherwise be several sources, and bridged noise would be more.
    filled = bridged(light, mask)
    filled[mask & (filled < _BRIDGED_SIGNIFICANCE)] = 0
    sources, _ = extract(filled, SOURCES)
    x, y = sources["x"] + columns.start, sources["y"] + rows.start
    keep = sources["flux"] > _MIN_SIGNAL_TO_NOISE * np.sqrt(sources["npix"])
    keep &= (np.floor(x + 0.5) // TILE == left // TILE) & (np.floor(y + 0.5) // TILE == bottom // TILE)
    return np.array([x[keep], y[keep]])
