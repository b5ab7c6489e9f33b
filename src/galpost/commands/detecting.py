"""Finding the sources in whole images, to take them as the rows of a run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.cutout import Cutout
from ..core.errors import RequestError, RowError
from ..core.options import POSITIONS
from ..field.gaps import bridged
from ..images.frames import Frame
from ..inputs.arrays import CutoutReader
from ..inputs.settings import Row
from ..inputs.targets import Reader, Targets
from ..running.jobs import row_error
from ..tables.identifiers import STEM
from ..tables.rows import Rows, described

TILE = 2048
_MARGIN = 256  # a multiple of the mesh, so that neighbouring tiles agree about the sky
_MESH = 128
_THRESHOLD, _MIN_AREA, _MIN_SIGNAL_TO_NOISE = 1.5, 8, 10
_DEBLEND_CONTRAST = 0.01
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


@dataclass(frozen=True)
class Detector:
    """Gives each image's row the positions of its sources, and then reads the rows that are made from them.

    An image without any keeps one row, which is flagged with the reason.
    """

    reader: Reader
    batch_size = 1

    @classmethod
    def of(cls, targets: Targets) -> "Detector":
        if given := [name for name in POSITIONS if name in targets.schema.names]:
            raise RequestError(f"The input has the column {given[0]}. Give positions or --detect, not both.")
        if isinstance(targets.reader, CutoutReader):
            raise RequestError("A Cutout has its target already. To detect sources, give galpost.Images.")
        return cls(targets.reader)

    @staticmethod
    def with_positions(images: pa.Schema) -> pa.Schema:
        return pa.schema([*images, *_POSITIONS])

    @staticmethod
    def with_lists(images: pa.Schema) -> pa.Schema:
        return pa.schema([*images, *_FOUND])

    def __call__(self, inputs: pa.RecordBatch) -> pa.RecordBatch:
        return _found(inputs, [self._search(row) for row in inputs.to_pylist()])

    def failed(self, inputs: pa.RecordBatch, error: RowError) -> pa.RecordBatch:
        return _found(inputs, [error] * len(inputs))

    def read(self, row: Row, window: int) -> Cutout:
        if row[_FLAG]:
            raise RowError(row[_ERROR], row[_FLAG])
        return self.reader.read({name: row[name] for name in row if name not in ("ra", "dec")}, window)

    def frame(self, row: Row) -> Frame:
        return self.reader.frame(row)

    def _search(self, row: Row) -> np.ndarray | RowError:
        try:
            frame = self.frame(row)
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
    """Turn the result of a `Detector` into a row for each source, with its number added to the image's ID."""
    lists = [field.name for field in _POSITIONS]
    schema = pa.schema(_POSITIONS[lists.index(f.name)] if f.name in lists else f for f in found.schema)

    def batches() -> Iterator[pa.RecordBatch]:
        for image in (batch.slice(row, 1) for batch in found.batches() for row in range(len(batch))):
            columns = {name: image[name].flatten() for name in lists}
            numbers = np.arange(len(columns["x"]))
            shared = image.drop_columns(lists).take(numbers * 0)
            for name, separator in (("object_id", "_"), (STEM, "~")):
                columns[name] = pc.binary_join_element_wise(
                    shared[name], (numbers + 1).astype(str), separator
                )
            yield pa.record_batch([columns[n] if n in columns else shared[n] for n in schema.names], schema)

    return Rows.streamed(schema, sum(len(batch[0].flatten()) for batch in found.batches(["x"])), batches)


def _found(inputs: pa.RecordBatch, results: list[np.ndarray | RowError]) -> pa.RecordBatch:
    cells = [
        [*[[np.nan]] * 4, result.flag, str(result)] if isinstance(result, RowError) else [*result, "", ""]
        for result in results
    ]
    columns = [
        pa.array(column, field.type) for column, field in zip(zip(*cells, strict=True), _FOUND, strict=True)
    ]
    return pa.record_batch([*inputs.columns, *columns], Detector.with_lists(inputs.schema))


def _search_tile(frame: Frame, left: int, bottom: int) -> np.ndarray:
    """Return the x and y of the sources whose centroids lie in one tile."""
    import sep

    rows, columns = (slice(max(start - _MARGIN, 0), start + TILE + _MARGIN) for start in (bottom, left))
    image, mask, _ = frame.section(rows, columns)
    mask = mask | (image == 0)  # padding, which would pass for a sky without noise
    if mask.all():
        return np.empty((2, 0))
    # The noise is measured, so that a wrongly scaled noise map can neither hide sources nor invent them.
    sky = sep.Background(image, mask=mask, bw=_MESH, bh=_MESH)
    if not sky.globalrms > 0:
        return np.empty((2, 0))
    significance = (image - sky.back()) / np.maximum(sky.rms(), sky.globalrms / 4)
    sep.set_extract_pixstack(max(image.size // 2, sep.get_extract_pixstack()))
    sep.set_sub_object_limit(max(16384, sep.get_sub_object_limit()))
    # The rim of a saturated core would otherwise be several sources, and bridged noise would be more.
    filled = bridged(significance, mask)
    filled[mask & (filled < _BRIDGED_SIGNIFICANCE)] = 0
    sources = sep.extract(filled, _THRESHOLD, minarea=_MIN_AREA, deblend_cont=_DEBLEND_CONTRAST)
    x, y = sources["x"] + columns.start, sources["y"] + rows.start
    keep = sources["flux"] > _MIN_SIGNAL_TO_NOISE * np.sqrt(sources["npix"])
    keep &= (np.floor(x + 0.5) // TILE == left // TILE) & (np.floor(y + 0.5) // TILE == bottom // TILE)
    return np.array([x[keep], y[keep]])
