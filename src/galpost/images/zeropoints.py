"""The magnitude of a pixel value of 1, as headers state it."""

import math
import re
from typing import TypeGuard

from ..core.options import OptionNeededError
from .headers import Header, number
from .planes import Plane

MAX_ZEROPOINT = 90  # in size: pipelines write 99 or -999 where they have none

_CARDS = ("MAGZERO", "MAGZP", "PHOTZP", "ZPAB")
# Pipelines differ on whether these are for the pixel values or for counts a second.
_EXPOSURE_CARDS = ("MAGZPT", "ZEROPT", "ZEROPNT", "ZP")
_AGREEMENT = 0.02  # magnitudes

_AB_JANSKYS = 10 ** (0.4 * 8.9)
_PREFIXES = {"": 1, "M": 1e6, "m": 1e-3, "milli": 1e-3, "u": 1e-6, "micro": 1e-6, "n": 1e-9, "nano": 1e-9}
_UNIT = re.compile(
    r"(?:(?P<factor>\d+\.?\d*(?:[eE][-+]?\d+)?)[ *]*)?(?P<prefix>(?i:nano|micro|milli|[mun])?)[ -]?"
    r"(?i:(?P<jansky>jy|janskys?)|magg(?:y|ies?)|mgy) *"
    r"(?i:(?:/ *(?P<over>sr|pix|pixel|arcsec\W*2))|(?P<times>sr|pix)\^?-1)?"
)
_ARCSEC2_IN_STERADIAN = (3600 * math.degrees(1)) ** 2
_LEGACY_SCALE = 0.262


def read_zeropoint(plane: Plane, pixel_scale: float) -> tuple[float, str] | None:
    """Return an image's AB zero point and the card that it comes from, if the header settles it."""
    for header in (plane.header, plane.primary):
        stated = {keyword: number(header, keyword) for keyword in _CARDS if keyword in header}
        if (flux := number(header, "FLUXMAG0")) and flux > 0:
            stated["FLUXMAG0"] = 2.5 * math.log10(flux)
        if "BUNIT" in header:
            stated["BUNIT"] = _from_unit(str(header["BUNIT"]), pixel_scale)
        if found := [(value, keyword) for keyword, value in stated.items() if _is_plausible(value)]:
            if max(found)[0] - min(found)[0] > _AGREEMENT:
                values = ", ".join(f"{value:.3f} by {keyword}" for value, keyword in found)
                raise OptionNeededError(f"{plane.name} has the zero points {values}. Give `zeropoint`.")
            return found[0]
    return _from_conventions({**plane.primary, **plane.header}, pixel_scale)


def _is_plausible(zeropoint: float | None) -> TypeGuard[float]:
    return zeropoint is not None and abs(zeropoint) < MAX_ZEROPOINT


def _from_unit(unit: str, pixel_scale: float) -> float | None:
    if not (match := _UNIT.fullmatch(unit.strip())):
        return None
    prefix = match["prefix"]
    if prefix == "M" and "JY" in unit and "/SR" not in unit:
        return None  # in capitals, milli and mega look alike
    janskys = float(match["factor"] or 1) * _PREFIXES[prefix if prefix == "M" else prefix.lower()]
    if not match["jansky"]:
        janskys *= _AB_JANSKYS
    area = (match["over"] or match["times"] or "pix").lower()
    if not area.startswith("pix"):
        janskys *= pixel_scale**2 / (_ARCSEC2_IN_STERADIAN if area == "sr" else 1)
    return 2.5 * math.log10(_AB_JANSKYS / janskys) if 0 < janskys < math.inf else None


def _from_conventions(cards: Header, pixel_scale: float) -> tuple[float, str] | None:
    unit, exposure = str(cards.get("BUNIT", "")).lower().replace(" ", ""), number(cards, "EXPTIME")
    is_rate = unit.endswith(("/s", "/sec", "/second", "s-1"))
    if is_rate or exposure in (None, 1):
        for keyword in _EXPOSURE_CARDS:
            if _is_plausible(zeropoint := number(cards, keyword)):
                return zeropoint, keyword
    density, pivot = number(cards, "PHOTFLAM") or 0, number(cards, "PHOTPLAM") or 0
    if is_rate and density > 0 and pivot > 0:
        return -2.5 * math.log10(density) - 5 * math.log10(pivot) - 2.408, "PHOTFLAM and PHOTPLAM"
    # The Legacy Surveys' viewer names no unit, and does not conserve flux at other scales.
    is_legacy = str(cards.get("SURVEY")).upper() in ("LS", "DECALS") or ("BRICK" in cards and "BAND" in cards)
    if is_legacy and not unit and abs(pixel_scale / _LEGACY_SCALE - 1) < 0.002:
        return 22.5, "the Legacy Surveys' nanomaggies"
    return None
