"""A table of targets from a list of image files, with their PSFs, noise maps, masks and other bands."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.band_names import same_band
from ..core.errors import RequestError, RowError
from ..core.options import NOISE_FILES
from ..images.frames import Frame
from ..images.layouts import Layout, filter_of
from ..images.planes import open_planes
from .file_names import IMAGE_EXTENSION, UNUSED, FileName, parsed_names

_HSC_CUTOUT = re.compile(r"(?P<line>\d+)-(cutout|coadd\+bg)-(?P<filter>.+)-(?P<tract>\d+)-(?P<rerun>\w+)")
_HSC_PSF = re.compile(
    r"(?P<line>\d+)-psf-calexp-(?P<rerun>\w+)-(?P<filter>.+)-(?P<tract>\d+)-\d+[,_]\d+"
    r"-(?P<ra>\d+\.?\d*)-(?P<dec>-?\d+\.?\d*)"
)
_PSF_REACH_ARCSEC = 30  # beyond the cutout's edge
_SAME_FIELD = 0.1  # of an image's side, between its centre and that of another band's

Cells = dict[str, str]


class _Image(NamedTuple):
    name: FileName
    files: Cells  # its own and those that belong to it, by column


def is_listed(name: str) -> bool:
    """Return whether a name is that of an image, or of a PSFEx model."""
    return bool(IMAGE_EXTENSION.search(name)) or name.endswith(".psf")


def folder_files(folder: Path) -> list[str]:
    """Return the images in a folder and in the HSC service's archives unpacked there, in natural order."""
    try:
        names = [
            prefix + name
            for prefix in ("", *(f"{archive.name}/" for archive in folder.glob("arch-*/")))
            for name in os.listdir(folder / prefix)  # noqa: PTH208 (no Path for each of a million files)
            if is_listed(name) and not name.startswith(".")
        ]
    except OSError as error:
        raise RequestError(f"Cannot list the folder {folder}: {error.strerror}.") from error
    if not names:
        raise RequestError(f"{folder} holds no FITS or .npy images. Give the folder that does, or a table.")
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(24), name))


def paired_columns(
    names: list[str], folder: Path, shared: Collection[str], bands: Sequence[str]
) -> dict[str, list[str | None]]:
    """Return a row for each galaxy's image, or for each field if there are `bands`, with all its files.

    Args:
        names: Files, relative to `folder`.
        folder: Where they are.
        shared: Absolute names of the files that options give for all rows, which are no targets.
        bands: Those to read, the reference first.
    """
    shared_names = {Path(path).name for path in shared}
    own = [
        name
        for name in names
        if name.rpartition("/")[2] not in shared_names or os.path.abspath(folder / name) not in shared  # noqa: PTH100
    ]
    images = _images(parsed_names(own, bands), folder)
    if not images:
        raise RequestError(
            f"{names[0]} is a PSF, noise map or mask, or is in an option. Give the galaxies' images too."
        )
    if bands:
        rows = _in_bands(images, folder, bands)
    elif all(image.name.band for image in images):
        rows = [image.files | {"band": image.name.band} for image in images]
    else:
        rows = [image.files for image in images]
    columns = dict.fromkeys(column for row in rows for column in row)
    return {column: [row.get(column) for row in rows] for column in columns}


def _images(names: list[FileName], folder: Path) -> list[_Image]:
    """Return the files that belong to no other, each with those that belong to it."""
    owners = {key for name in names for key in (name.key, name.field)}
    companions: dict[str, Cells] = defaultdict(dict)
    hsc_psfs, kept = defaultdict(list), []
    for name in names:
        claims = list(name.claims())
        if match := _HSC_PSF.fullmatch(name.stem):
            hsc_psfs[match["line"], match["filter"], match["rerun"]].append((name.name, match))
        elif claim := next((claim for claim in claims if claim.owner in owners), None):
            companions[claim.owner][claim.role] = name.name
        elif not any(claim.is_sure for claim in claims):
            kept.append(name)
    images = []
    for name in kept:
        files = {"file_name": name.name, **companions.get(name.field, {}), **companions.get(name.key, {})}
        if segments := files.pop("segments", None):
            files.setdefault("mask_file", segments)
        for spare in [UNUSED, *[column for column in NOISE_FILES if column in files][1:]]:
            files.pop(spare, None)
        if match := _HSC_CUTOUT.fullmatch(name.stem):
            candidates = hsc_psfs[match["line"], match["filter"], match["rerun"]]
            if candidates and (psf := _nearest_psf(_frame(folder, name), match["tract"], candidates)):
                files["psf_file"] = psf
        images.append(_Image(name, files))
    return images


