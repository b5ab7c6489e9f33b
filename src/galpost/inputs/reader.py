"""From a row that names files to a cutout."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..core.cutout import Cutout, window_slices
from ..core.errors import RowError
from ..core.options import InputOptions, OptionNeededError
from ..images.frames import Frame
from ..images.layouts import NOISE_ROLES, Layer, Layout, bad_bits, band_of
from ..images.planes import open_planes
from ..images.psfs import psf_of_width, read_psf, stated_oversampling
from ..images.wcs import Matrix, matrix_scale
from ..tables.identifiers import STEM
from .settings import Row, Settings, band_settings, checked_options, position

_HDU_SUFFIX = re.compile(r"(.+)\[([^\[\]]+)\]")
_PLANES = {"image": "file_name"} | {role: f"{role}_file" for role in ("variance", "sigma", "invvar", "mask")}
_MAX_STRETCH = 0.03  # of a pixel's longer side over its shorter
_MAX_MISALIGNMENT = 0.1  # pixels between the grids of two bands


def split_hdu(name: str) -> tuple[str, str | None]:
    """Split ``file.fits[SCI]`` into the file's name and the HDU's."""
    match = _HDU_SUFFIX.fullmatch(name) if name.endswith("]") else None
    return (match[1], match[2]) if match else (name, None)


class FileReader:
    """Reads the files that rows name, and keeps the latest open. A pickled copy opens its own.

    Args:
        folders: Where to look for files with relative names, in order.
        options: Settings for all rows.
    """

    def __init__(self, folders: Sequence[str], options: InputOptions) -> None:
        self.folders = tuple(folders)
        self.options = checked_options(options)
        self.bands: Sequence[str | None] = self.options.get("bands", (None,))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_files"}

    @cached_property
    def _files(self) -> "_OpenFiles":
        return _OpenFiles(self.folders, self.options, len(self.bands))

    def settings(self, row: Row, band: str | None) -> Settings:
        """Return what the options and a row say about one band."""
        return band_settings(row, self.options, band)

    def frame(self, row: Row) -> Frame:
        """Return the whole of a row's image in the reference band, to be read by section."""
        return self.band_frame(self.settings(row, self.bands[0]), self.bands[0])

    def band_frame(self, settings: Settings, band: str | None) -> Frame:
        """Return the image that one band's settings describe."""
        if "file_name" not in settings:
            raise RowError(f"The row has no file_name{f' for band {band}' if band else ''}.")
        return self._files.frame(band, *map(settings.get, _PLANES.values()))

    def read(self, row: Row, window: int) -> Cutout:
        """Return at most `window` pixels a side around a row's target. Raises `RowError` for a bad row."""
        settings = [self.settings(row, band) for band in self.bands]
        frames = [self.band_frame(*pair) for pair in zip(settings, self.bands, strict=True)]
        frame = frames[0]
        x, y = position(row, frame)
        matrix = None if frame.wcs is None else frame.wcs.matrix(x, y)
        scale = _pixel_scale(settings[0], frame, matrix)
        zeropoints = [_zeropoint(*pair, scale) for pair in zip(settings, frames, strict=True)]
        psfs = [self._psf(*band, scale) for band in zip(settings, frames, self.bands, strict=True)]
        rows, columns = window_slices(frame.shape, x, y, window)
        image, mask, sigma = frame.section(rows, columns)
        if mask.all():
            raise RowError(
                f"Every pixel around the target in {frame.image.name} is masked, not finite, "
                "or without a positive noise value.",
                "no_data",
            )
        cutout = Cutout(
            image=image[None],
            mask=mask[None],
            sigma=None if sigma is None else sigma[None],
            psfs=None if psfs[0] is None else tuple(psfs),
            psf_from_fwhm=any("psf_fwhm_arcsec" in band for band in settings),
            x=x - columns.start,
            y=y - rows.start,
            pixel_scale=scale,
            zeropoint=zeropoints[0],
            object_id=row["object_id"],
            origin=(columns.start, rows.start),
            sky_matrix=None if matrix is None else _rescaled(matrix, scale),
            wcs_cards=None if frame.wcs is None else frame.wcs.cards,
            stem=row.get(STEM, ""),
        )
        if len(frames) == 1:
            return cutout
        _check_bands(frames, zeropoints, psfs)
        others = [_aligned(other, frame, x, y, rows, columns) for other in frames[1:]]
        images, masks, sigmas = map(np.array, zip((image, mask, sigma), *others, strict=True))
        gains = np.array(
            [[[1 if z is None else 10 ** (0.4 * (zeropoints[0] - z))]] for z in zeropoints], "f4"
        )
        return replace(
            cutout, image=images * gains, mask=masks, sigma=None if sigma is None else sigmas * gains
        )

    def _psf(self, settings: Settings, frame: Frame, band: str | None, scale: float) -> Any:
        if "psf_fwhm_arcsec" in settings:
            return psf_of_width(settings["psf_fwhm_arcsec"] / scale)
        source = settings.get("psf_file", frame.psf)
        if source is None:
            return None
        oversampling = settings.get("psf_oversampling")
        psf, own_scale = self._files.psf(source, band or band_of(frame.image), oversampling)
        if own_scale and frame.pixel_scale and abs(own_scale / frame.pixel_scale[0] - 1) > _MAX_STRETCH:
            raise OptionNeededError(
                f"The PSF's header gives {own_scale:.4g} arcseconds a pixel, and that of {frame.image.name} "
                f"{frame.pixel_scale[0]:.4g}. Give their ratio, or 1, as `psf_oversampling`."
            )
        return psf


