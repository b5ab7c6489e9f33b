"""The arrays of pixels in FITS and NumPy files, opened without loading them."""

import bz2
import gzip
import math
import mmap
import os
import stat
import weakref
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from tokenize import TokenError
from typing import Any

import numpy as np

from ..core.errors import RowError
from .headers import BLOCK, CARD, Contents, Header, axes, count, number, parse_header
from .tiles import CompressedPixels, TiledFile, decoded

MAX_SIDE = 500_000
MAX_UNZIPPED_BYTES = 1 << 30
MAX_HEADER_CARDS = 100_000
MAX_HDUS = 2_000

_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_STRUCTURE = ("BITPIX", "NAXIS", "NAXIS1", "NAXIS2", "PCOUNT", "GCOUNT", "TFIELDS")
_UNZIPPERS: dict[bytes, Callable[[str], Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open}
_LARGEST_ASINH = 40  # in asinh magnitudes, 1e16 times the noise
_READ_WHOLE_BYTES = 1 << 18  # below this, reading a file is quicker than mapping it
_RESIDENT_BYTES = 48 << 20  # of all mapped files: a few strips of a patch, which the runner takes in turn
_COUNTED_BYTES = 1 << 20  # the blocks in which that is counted
_PAGED_BYTES = 1 << 16  # what Linux maps around a pixel that is read

_resident: weakref.WeakKeyDictionary[mmap.mmap, set[tuple[int, int]]] = weakref.WeakKeyDictionary()


@dataclass(eq=False)
class Plane:
    """An image or cube: one HDU, or one array.

    Attributes:
        pixels: An array, or anything with its `shape` and indexing.
        name: Says where it is, in messages.
        header: Its own cards.
        primary: The cards of its file's first HDU.
        index: Its HDU's number.
    """

    pixels: Any
    name: str
    header: Header = field(default_factory=dict)
    primary: Header = field(default_factory=dict)
    index: int = 0


def open_planes(path: str) -> list[Plane]:
    """Return the images of a FITS file, zipped or not, or ``.npy``. Raises `RowError` if it is unsound."""
    try:
        contents = _contents(path)
        if contents[:6] == b"\x93NUMPY":
            return [Plane(_numpy_array(path), path)]
        if contents[:6] != b"SIMPLE":
            raise ValueError("it is not a FITS or .npy file" if len(contents) else "it is empty")
        return _fits_planes(contents, path)
    except (OSError, ValueError, OverflowError, EOFError, zlib.error, SyntaxError, TokenError) as error:
        raise RowError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def _contents(path: str) -> Contents:
    if not stat.S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116 (pathlib would add a tenth to the cost)
        raise ValueError("it is not a file")
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        small = status.st_size < _READ_WHOLE_BYTES
        contents = file.read() if small else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    unzip = _UNZIPPERS.get(contents[:2])
    return _unzipped(unzip, path, status.st_mtime_ns, status.st_size) if unzip else contents


@lru_cache(maxsize=1)  # an input is opened several times to check it, and an SDSS frame takes a second
def _unzipped(unzip: Callable[[str], Any], path: str, *_version: int) -> bytes:
    with unzip(path) as zipped:
        if len(unzipped := zipped.read(MAX_UNZIPPED_BYTES + 1)) > MAX_UNZIPPED_BYTES:
            raise ValueError("it unzips to over 1 GiB; gunzip or bunzip2 it, so that it can be read in parts")
    return unzipped


def _numpy_array(path: str) -> np.ndarray:
    pixels = np.asarray(np.load(path, mmap_mode="r"))
    if pixels.dtype.kind not in "biuf" or pixels.ndim < 2:
        raise ValueError(f"it holds {pixels.dtype} values of shape {pixels.shape}, not an image")
    _check_shape(pixels.shape)
    return pixels


def _fits_planes(contents: Contents, path: str) -> list[Plane]:
    planes, start, tiled = [], 0, TiledFile(path, contents)
    for index in range(MAX_HDUS):
        header, start = _header(contents, start)
        if index == 0:
            primary = header
        is_flat = "NAXIS3" not in header
        shape, dtype, size = _data_of_flat(*map(header.get, _STRUCTURE)) if is_flat else _data(header)
        if start + size > len(contents):
            raise ValueError(f"it is cut short: it has {len(contents)} bytes of the {start + size} described")
        pixels: Any = None
        if "ZIMAGE" in header and size:
            pixels = CompressedPixels(tiled, index, header, start)
        elif len(shape) >= 2 and size and header.get("XTENSION", "IMAGE") == "IMAGE":
            pixels = _StoredPixels(np.ndarray(shape, dtype, contents, start), header)
        if pixels is not None:
            _check_shape(pixels.shape)
            if "BSOFTEN" in header and "BOFFSET" in header:
                pixels = _AsinhPixels(pixels, header)
            planes.append(Plane(pixels, f"{path}[{index}]", header, primary, index))
        # A header that understates its data leaves pixels in the padding, or where the next header belongs.
        padding = contents[start + size : start + size + min(-size % BLOCK, 16)]
        start += -(-size // BLOCK) * BLOCK
        following = contents[start : start + 8]
        is_last = following != b"XTENSION"
        if (padding + following * is_last).strip(b"\0 \r\n"):
            raise ValueError(f"HDU {index} is not the size that its header says")
        if is_last:
            return planes
    raise ValueError(f"it has over {MAX_HDUS} HDUs")


@lru_cache(maxsize=1024, typed=True)  # a survey's files share these cards, which then need checking once
def _data_of_flat(*values: Any) -> tuple[tuple[int, ...], np.dtype, int]:
    return _data({key: value for key, value in zip(_STRUCTURE, values, strict=True) if value is not None})


def _data(header: Header) -> tuple[tuple[int, ...], np.dtype, int]:
    """Return the shape, type and length in bytes of an HDU's data."""
    shape, bits = axes(header, "NAXIS"), header.get("BITPIX")
    if bits not in _TYPES:
        raise ValueError(f"a header has BITPIX = {bits}")
    if count(header, "TFIELDS", 0) > 999 or count(header, "GCOUNT", 1) > 1:
        raise ValueError("a header has more columns or groups than FITS allows")
    dtype = np.dtype(_TYPES[bits])
    return shape, dtype, (math.prod(shape) + count(header, "PCOUNT", 0)) * dtype.itemsize if shape else 0


def _header(contents: Contents, start: int) -> tuple[Header, int]:
    """Return the header that begins at `start`, and where its data begin."""
    end = start - 1
    while (end := contents.find(b"END     ", end + 1, start + MAX_HEADER_CARDS * CARD)) % CARD:
        if end < 0:
            raise ValueError(f"a header is cut short, or has over {MAX_HEADER_CARDS} cards")
    return parse_header(contents[start:end]), (end // BLOCK + 1) * BLOCK


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or min(shape) < 1 or max(shape) > MAX_SIDE:
        raise ValueError(f"it has an image of shape {shape}, and a side must be 1 to {MAX_SIDE} pixels")


class _StoredPixels:
    """An uncompressed HDU, scaled as its header says."""

    def __init__(self, stored: np.ndarray, header: Header) -> None:
        self.shape = stored.shape
        self._stored = stored
        self._scale, self._zero = number(header, "BSCALE") or 1.0, number(header, "BZERO") or 0.0
        self._blank = None if stored.dtype.kind == "f" else header.get("BLANK")

    def __getitem__(self, key: Any) -> np.ndarray:
        values = stored = self._stored[key]
        if isinstance(self._stored.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            _note_use(self._stored.base, stored)
        if self._scale != 1 or self._zero:
            values = stored * np.float64(self._scale) + self._zero
        if self._blank is not None and (blank := stored == self._blank).any():
            values = np.where(blank, np.nan, values)
        return values


class _AsinhPixels:
    """Pan-STARRS's skycells, which store the inverse hyperbolic sine of the flux."""

    def __init__(self, stored: Any, header: Header) -> None:
        self.shape, self._stored = stored.shape, stored
        self._softening, self._offset = number(header, "BSOFTEN") or 0.0, number(header, "BOFFSET") or 0.0

    def __getitem__(self, key: Any) -> np.ndarray:
        values = self._stored[key]
        if not self._softening or (np.abs(values) > _LARGEST_ASINH).mean() > 0.01:
            return values  # a cutout that was made linear, and kept the cards
        return self._offset + 2 * self._softening * np.sinh(0.4 * math.log(10) * values.astype(float))


def _note_use(mapping: mmap.mmap, pixels: np.ndarray) -> None:
    """Hand mapped pages back now and then, so that neither a mosaic nor old patches fill the memory."""
    start, row = pixels.ctypes.data, pixels.strides[-2]
    # Of a mosaic's long rows, only the pages about the window are mapped.
    span = _COUNTED_BYTES * max(row // max(pixels.shape[-1] * pixels.itemsize, _PAGED_BYTES), 1)
    blocks = range(start // span, (start + pixels.shape[-2] * row) // span + 1)
    used = {*product(blocks, [start % row // _PAGED_BYTES])}
    if used <= _resident.get(mapping, set()):
        return
    if sum(map(len, list(_resident.values()))) * _COUNTED_BYTES > _RESIDENT_BYTES:
        _unmap()
    _resident.setdefault(mapping, set()).update(used)


def _unmap() -> None:
    used = list(_resident)
    _resident.clear()
    for mapping in used:
        mapping.madvise(mmap.MADV_DONTNEED)


def release_pixels() -> None:
    """Let go of what is kept for reading again, in a process that leaves the reading to others."""
    _unmap()
    decoded.cache_clear()
