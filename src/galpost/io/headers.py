"""FITS headers, of which only the cards that are asked for are parsed.

Parsing whole headers with a FITS library takes several times longer than all else in reading a cutout.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

CARD = 80

_STRING = re.compile(r"\s*'((?:[^']|'')*)'")


class Header(Mapping[str, Any]):
    """The values of a header's cards by keyword, with ``HIERARCH`` left off the long ones."""

    def __init__(self, text: str = "") -> None:
        fields: dict[str, str] = {}
        self._fields = fields
        for start in range(len(text) - CARD, -1, -CARD):  # backwards, so that the first of a repeat wins
            keyword, equals, field = text[start : start + CARD].partition("=")
            if equals:
                fields[keyword.removeprefix("HIERARCH").strip().upper()] = field

    def __getitem__(self, keyword: str) -> Any:
        return _value(self._fields[keyword])

    def get(self, keyword: str, default: Any = None) -> Any:
        field = self._fields.get(keyword)
        return default if field is None else _value(field)

    def __contains__(self, keyword: object) -> bool:
        return keyword in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


def number(header: Mapping[str, Any], keyword: str) -> float | None:
    """Return a card's value if it is a finite number, quoted or not."""
    value = header.get(keyword)
    if isinstance(value, str):
        value = _value(value)
    if value is None or isinstance(value, str | bool):
        return None
    return float(value) if math.isfinite(value) else None


def _value(field: str) -> Any:
    if "'" in field and (quoted := _STRING.match(field)):
        return quoted[1].replace("''", "'").strip()
    word = field.partition("/")[0].strip()
    try:
        return int(word) if word.lstrip("+-").isdigit() else float(word.replace("D", "E"))
    except ValueError:
        return {"T": True, "F": False, "": None}.get(word, word)