def _in_bands(images: list[_Image], folder: Path, bands: Sequence[str]) -> list[Cells]:
    """Return a row for each field. An image of no one known band, such as a cube, stays a row of its own."""
    by_band: dict[str, list[_Image]] = {band: [] for band in bands}
    rows, others = [], set()
    for image in images:
        own, frame = image.name.band, None
        if not any(same_band(own, band) for band in bands) and (frame := _frame(folder, image.name)):
            own = filter_of(frame.image) or own
        if band := next((band for band in bands if same_band(own, band)), None):
            by_band[band].append(image)
        elif own and frame:
            others.add(own)
        else:
            rows.append(image.files)
    if not rows and (absent := [band for band in bands if not by_band[band]]):
        present = ", ".join(sorted({*others, *(band for band in bands if by_band[band])}))
        raise RequestError(
            f"No image is in band {absent[0]}: there are {present}. Choose those with `bands`."
        )
    references = by_band[bands[0]]
    if len(bands) == 1:
        return [image.files for image in references] + rows
    fields = [_suffixed(image, bands[0]) for image in references]
    for band in bands[1:]:
        partners = _partners(references, by_band[band], folder)
        for field, partner in zip(fields, partners, strict=False):
            field |= _suffixed(partner, band) if partner else {}
        # A field that lacks the reference band gets a row that says so.
        used = {partner.name for partner in partners if partner}
        lone = (image for image in by_band[band] if image.name not in used)
        fields += [_suffixed(image, band) | {"object_id": Path(image.name.name).name} for image in lone]
    return fields + [row | {f"file_name_{bands[0].lower()}": row["file_name"]} for row in rows]


def _suffixed(image: _Image, band: str) -> Cells:
    return {f"{column}_{band.lower()}": name for column, name in image.files.items()}


def _partners(references: list[_Image], images: list[_Image], folder: Path) -> list[_Image | None]:
    """Return the image of each reference's field: the one of the same name, or else on the same sky."""
    # The HSC service numbers files by the line of their request, which says nothing of the field.
    named = {image.name.field: image for image in images if not _HSC_CUTOUT.fullmatch(image.name.stem)}
    partners = [named.get(reference.name.field) for reference in references]
    if None not in partners:
        return partners
    from scipy.spatial import KDTree

    used = {partner.name for partner in partners if partner}
    spare = [image for image in images if image.name not in used]
    placed = [(image, place[0]) for image in spare if (place := _centre(_frame(folder, image.name)))]
    tree = KDTree([centre for _, centre in placed]) if placed else None
    for index, reference in enumerate(references):
        if tree and not partners[index] and (place := _centre(_frame(folder, reference.name))):
            distance, nearest = tree.query(place[0])
            partners[index] = placed[nearest][0] if distance < _SAME_FIELD * place[1] else None
    return partners


def _frame(folder: Path, name: FileName) -> Frame | None:
    """Return a file's image, if it is sound and has just one."""
    path = str(folder / name.name)
    try:
        layout = Layout(open_planes(path), path)
        frame = Frame(layout.find("image", None, None))
        _ = frame.pixel_scale  # reads the WCS
    except RowError:
        return None
    return None if layout.has_several_bands else frame


def _centre(frame: Frame | None) -> tuple[np.ndarray, float] | None:
    """Return the direction of an image's centre, and its shorter side in radians."""
    if frame is None or frame.wcs is None or frame.pixel_scale is None:
        return None
    height, width = frame.shape
    ra, dec = np.radians(frame.wcs.to_sky(np.array([width / 2]), np.array([height / 2]))).ravel()
    direction = np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    side = math.radians(min(height, width) * frame.pixel_scale[0] / 3600)
    return (direction, side) if np.isfinite(direction).all() else None


def _nearest_psf(frame: Frame | None, tract: str, candidates: list[tuple[str, re.Match[str]]]) -> str | None:
    """Return the PSF asked for at a cutout's position, since line numbers repeat between requests."""
    if frame is None:
        return None
    wcs, scale = frame.wcs, frame.pixel_scale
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
