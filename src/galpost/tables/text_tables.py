"""Tables in text files, as archives, scripts and spreadsheets write them."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..core.errors import RequestError

_HEAD_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 21
_SAMPLE_LINES = 200
_SEPARATORS = (",", "\t", ";", "|", " ")
_LINE_END = re.compile(r"\r\n|\r|\n")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "none", "--", "-", "\\N")
_GROUPED = r"^[-+]?[1-9]\d?\d?{mark}\d\d\d$"  # where a comma or point may set off thousands
_TYPES = {"integer": pa.int64(), "float": pa.float64(), "comma": pa.float64(), "boolean": pa.bool_()}


@dataclass(frozen=True)
class _Dialect:
    separator: str
    names: list[str]
    units: list[str]
    first_line: int  # of data, counted from 0
    is_padded: bool  # with spaces that align columns or precede quotes, which Arrow cannot parse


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
            raise RequestError(
                f"{path} is not a table: it holds NUL bytes, or text in an unknown encoding. "
                "Give a CSV (in UTF-8), ECSV, FITS or Parquet file."
            )
        self._encoding = codecs.lookup(match.encoding).name
        lines = _LINE_END.split(str(match).removeprefix("\ufeff"))
        self._dialect = dialect = _dialect(lines if complete else lines[:-1], is_known, path)
        self._kept = list(self._text()) if complete else None
        kinds = [_ColumnKind(is_text(name), dialect.separator) for name in dialect.names]
        for block in self._kept or self._text():
            for kind, cells in zip(kinds, block, strict=True):
                kind.observe(cells)
        if any(kind.has_decimal_commas for kind in kinds):
            for name, kind in zip(dialect.names, kinds, strict=True):
                if kind.grouped_by_points and is_known(name):
                    raise RequestError(
                        f"{path} has decimal commas, so {name} = {kind.grouped_by_points} is ambiguous. "
                        "Save it without separators for thousands."
                    )
                if kind.grouped_by_points:
                    kind.keep_as_text()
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
        names = [str(index) for index in range(len(dialect.names))]
        ragged: list[str] = []

        def judge(row: pyarrow.csv.InvalidRow) -> str:
            if _is_comment(row.text) or not row.text.strip(" \t" + dialect.separator):
                return "skip"
            ragged.append(
                f"the row {row.text[:80]!r} has {row.actual_columns} cells for {len(names)} columns"
            )
            return "error"

        try:
            for batch in pyarrow.csv.open_csv(
                self._with_commas() if dialect.is_padded else self._path,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=_BLOCK_BYTES,
                    column_names=names,
                    skip_rows=0 if dialect.is_padded else dialect.first_line,
                    encoding="utf8" if dialect.is_padded else self._encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter="," if dialect.is_padded else dialect.separator,
                    newlines_in_values=True,
                    invalid_row_handler=judge,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ):
                yield _filled_rows([pc.utf8_trim_whitespace(column) for column in batch.columns])
        except (pa.ArrowInvalid, UnicodeError, csv.Error) as error:
            cause = ragged[0] if ragged else " ".join(str(error).split())[:200]
            raise RequestError(f"Cannot read the table {self._path}: {cause}. Mend the file.") from error

    def _with_commas(self) -> io.BytesIO:
        """Return the rows of a padded table as plain CSV."""
        with pa.input_stream(self._path) as stream:
            lines = _LINE_END.split(stream.read().decode(self._encoding))[self._dialect.first_line :]
        text = io.StringIO()
        rows = _split((line for line in lines if not _is_comment(line)), self._dialect.separator)
        csv.writer(text).writerows(rows)
        return io.BytesIO(text.getvalue().encode())


class _ColumnKind:
    """The narrowest type that holds every cell of a column seen so far.

    Attributes:
        has_values: Whether any cell is filled.
        has_decimal_commas: Whether it holds numbers with a comma that cannot be setting off thousands.
        grouped_by_points: A cell such as ``1.234``, unless another shows that its points are decimal.
    """

    def __init__(self, is_text: bool, separator: str) -> None:
        self._kinds = [] if is_text else ["integer", "float", "comma", "boolean"]
        self._separator = separator
        self._has_decimal_points = is_text or separator == ","
        self.has_values = self.has_decimal_commas = False
        self.grouped_by_points: str | None = None

    @property
    def type(self) -> pa.DataType:
        if not self._kinds or (self._kinds[0] == "comma" and not self.has_decimal_commas):
            return pa.string()
        return _TYPES[self._kinds[0]]

    def observe(self, cells: pa.Array) -> None:
        while self._kinds and not self._holds(self._kinds[0], cells):
            if self._kinds.pop(0) == "comma" and self.has_values:
                self._kinds.clear()  # the earlier cells were numbers
        self.has_values = self.has_values or bool(pc.max(pc.binary_length(cells)).as_py())
        if not self._has_decimal_points:
            pointed = cells.filter(pc.match_substring(cells, "."))
            if pc.match_substring_regex(pointed, _GROUPED.format(mark=r"\.")).false_count:
                self._has_decimal_points, self.grouped_by_points = True, None
            elif len(pointed):
                self.grouped_by_points = pointed[0].as_py()

    def keep_as_text(self) -> None:
        self._kinds.clear()

    def convert(self, cells: pa.Array) -> pa.Array:
        return _nulled(cells, ("",)) if self.type == pa.string() else _parsed(self._kinds[0], cells)

    def _holds(self, kind: str, cells: pa.Array) -> bool:
        try:
            values = _parsed(kind, cells)
        except pa.ArrowInvalid:
            return False
        if kind == "boolean":
            return not _any_match(cells, r"\d")
        if kind == "comma" and not self.has_decimal_commas:
            marked = cells.filter(pc.match_substring(cells, ","))
            plain = pc.match_substring_regex(marked, _GROUPED.format(mark=",")).false_count
            self.has_decimal_commas = bool(len(marked) if self._separator == ";" else plain)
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
    cells[:16].cast(_TYPES[kind])  # a failing cast is slow, so it should fail early
    return cells.cast(_TYPES[kind])


def _filled_rows(columns: list[pa.Array]) -> list[pa.Array]:
    """Drop the rows that spreadsheets leave with separators but no values."""
    filled = pc.binary_length(columns[0]).cast(pa.bool_())
    for column in columns[1:]:
        if not filled.false_count:
            break
        filled = pc.or_(filled, pc.binary_length(column).cast(pa.bool_()))
    return [column.filter(filled) for column in columns] if filled.false_count else columns


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(_split([line], separator), [])]


def _dialect(lines: list[str], is_known: Callable[[str], bool], path: Path) -> _Dialect:
    """Find the separator and the header, below whatever titles and comments there are."""
    content = [i for i, line in enumerate(lines) if line.strip(' \t,;|"') and not _is_comment(line)]
    content = content[:_SAMPLE_LINES]
    empty = RequestError(f"The table {path} is empty. Give a header line, and a row for each galaxy.")
    if not content:
        raise empty
    found = [_header(lines, content, separator, is_known) for separator in _SEPARATORS]
    _, separator, line, names = max(found, key=lambda candidate: candidate[0])
    units, below = [""] * len(names), [i for i in content if i > line][:2]
    for index in below:
        # VizieR puts units and a rule of dashes under the names.
        if "--" in lines[index] and not lines[index].strip(" \t-" + separator):
            if index != below[0] or (lines[index - 1].count(separator) and index - 1 > line):
                units = (_cells(lines[index - 1], separator) + units)[: len(names)]
            line = index
    if line >= content[-1]:
        raise empty
    is_padded = separator == " " or any(f'{separator} "' in lines[index] for index in content)
    return _Dialect(separator, names, units, line + 1, is_padded)


def _header(
    lines: list[str], content: list[int], separator: str, is_known: Callable[[str], bool]
) -> tuple[tuple[bool, ...], str, int, list[str]]:
    """Return how well a separator suits a table, the separator, and the header's line and names by it."""
    rows = {index: _cells(lines[index], separator) for index in content}
    width, agreeing = Counter(len(rows[index]) for index in reversed(content)).most_common(1)[0]
    comments = [index for index in range(content[0]) if _is_comment(lines[index])]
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
