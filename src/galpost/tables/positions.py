"""Positions on the sky as people write them."""

import re
from typing import Any

_SEXAGESIMAL = re.compile(
    r"(?P<sign>[-+\u2212]?) *(?P<whole>\d{1,3}) *(?P<mark>[:hd° ]) *(?P<minutes>\d{1,2}(?:\.\d*)?)"
    r"(?: *[:m'\u2032 ] *(?P<seconds>\d{1,2}(?:\.\d*)?))? *[ms'\"\u2032\u2033]*"
)


def degrees(value: Any, hours: bool) -> float:
    """Return an angle given in degrees or in sexagesimal form. Raises `ValueError` for anything else.

    Args:
        value: A number, or text such as ``10:02:31.2``, ``10h02m31.2s`` or ``-00 12 45``.
        hours: Whether it is a right ascension, whose sexagesimal form counts hours unless marked ``d``.
    """
    if isinstance(value, int | float):
        return value
    text = str(value).strip()
    if match := _SEXAGESIMAL.fullmatch(text):
        minutes, seconds = float(match["minutes"]), float(match["seconds"] or 0)
        angle = int(match["whole"]) + minutes / 60 + seconds / 3600
        in_hours = hours and match["mark"] not in "d°"
        if minutes < 60 and seconds <= 60 and (angle <= 24 or not in_hours):
            return (-1 if match["sign"] not in "+" else 1) * angle * (15 if in_hours else 1)
    try:
        return float(text.removesuffix("deg").rstrip("d° ").replace("\u2212", "-"))
    except ValueError:
        example = "150.63 or 10:02:31.2" if hours else "-0.2125 or -00:12:45"
        raise ValueError(f"{'ra' if hours else 'dec'} is {text!r}. Write it as {example}.") from None
