"""From a row that names files to a cutout."""

import math
import os
import re
from collections.abc import Sequence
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
        return _OpenFiles(self.folders, self.options.get("mask_bits"), len(self.bands))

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
        noise = next(
            ((kind, settings[key]) for kind in NOISE_ROLES if (key := f"{kind}_file") in settings), None
        )
        hdu = self.options.get("hdu")
        return self._files.frame(settings["file_name"], hdu, band, noise, settings.get("mask_file"))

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
        image, mask, sigma = (
            None if plane is None else plane[None] for plane in frame.section(rows, columns)
        )
        assert image is not None
        assert mask is not None
        if mask.all():
            raise RowError(
                f"Every pixel around the target in {frame.image.name} is masked, not finite, "
                "or without a positive noise value.",
                "no_data",
            )
        if len(frames) > 1:
            _check_bands(frames, zeropoints, psfs)
            others = [_aligned(other, frame, x, y, rows, columns) for other in frames[1:]]
            gains = [1 if z is None else 10 ** (0.4 * (zeropoints[0] - z)) for z in zeropoints]
            factors = np.array(gains, np.float32)[:, None, None]
            image = np.stack([image[0], *(other[0] for other in others)]) * factors
            mask = np.stack([mask[0], *(other[1] for other in others)])
            if sigma is not None:
                sigma = np.stack([sigma[0], *(other[2] for other in others)]) * factors
        return Cutout(
            image=image,
            mask=mask,
            sigma=sigma,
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
                f"{frame.pixel_scale[0]:.4g}. Give their ratio, or 1, with --psf-oversampling."
            )
        return psf


class _OpenFiles:
    """Small caches, so that rows which share a file open it once."""

    def __init__(self, folders: tuple[str, ...], mask_bits: int | None, bands: int) -> None:
        self._folders, self._mask_bits = folders, mask_bits
        self._layout = lru_cache(4)(self._open_layout)
        self.frame = lru_cache(2 * bands)(self._open_frame)
        self.psf = lru_cache(256)(self._open_psf)

    def _open_layout(self, name: str) -> Layout:
        paths = [os.path.join(folder, name) for folder in self._folders]  # noqa: PTH118
        if "\\" in name:
            paths += [path.replace("\\", "/") for path in paths]  # as a table made on Windows has them
        path = next(filter(os.path.exists, paths), paths[0])
        return Layout(open_planes(path), path)

    def _find(
        self, source: str | Layout, role: str, hdu: str | None, band: str | None
    ) -> tuple[Layout, Layer]:
        if isinstance(source, str):
            name, suffix = split_hdu(source)
            source, hdu = self._layout(name), suffix or hdu
        return source, source.find(role, hdu, band)

    def _open_frame(
        self,
        source: str | Layout,
        hdu: str | None,
        band: str | None,
        noise_source: tuple[str, str | Layout] | None,
        mask_source: str | Layout | None,
    ) -> Frame:
        layout, image = self._find(source, "image", hdu, band)
        band = band or band_of(image)
        if noise_source is None:
            noise = layout.companion(image, NOISE_ROLES, band)
        else:
            noise = noise_source[0], self._find(noise_source[1], noise_source[0], None, band)[1]
        if mask_source is None:
            _, mask = layout.companion(image, ("mask",), band) or (None, None)
        else:
            _, mask = self._find(mask_source, "mask", None, band)
        bits = bad_bits(mask.plane, band) if mask and self._mask_bits is None else self._mask_bits
        _, psf = layout.companion(image, ("psf",), band) or (None, None)
        return Frame(image, noise, mask, bits, psf)

    def _open_psf(
        self, source: str | Layout | Layer, band: str | None, oversampling: float | None
    ) -> tuple[np.ndarray, float | None]:
        """Return a PSF, and its header's pixel scale if that should be the image's."""
        try:
            layer = source if isinstance(source, Layer) else self._find(source, "psf", None, band)[1]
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
            "Give arcseconds a pixel with --pixel-scale, or in a pixel_scale column."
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
            f"{frames[0].image.name} holds one band. For more than one --band, give a cube, "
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