class _OpenFiles:
    """Small caches, so that rows which share a file open it once."""

    def __init__(self, folders: tuple[str, ...], options: Settings, bands: int) -> None:
        self._folders, self._options = folders, options
        self._layout = lru_cache(4)(self._open_layout)
        self.frame = lru_cache(2 * bands)(self._open_frame)
        self.psf = lru_cache(256)(self._open_psf)

    def _open_layout(self, name: str) -> Layout:
        paths = [os.path.join(folder, name) for folder in self._folders]  # noqa: PTH118
        if "\\" in name:
            paths += [path.replace("\\", "/") for path in paths]  # as a table made on Windows has them
        path = next(filter(os.path.exists, paths), paths[0])
        return Layout(open_planes(path), path)

    def _find(self, source: str | Layer, role: str, band: str | None) -> Layer:
        if isinstance(source, Layer):
            return source
        name, hdu = split_hdu(source)
        return self._layout(name).find(
            role, hdu or (self._options.get("hdu") if role == "image" else None), band
        )

    def _open_frame(self, band: str | None, *files: str | Layer | None) -> Frame:
        """Return the image in `_PLANES`' first file. Its own planes stand in for the others not given."""
        given = {role: file for role, file in zip(_PLANES, files, strict=True) if file}
        image = self._find(source := given.pop("image"), "image", band)
        band = band or band_of(image)
        own = self._layout(split_hdu(source)[0]).companions(image, band) if isinstance(source, str) else {}
        layers = own | {role: self._find(file, role, band) for role, file in given.items()}
        kinds = [kind for known in (given, own) for kind in NOISE_ROLES if kind in known]
        mask, bits = layers.get("mask"), self._options.get("mask_bits")
        bits = bad_bits(mask.plane, band) if mask and bits is None else bits
        return Frame(image, (kinds[0], layers[kinds[0]]) if kinds else None, mask, bits, own.get("psf"))

    def _open_psf(
        self, source: str | Layer, band: str | None, oversampling: float | None
    ) -> tuple[np.ndarray, float | None]:
        """Return a PSF, and its header's pixel scale if that should be the image's."""
        try:
            layer = self._find(source, "psf", band)
            oversampling = oversampling or stated_oversampling(layer)
            scale = None if oversampling else Frame(layer).pixel_scale
            return read_psf(layer, oversampling or 1), scale[0] if scale else None
        except RowError as error:
            error.flag = "bad_psf"
            raise


