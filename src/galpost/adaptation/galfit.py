"""Labels from GALFIT's output files."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..core.errors import RequestError, RowError
from ..images.headers import Header, number
from ..images.planes import open_planes
from ..inputs.folders import IMAGE_EXTENSION
from ..render.profiles import Component
from ..render.sersic import INDEX_RANGE
from ..render.structure import NO_POINTS, half_light_radius

_PARAMETERS = {"1": ("XC", "YC"), "3": ("MAG",), "4": ("RE",), "5": ("N",), "9": ("AR",), "10": ("PA",)}
_FIXED_INDEX = {"sersic": None, "expdisk": 1.0, "devauc": 4.0}
_RADIUS_IN_SCALE_LENGTHS = 1.678
_THINNEST, _SMALLEST = 0.1, 0.5  # GALFIT's own limits for a problematic axis ratio and radius
_FAILURE_FLAGS = {"1", "2"}  # out of iterations; numerical trouble
_NUMBER = re.compile(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?")
_LABELS = ("bt", "re_pixels", "re_major_pixels", "axis_ratio", "flux")


class _Result(NamedTuple):
    """One fit as GALFIT wrote it. Each profile maps ``type`` and the header's names to their text."""

    image: str
    region: str
    zeropoint: float
    failed: bool
    profiles: list[dict[str, str]]


def is_galfit_output(path: Path) -> bool:
    """Tell a parameter file or an image block from a table."""
    if re.fullmatch(r"galfit\.\d+", path.name):
        return True
    return bool(path.is_file() and IMAGE_EXTENSION.search(path.name) and _model_header(path))


def read_galfit(paths: Iterable[Path]) -> pa.Table:
    """Return labels, with radii in pixels and the name of the fitted image as ``file_name``.

    Where an image was fitted more than once, the file whose name sorts last counts.
    """
    rows = {}
    for path in sorted(paths, key=lambda path: (not path.name.startswith("galfit."), path)):
        try:
            result = _read_block(path) if IMAGE_EXTENSION.search(path.name) else _read_parameters(path)
            labels = _labels(result)
        except (KeyError, IndexError, ValueError) as error:
            raise RequestError(f"Cannot read {path} as GALFIT output ({error!r}). Leave it out.") from error
        name = Path(result.image.partition("[")[0]).name
        rows[name] = {"file_name": name, **dict(zip(_LABELS, labels, strict=True))}
    return pa.Table.from_pylist(list(rows.values()))


def _model_header(path: Path) -> Header | None:
    try:
        return next((plane.header for plane in open_planes(str(path)) if "COMP_1" in plane.header), None)
    except RowError:
        return None


def _exposure_magnitudes(path: Path) -> float:
    """GALFIT's magnitudes are of the flux for each second of EXPTIME."""
    headers = [plane.header for plane in open_planes(str(path))] if path.is_file() else []
    return 2.5 * math.log10(next(filter(None, (number(header, "EXPTIME") for header in headers)), 1.0))


def _read_block(path: Path) -> _Result:
    header, profiles = _model_header(path) or {}, list[dict[str, str]]()
    while (kind := header.get(f"COMP_{len(profiles) + 1}")) is not None:
        prefix = f"{len(profiles) + 1}_"
        values = {
            key.removeprefix(prefix): str(text) for key, text in header.items() if key.startswith(prefix)
        }
        profiles.append({"type": kind, "RE": values.get("RS", ""), **values})
    failed = bool(_FAILURE_FLAGS & set(str(header.get("FLAGS", "")).split()))
    zeropoint = header["MAGZPT"] + _exposure_magnitudes(path)
    return _Result(header["DATAIN"], header["FITSECT"], zeropoint, failed, profiles)


def _read_parameters(path: Path) -> _Result:
    settings, profiles = {}, []
    for key, text in re.findall(r"(?m)^\s*(\w+)\)([^#\n]*)", path.read_text(errors="replace")):
        if key == "0":
            profiles.append({"type": text.strip()})
        elif profiles:
            profiles[-1].update(zip(_PARAMETERS.get(key, ()), text.split(), strict=False))
        else:
            settings[key] = text.strip()
    zeropoint = float(settings["J"]) + _exposure_magnitudes(path.parent / settings["A"].partition("[")[0])
    return _Result(settings["A"], settings["H"], zeropoint, False, profiles)


def _labels(result: _Result) -> list[float]:
    """Measure the profiles at the middle of the fitted region; all NaN for a fit that cannot be trusted."""
    left, right, bottom, top = map(float, re.findall(r"\d+", result.region))
    sources = [profile for profile in result.profiles if "MAG" in profile and "XC" in profile]
    places = np.array([complex(_value(source["XC"]), _value(source["YC"])) for source in sources])
    unusable = [math.nan] * len(_LABELS)
    if result.failed or not sources:
        return unusable
    centre = places[abs(places - complex(left + right, bottom + top) / 2).argmin()]
    own = [source for source, place in zip(sources, places, strict=True) if abs(place - centre) < 3]
    if any(source["type"] not in _FIXED_INDEX or "*" in "".join(source.values()) for source in own):
        return unusable
    parts = sorted((_component(source, result.zeropoint) for source in own), key=lambda part: part.n)
    if not all(
        p.axis_ratio >= _THINNEST and p.radius >= _SMALLEST and INDEX_RANGE[0] <= p.n <= INDEX_RANGE[1]
        for p in parts
    ):
        return unusable
    fluxes = np.array([part.flux for part in parts])
    axis_ratio = float(np.average([part.axis_ratio for part in parts], weights=fluxes))
    angle = float(np.average(np.unwrap([part.angle for part in parts], period=np.pi), weights=fluxes))
    radii = (half_light_radius(parts, NO_POINTS, ratio, angle) for ratio in (1.0, axis_ratio))
    # Only a fit of a disk and a bulge measures the bulge's share.
    return [fluxes[1] / fluxes.sum() if len(parts) == 2 else math.nan, *radii, axis_ratio, fluxes.sum()]


def _component(source: dict[str, str], zeropoint: float) -> Component:
    radius = _value(source["RE"]) * (_RADIUS_IN_SCALE_LENGTHS if source["type"] == "expdisk" else 1)
    index = _FIXED_INDEX[source["type"]] or _value(source["N"])
    flux, angle = 10 ** (0.4 * (zeropoint - _value(source["MAG"]))), math.radians(_value(source["PA"]) + 90)
    return Component(flux, 0.0, 0.0, radius, index, _value(source["AR"]), angle)


def _value(text: str) -> float:
    return float(_NUMBER.findall(text)[0])
