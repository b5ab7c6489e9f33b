"""Keeping text from being run as a formula when a spreadsheet opens it."""

import pyarrow as pa
import pyarrow.compute as pc

# Spreadsheets run a cell that starts like this. Apostrophes count, so that the guard can be undone exactly.
_FORMULA = r"'*(\s*[=+\-@]|[\t\r])"
_NUMBER_OR_ANGLE = r"^[+-]\.?\d[\d.: dms]*([eE][+-]?\d+)?$"


def guarded(text: pa.Array) -> pa.Array:
    """Put an apostrophe before each cell that would be taken for a formula."""
    risky = pc.and_not(
        pc.match_substring_regex(text, f"^{_FORMULA}"), pc.match_substring_regex(text, _NUMBER_OR_ANGLE)
    )
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unguarded(cells: pa.Array) -> pa.Array:
    """Undo `guarded`. Columns of other types pass unchanged."""
    if not pa.types.is_string(cells.type) or not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1")
