"""Positions on the sky as people write them."""

import warnings
from contextlib import suppress
from typing import Any


def degrees(value: Any, hours: bool, unit_degrees: float = 1) -> float:
    """Return an angle given in degrees or in sexagesimal form. Raises `ValueError` for anything else.

    Args:
        value: A number, or text such as ``10:02:31.2``, ``10h02m31.2s`` or ``-00 12 45``.
        hours: Whether it is a right ascension, whose sexagesimal form counts hours unless marked ``d``.
        unit_degrees: What a plain number counts, in degrees.
    """
    text = str(value).strip().replace("\u2212", "-")
    with suppress(ValueError):
        return float(text) * unit_degrees
    from astropy.coordinates import Angle

    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # of 60 seconds, from rounding
        return float(Angle(text, "hourangle" if hours else "deg").deg)
    example = "150.63 or 10:02:31.2" if hours else "-0.2125 or -00:12:45"
    raise ValueError(f"{'ra' if hours else 'dec'} is {text!r}. Write it as {example}.")
