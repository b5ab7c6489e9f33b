"""FITS binary tables, whose cells have a fixed width and whose text is ASCII."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fitsio
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...images.cfitsio import open_fits
from ..rows import (
    BATCH_ROWS,
    Rows,
    as_text,
    described,
    is_list,
    is_number,
    note,
    provenance_of,
    with_provenance,
)

_PROVENANCE = "GALPOST"


class _Column:
    """How one column is stored. It must `inspect` all of its values before it can `encode` any."""

    def __init__(self, field: pa.Field) -> None:
        self.field = field
        self.name = _ascii(field.name)
        self.vector = is_list(field.type) and is_number(field.type.value_type)
        kind = field.type.value_type if self.vector else field.type
        self.text = not (is_number(kind) or pa.types.is_boolean(kind))
        self.dtype = np.dtype("S" if self.text else kind.to_pandas_dtype())
        self.width, self.gaps, self.escaped = 1, False, False

    def inspect(self, values: pa.Array) -> None:
        self.gaps |= values.null_count > 0 or self.vector
        if self.gaps and self.dtype == np.uint64:  # it has no value to spare for a gap
            self.text, self.vector, self.dtype, self.width = True, False, np.dtype("S"), len(str(2**64))
        if self.vector:
            self.width = max(self.width, pc.max(pc.list_value_length(values)).as_py() or 0)
        elif self.text:
            text = as_text(values)
            self.escaped |= bool(pc.any(pc.invert(pc.ascii_is_printable(text))).as_py())
            self.width = max(self.width, pc.max(pc.binary_length(_escaped(text))).as_py() or 0)

    @property
    def layout(self) -> tuple[Any, ...]:
        if self.text:
            return self.name, f"S{self.width}"
        dtype = self.dtype
        if dtype.kind == "f":
            dtype = np.promote_types(dtype, np.float32)
        elif self.gaps:
            dtype = np.dtype(np.int64)
        elif dtype == np.int8:  # few readers know FITS's signed bytes
            dtype = np.dtype(np.int16)
        return self.name, dtype, (self.width,) if self.vector else ()

    def encode(self, values: pa.Array, out: np.ndarray) -> None:
        if self.text:
            text = as_text(values).fill_null("")
            out[:] = (_escaped(text) if self.escaped else text).to_numpy(zero_copy_only=False)
            return
        blank = np.nan if out.dtype.kind == "f" else np.iinfo(out.dtype).min if self.gaps else None
        flat = (values.flatten() if self.vector else values).cast(pa.from_numpy_dtype(out.dtype))
        flat = (flat.fill_null(blank) if flat.null_count else flat).to_numpy(zero_copy_only=False)
        if self.vector:
            lengths = pc.list_value_length(values).fill_null(0).to_numpy()
            out[:] = blank
            out[np.arange(self.width) < lengths[:, None]] = flat
        else:
            out[:] = flat

    def cards(self, number: int) -> dict[str, Any]:
        cards: dict[str, Any] = {}
        if description := note(self.field, "description"):
            cards[f"TCOMM{number}"] = _ascii(description)
        if self.escaped:
            cards[f"TESCA{number}"] = True
        if self.gaps and self.dtype.kind in "iub":
            cards[f"TNULL{number}"] = np.iinfo(np.int64).min
        return cards


def write(rows: Rows, path: Path) -> None:
    columns = [_Column(field) for field in rows.schema]
    unknown = [column for column in columns if column.vector or column.dtype.kind != "f"]
    for batch in rows.batches([column.field.name for column in unknown]):
        for column, values in zip(unknown, batch.columns, strict=True):
            column.inspect(values)
    dtype = np.dtype([column.layout for column in columns])
    units = [_ascii(note(field, "unit")) for field in rows.schema]
    with fitsio.FITS("mem://", "rw") as primary:
        primary.write(None)
        path.write_bytes(primary.read_raw())
    with open_fits(path, "rw") as file:
        file.create_table_hdu(dtype=dtype, units=units, extname="CATALOG")
        for number, column in enumerate(columns, 1):
            file[1].write_keys(column.cards(number))
        if provenance := provenance_of(rows.schema):
            file[1].write_key(_PROVENANCE, json.dumps(provenance))
        for batch in rows.batches():
            records = np.empty(len(batch), dtype)
            for column, values in zip(columns, batch.columns, strict=True):
                column.encode(values, records[column.name])
            file[1].append(records)


def read(path: Path) -> Rows | None:
    """Open, without loading it, a table that `write` gave a provenance. Returns None for any other."""
    file = open_fits(path)
    if len(file) < 2 or _PROVENANCE not in (header := file[1].read_header()):
        return None
    hdu = file[1]
    numbers = {name: number for number, name in enumerate(hdu.get_colnames(), 1)}

    def decode(records: np.ndarray, name: str) -> pa.Array:
        values, number = records[name], numbers[name]
        if values.dtype.kind in "SU":
            text = np.strings.rstrip(values.astype(str)).tolist()
            if header.get(f"TESCA{number}"):
                text = [cell.encode().decode("unicode_escape") for cell in text]
            return pa.array(text, pa.string())
        flat = values.astype(values.dtype.newbyteorder("=")).ravel()
        gaps = flat == np.iinfo(flat.dtype).min if f"TNULL{number}" in header else None
        if values.ndim == 1:
            return pa.array(flat, mask=gaps)
        offsets = np.arange(len(values) + 1, dtype=np.int32) * int(np.prod(values.shape[1:]))
        return pa.ListArray.from_arrays(offsets, pa.array(flat, mask=gaps))

    empty = np.empty(0, hdu.get_rec_dtype()[0])
    fields = (
        described(
            name, decode(empty, name).type, *(header.get(f"{key}{n}") or "" for key in ("TUNIT", "TCOMM"))
        )
        for name, n in numbers.items()
    )
    schema = with_provenance(pa.schema(fields), json.loads(header[_PROVENANCE]))

    def source(names: list[str], first: int) -> Iterator[pa.RecordBatch]:
        for start in range(first, file[1].get_nrows(), BATCH_ROWS):
            records = hdu[start : start + BATCH_ROWS]
            yield pa.record_batch([decode(records, name) for name in names], names)

    return Rows(schema, hdu.get_nrows(), source)


def _ascii(text: str) -> str:
    return text if text.isascii() and text.isprintable() else text.encode("unicode_escape").decode()


def _escaped(text: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring_regex(text, r"[^ -~]|\\")).as_py():
        return text
    return pa.array([(cell or "").encode("unicode_escape").decode() for cell in text.to_pylist()])
