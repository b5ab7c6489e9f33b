"""CSV, and ECSV, which adds types, units, provenance and lists to it."""

import io
import itertools
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .rows import Rows, as_text, described, is_list, is_number, note, provenance_of, with_provenance

# Spreadsheets run a cell that starts like this. Apostrophes count, so that the guard can be undone exactly.
_FORMULA = r"'*(\s*[=+\-@]|[\t\r])"
_NUMBER_OR_ANGLE = r"^[+-]\.?\d[\d.: dms]*([eE][+-]?\d+)?$"
_NOTES = ("unit", "description")


def write(rows: Rows, path: Path) -> None:
    extended = path.suffix.lower() == ".ecsv"
    if not extended:
        rows = rows.select([field.name for field in rows.schema if not is_list(field.type)])
    names = _guarded(pa.array(rows.schema.names)).to_pylist()
    with path.open("wb") as file:
        if extended:
            file.write(_ecsv_header(rows.schema, names).encode())
        schema = pa.schema(
            (name, field.type if is_number(field.type) else pa.string())
            for name, field in zip(names, rows.schema, strict=True)
        )
        with pyarrow.csv.CSVWriter(file, schema) as writer:
            for batch in rows.batches():
                writer.write_batch(pa.record_batch([_cells(column) for column in batch.columns], schema))


def read_ecsv(path: Path) -> Rows | None:
    """Load a table that `write` gave a provenance. Returns None for any other."""
    from astropy.table.meta import get_header_from_yaml

    with path.open(encoding="utf-8") as file:
        lines = list(itertools.takewhile(lambda line: line.startswith("#"), file))
    header = get_header_from_yaml(line[2:].rstrip("\n") for line in lines[1:]) or {}
    if "galpost" not in header.get("meta", {}):
        return None
    columns = header["datatype"]
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(skip_rows=len(lines), block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter=header.get("delimiter", " "), newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types={c["name"]: c["datatype"] for c in columns}, null_values=[""]
        ),
    )
    fields, arrays = [], []
    for column, values in zip(columns, table.columns, strict=True):
        if "[" in column.get("subtype", ""):
            kind = pa.list_(pa.type_for_alias(column["subtype"].partition("[")[0]))
            values = pa.array((json.loads(cell) for cell in values.to_pylist()), kind)
        fields.append(described(column["name"], values.type, *(column.get(key, "") for key in _NOTES)))
        arrays.append(values)
    schema = with_provenance(pa.schema(fields), header["meta"]["galpost"])
    return Rows.of(unguarded(pa.table(arrays, schema=schema)))


def unguarded(table: pa.Table) -> pa.Table:
    """Remove the apostrophes that keep cells from being taken for formulas."""

    def restored(text: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")

    names = restored(pa.array(table.column_names)).to_pylist()
    fields = [field.with_name(name) for field, name in zip(table.schema, names, strict=True)]
    columns = [restored(column) if pa.types.is_string(column.type) else column for column in table.columns]
    return pa.table(columns, schema=pa.schema(fields, table.schema.metadata))


def _guarded(text: pa.Array) -> pa.Array:
    risky = pc.and_not(
        pc.match_substring_regex(text, f"^{_FORMULA}"), pc.match_substring_regex(text, _NUMBER_OR_ANGLE)
    )
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def _cells(column: pa.Array) -> pa.Array:
    if is_number(column.type):
        return column
    if pa.types.is_boolean(column.type):
        return pc.utf8_capitalize(as_text(column))
    if _is_vector(column.type):
        # JSON, without the cost of going through Python objects.
        joined = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
        joined = pc.replace_substring(pc.replace_substring(joined, "nan", "NaN"), "inf", "Infinity")
        return pc.binary_join_element_wise("[", joined, "]", "").fill_null("[]")
    return _guarded(as_text(column))


def _is_vector(kind: pa.DataType) -> bool:
    return is_list(kind) and is_number(kind.value_type)


def _ecsv_header(schema: pa.Schema, names: list[str]) -> str:
    from astropy.table import Column, Table

    table = Table(meta={"galpost": provenance} if (provenance := provenance_of(schema)) else {})
    for name, field in zip(names, schema, strict=True):
        example: np.ndarray = np.array([""])
        if _is_vector(field.type):
            example = np.empty(1, object)
            example[0] = np.zeros(1, field.type.value_type.to_pandas_dtype())
        elif is_number(field.type) or pa.types.is_boolean(field.type):
            example = np.zeros(1, field.type.to_pandas_dtype())
        about = {key: note(field, key) or None for key in _NOTES}
        table[name] = Column(example, **about)
    text = io.StringIO()
    table.write(text, format="ascii.ecsv", delimiter=",")
    return "".join(line for line in text.getvalue().splitlines(keepends=True) if line.startswith("#"))
