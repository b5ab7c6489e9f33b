"""Tables in text files, as archives, scripts and spreadsheets write them."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..core.errors import RequestError

_HEAD_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 22
_SAMPLE_LINES = 200
_SEPARATORS = (",", "\t", ";", "|", " ")
_LINE_END = re.compile(r"\r\n|\r|\n")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "none", "--", "-", "\\N")
_GROUPED = r"^[-+]?([1-9]\d{0,2},\d{3}|\d+)$"  # where a comma may set off thousands


@dataclass(frozen=True)
class _Dialect:
    separator: str
    names: list[str]
    units: list[str]
    first_line: int  # of data, counted from 0


class TextTable:
    """A table that is parsed block by block, so that its size does not matter.

    Every cell is read as text, and a column becomes numbers only if all of it can, without loss.

    Args:
        path: The file, compressed or not.
        is_known: Whether a name is one of the columns expected, which marks the header line.
        is_text: Whether a column must stay text.
    """

    def __init__(self, path: Path, is_known: Callable[[str], bool], is_text: Callable[[str], bool]) -> None:
        self._path = path
        with pa.input_stream(path) as stream:
            head = stream.read(_HEAD_BYTES)
        complete = len(head) < _HEAD_BYTES
        sample = head if complete else head[: head.rfind(b"\n") // 2 * 2] or head
        match = charset_normalizer.from_bytes(
            sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
        ).best()
        if match is None or "\0" in str(match):
            raise RequestError(f"{path} is not a table. Give a CSV (in UTF-8), ECSV, FITS or Parquet file.")
        self._encoding = codecs.lookup(match.encoding).name
        lines = _LINE_END.split(str(match).removeprefix("\ufeff"))
        self._dialect = dialect = _dialect(lines if complete else lines[:-1], is_known, path)
        self._kept = list(self._text()) if complete else None
        kinds = [_ColumnKind(is_text(name), dialect.separator) for name in dialect.names]
        for block in self._kept or self._text():
            for kind, cells in zip(kinds, block, strict=True):
                kind.observe(cells)
        # A separator at the end of every line makes a column with no name and no values.
        self._kinds = {i: kind for i, kind in enumerate(kinds) if dialect.names[i] or kind.has_values}
        self.schema = pa.schema(
            pa.field(
                dialect.names[i], kind.type, metadata={"unit": dialect.units[i]} if dialect.units[i] else None
            )
            for i, kind in self._kinds.items()
        )

    def batches(self, columns: list[int]) -> Iterator[list[pa.Array]]:
        """Yield blocks of rows, as the columns at the given places in `schema`."""
        kinds = list(self._kinds.items())
        for block in self._kept or self._text():
            yield [kinds[i][1].convert(block[kinds[i][0]]) for i in columns]

    def _text(self) -> Iterator[list[pa.Array]]:
        """Yield blocks of trimmed cells, without blank rows and comments."""
        dialect = self._dialect
        spaced = dialect.separator == " "
        names = [str(index) for index in range(len(dialect.names))]
        ragged: list[str] = []

        def judge(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.lstrip().startswith("#") or not row.text.strip(" \t" + dialect.separator):
                return "skip"
            ragged.append(
                f"the row {row.text[:80]!r} has {row.actual_columns} cells for {len(names)} columns"
            )
            return "error"

        try:
            for batch in pyarrow.csv.open_csv(
                self._with_commas() if spaced else self._path,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=_BLOCK_BYTES,
                    column_names=names,
                    skip_rows=0 if spaced else dialect.first_line,
                    encoding="utf8" if spaced else self._encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter="," if spaced else dialect.separator,
                    newlines_in_values=True,
                    invalid_row_handler=judge,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ):
                yield _filled_rows([pc.utf8_trim_whitespace(column) for column in batch.columns])
        except (pa.ArrowInvalid, UnicodeError, csv.Error) as error:
            if "Empty CSV file" not in str(error):
                cause = ragged[0] if ragged else " ".join(str(error).split())[:200]
                raise RequestError(f"Cannot read the table {self._path}: {cause}. Mend the file.") from error

    def _with_commas(self) -> io.BytesIO:
        """Return a table whose columns are aligned with spaces, which Arrow cannot parse, as CSV."""
        with pa.input_stream(self._path) as stream:
            lines = _LINE_END.split(stream.read().decode(self._encoding))[self._dialect.first_line :]
        text = io.StringIO()
        csv.writer(text).writerows(_cells(line, " ") for line in lines if not line.lstrip().startswith("#"))
        return io.BytesIO(text.getvalue().encode())


class _ColumnKind:
    """The narrowest type that holds every cell of a column seen so far."""

    def __init__(self, is_text: bool, separator: str) -> None:
        self._kinds = [] if is_text else ["integer", "float", "comma", "boolean"]
        self._comma_is_decimal = separator == ";"
        self.has_values = False

    @property
    def type(self) -> pa.DataType:
        kind = self._kinds[0] if self._kinds else None
        if kind is None or (kind == "comma" and not self._comma_is_decimal):
            return pa.string()
        return {"integer": pa.int64(), "boolean": pa.bool_()}.get(kind, pa.float64())

    def observe(self, cells: pa.Array) -> None:
        while self._kinds and not self._holds(self._kinds[0], cells):
            failed = self._kinds.pop(0)
            if failed == "comma" and self.has_values:
                self._kinds.clear()  # the earlier cells were numbers
        self.has_values = self.has_values or bool(pc.max(pc.binary_length(cells)).as_py())

    def convert(self, cells: pa.Array) -> pa.Array:
        if self.type == pa.string():
            return _nulled(cells, ("",))
        return _parsed(self._kinds[0], cells)

    def _holds(self, kind: str, cells: pa.Array) -> bool:
        try:
            values = _parsed(kind, cells)
        except pa.ArrowInvalid:
            return False
        if kind == "boolean":
            return not _any_match(cells, r"\d")
        if kind == "comma" and not self._comma_is_decimal:
            grouped = pc.match_substring_regex(_nulled(cells, _MISSING), _GROUPED)
            self._comma_is_decimal = pc.all(grouped).as_py() is False
        # Padded and very long whole numbers are labels, which a numeric type would alter.
        labels = r"^0(\d+$|[xX])"
        if kind != "integer" and (pc.max(pc.abs(values)).as_py() or 0) >= 2**53:
            labels += r"|^\d{16,}$"
        return not _any_match(cells, labels)


def _any_match(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _nulled(cells: pa.Array, blanks: tuple[str, ...]) -> pa.Array:
    blank = pc.is_in(cells, pa.array(blanks))
    return pc.if_else(blank, None, cells) if blank.true_count else cells


def _parsed(kind: str, cells: pa.Array) -> pa.Array:
    cells = _nulled(cells, _MISSING)
    if kind == "comma":
        cells = pc.replace_substring(cells, ",", ".")
    target = {"integer": pa.int64(), "boolean": pa.bool_()}.get(kind, pa.float64())
    cells[:16].cast(target)  # a failing cast is slow, so it should fail early
    return cells.cast(target)


def _filled_rows(columns: list[pa.Array]) -> list[pa.Array]:
    """Drop the rows that spreadsheets leave with separators but no values."""
    filled = pc.binary_length(columns[0]).cast(pa.bool_())
    for column in columns[1:]:
        if not filled.false_count:
            break
        filled = pc.or_(filled, pc.binary_length(column).cast(pa.bool_()))
    return [column.filter(filled) for column in columns] if filled.false_count else columns


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.strip().replace("\t", " ")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _dialect(lines: list[str], is_known: Callable[[str], bool], path: Path) -> _Dialect:
    """Find the separator and the header, below whatever titles and comments there are."""
    content = [
        i for i, line in enumerate(lines) if line.strip(' \t,;|"') and not line.lstrip().startswith("#")
    ]
    content = content[:_SAMPLE_LINES]
    if not content:
        raise RequestError(f"The table {path} is empty. Give a header line, and a row for each galaxy.")
    found = [_header(lines, content, separator, is_known) for separator in _SEPARATORS]
    _, separator, line, names = max(found, key=lambda candidate: candidate[0])
    units, below = [""] * len(names), [i for i in content if i > line][:2]
    for index in below:
        # VizieR puts units and a rule of dashes under the names.
        if "--" in lines[index] and not lines[index].strip(" \t-" + separator):
            if index != below[0] or (lines[index - 1].count(separator) and index - 1 > line):
                units = (_cells(lines[index - 1], separator) + units)[: len(names)]
            line = index
    return _Dialect(separator, names, units, line + 1)


def _header(
    lines: list[str], content: list[int], separator: str, is_known: Callable[[str], bool]
) -> tuple[tuple[bool, ...], str, int, list[str]]:
    """Return how well a separator suits a table, the separator, and the header's line and names by it."""
    rows = {index: _cells(lines[index], separator) for index in content}
    width, agreeing = Counter(len(rows[index]) for index in reversed(content)).most_common(1)[0]
    comments = [index for index in range(content[0]) if lines[index].lstrip().startswith("#")]
    for index in comments[-1:]:
        rows[index] = _cells(lines[index].lstrip().lstrip("#?"), separator)

    def is_names(index: int) -> bool:
        cells = rows[index]
        return 2 * sum(map(bool, cells)) > len(cells) and not any(map(_NUMBER.fullmatch, cells))

    fitting = [index for index in (*content[:30], *comments[-1:]) if len(rows[index]) == width]
    known = [index for index in (*fitting, *content[:30]) if any(map(is_known, rows[index]))]
    line = next(iter(known or [index for index in fitting if is_names(index)] or fitting), content[0])
    fits = len(rows[line]) == width
    score = bool(known) and fits, bool(known), width > 1 and 2 * agreeing > len(content), separator != " "
    return (*score, width > 1), separator, line, rows[line]
