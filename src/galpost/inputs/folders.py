"""A table of targets from a list of image files, with PSFs, noise maps and masks paired by name."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from ..core.errors import RequestError, RowError
from ..core.options import FILES
from ..images.frames import Frame
from ..images.layouts import Layout
from ..images.planes import open_planes

IMAGE_EXTENSION = re.compile(r"\.((fits?|fts)(\.gz|\.fz)?|fz|npy)$", re.IGNORECASE)

_HSC_CUTOUT = re.compile(r"(?P<line>\d+)-(cutout|coadd\+bg)-(?P<filter>.+)-(?P<tract>\d+)-(?P<rerun>\w+)")
_HSC_PSF = re.compile(
    r"(?P<line>\d+)-psf-calexp-(?P<rerun>\w+)-(?P<filter>.+)-(?P<tract>\d+)-\d+[,_]\d+"
    r"-(?P<ra>\d+\.?\d*)-(?P<dec>-?\d+\.?\d*)"
)
_PSF_REACH_ARCSEC = 30  # beyond the cutout's edge
_ENDINGS = {
    "psf_file": "psf|psfim",
    "sigma_file": "sigma|sig|rms|err",
    "variance_file": "variance|var",
    "invvar_file": "invvar|ivar|weight|wht",
    "mask_file": "mask|msk",
    "file_name": "fitim|image|img|im|sci",
}
_ENDING = re.compile(
    r"(?P<stem>.*?)[_.-]?(" + "|".join(f"(?P<{column}>{words})" for column, words in _ENDINGS.items()) + ")",
    re.IGNORECASE,
)


def folder_files(folder: Path) -> list[str]:
    """Return the images in a folder and in the HSC service's archives unpacked there, in natural order."""
    try:
        names = [
            prefix + name
            for prefix in ("", *(f"{archive.name}/" for archive in folder.glob("arch-*/")))
            for name in os.listdir(folder / prefix)  # noqa: PTH208 (no Path for each of a million files)
            if IMAGE_EXTENSION.search(name) and not name.startswith(".")
        ]
    except OSError as error:
        raise RequestError(f"Cannot list the folder {folder}: {error.strerror}.") from error
    if not names:
        raise RequestError(f"{folder} holds no FITS or .npy images. Give the folder that does, or a table.")
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(24), name))


def paired_columns(names: list[str], folder: Path, shared: Collection[str]) -> dict[str, list[str | None]]:
    """Return a row for each file that is a galaxy's image, with the files that belong to it.

    Args:
        names: Files, relative to `folder`.
        folder: Where they are.
        shared: Absolute names of the files that options give for all rows, which are no targets.
    """
    shared_names = {Path(path).name for path in shared}
    hsc_psfs, stems = defaultdict(list), {}
    for name in names:
        stem = IMAGE_EXTENSION.sub("", name)
        if match := _HSC_PSF.fullmatch(stem.rpartition("/")[2]):
            hsc_psfs[match["line"], match["filter"], match["rerun"]].append((name, match))
        elif name.rpartition("/")[2] not in shared_names or os.path.abspath(folder / name) not in shared:  # noqa: PTH100
            stems[name] = stem
    endings = {name: _ending(stem) for name, stem in stems.items()}
    owners = {
        key
        for name, (column, stem) in endings.items()
        if column == "file_name"
        for key in (stem, stems[name])
    }
    companions: dict[str, dict[str, str]] = defaultdict(dict)
    for name, (column, stem) in endings.items():
        if column != "file_name" and (stem in owners or (column == "psf_file" and owners)):
            companions[stem][column] = name
            del stems[name]
    rows = []
    for name in names:
        if name not in stems:
            continue
        row = {"file_name": name, **companions.get(endings[name][1], {}), **companions.get(stems[name], {})}
        for spare in [key for key in ("variance_file", "sigma_file", "invvar_file") if key in row][1:]:
            del row[spare]
        if match := _HSC_CUTOUT.fullmatch(stems[name].rpartition("/")[2]):
            candidates = hsc_psfs[match["line"], match["filter"], match["rerun"]]
            if candidates and (psf := _nearest_psf(str(folder / name), match["tract"], candidates)):
                row["psf_file"] = psf
        rows.append(row)
    if not rows:
        raise RequestError(f"{names[0]} is a PSF, or is given in an option. Give the galaxies' images too.")
    return {column: [row.get(column) for row in rows] for column in FILES if any(column in r for r in rows)}


def _ending(stem: str) -> tuple[str, str]:
    """Return the column that a name's ending suggests, and the name without it."""
    if match := _ENDING.fullmatch(stem):
        return next(column for column in _ENDINGS if match[column]), match["stem"]
    return "file_name", stem


def _nearest_psf(path: str, tract: str, candidates: list[tuple[str, re.Match[str]]]) -> str | None:
    """Return the PSF asked for at a cutout's position, since line numbers repeat between requests."""
    try:
        frame = Frame(Layout(open_planes(path), path).find("image", None, None))
        wcs, scale = frame.wcs, frame.pixel_scale
    except RowError:
        return None
    if wcs is None or scale is None:
        return candidates[0][0] if len(candidates) == 1 else None
    height, width = frame.shape
    near = []
    for name, match in candidates:
        x, y = wcs.to_pixel(float(match["ra"]), float(match["dec"]))
        distance = math.hypot(x - width / 2, y - height / 2)
        if distance < max(height, width) / 2 + _PSF_REACH_ARCSEC / scale[0]:
            near.append((round(distance), match["tract"] != tract, name))
    return min(near)[2] if near else None