def _pixel_scale(settings: Settings, frame: Frame, matrix: Matrix | None) -> float:
    if "pixel_scale" in settings:
        return settings["pixel_scale"]
    if matrix is not None:
        a, b, c, d = matrix
        turned, mirrored = math.hypot(a + d, b - c), math.hypot(a - d, b + c)
        if not min(turned, mirrored) < _MAX_STRETCH / 2 * max(turned, mirrored):
            raise RowError(f"The pixels of {frame.image.name} are not square on the sky. Resample the image.")
        return matrix_scale(matrix)
    if frame.pixel_scale is None:
        raise OptionNeededError(
            f"{frame.image.name} does not state its pixel scale. "
            "Give arcseconds a pixel as `pixel_scale`, or in a column of that name."
        )
    return frame.pixel_scale[0]


def _zeropoint(settings: Settings, frame: Frame, scale: float) -> Any:
    if "zeropoint" in settings:
        return settings["zeropoint"]
    stated = frame.zeropoint(scale)
    return None if stated is None else stated[0]


def _rescaled(matrix: Matrix, scale: float) -> np.ndarray | None:
    """Return the WCS's directions at the pixel scale in use, which an option may have changed."""
    own = matrix_scale(matrix)
    return np.array(matrix).reshape(2, 2) * (scale / own) if 0 < own < math.inf else None


def _check_bands(frames: list[Frame], zeropoints: list[Any], psfs: list[Any]) -> None:
    if len({frame.image for frame in frames}) < len(frames):
        raise OptionNeededError(
            f"{frames[0].image.name} holds one band. For several `bands`, give a cube, "
            "or a column for each band, such as file_name_g."
        )
    known = {"zero point": zeropoints, "PSF": psfs, "noise map": [frame.noise for frame in frames]}
    for name, values in known.items():
        lacking = [frame for frame, value in zip(frames, values, strict=True) if value is None]
        if 0 < len(lacking) < len(frames):
            raise OptionNeededError(
                f"{lacking[0].image.name} has no {name}, but another band has. Give it one."
            )


def _aligned(other: Frame, reference: Frame, x: float, y: float, rows: slice, columns: slice) -> Any:
    """Return another band's pixels on a section of the reference band, masked where it does not reach."""
    right = up = 0
    if other.wcs is not None and reference.wcs is not None:
        corners = np.array([[x, columns.start, columns.stop], [y, rows.stop, rows.stop]], float)
        places = [other.wcs.to_pixel(*sky) for sky in zip(*reference.wcs.to_sky(*corners), strict=True)]
        shifts = np.array(places) - corners.T
        aligned = bool((np.abs(shifts - shifts[0].round()) < _MAX_MISALIGNMENT).all())
        if aligned:
            right, up = (round(shift) for shift in shifts[0])
    else:
        aligned = other.shape == reference.shape
    if not aligned:
        raise RowError(f"{other.image.name} is not on the pixel grid of {reference.image.name}. Resample it.")
    wanted = (rows.start + up, rows.stop + up), (columns.start + right, columns.stop + right)
    held = [(max(start, 0), min(stop, size)) for (start, stop), size in zip(wanted, other.shape, strict=True)]
    if any(start >= stop for start, stop in held):
        raise RowError(f"The target lies outside {other.image.name}.", "outside_image")
    margins = [(have[0] - want[0], want[1] - have[1]) for have, want in zip(held, wanted, strict=True)]
    image, mask, sigma = other.section(slice(*held[0]), slice(*held[1]))
    return (
        np.pad(image, margins),
        np.pad(mask, margins, constant_values=True),
        None if sigma is None else np.pad(sigma, margins, mode="edge"),
    )
