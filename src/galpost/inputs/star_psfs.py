"""Choosing between the PSF that was given and the one that an image's stars show."""

import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np

from ..core.flags import PSF_TOLERANCE
from ..field.shapes import psf_shape
from ..field.tiling import Area, cells
from ..files.atomic import atomic_path
from ..images.frames import Frame
from ..images.psf_models import PolynomialPsf
from ..images.psfs import ReadPsf

_SMALL_PIXELS = 256 * 256  # a cutout no larger has too few sources to tell a star from a galaxy
_TELLING_ERROR = 0.015  # stars that fix the width less well may be compact galaxies, and so too wide
_REMEMBERED = 128  # models: all of a mosaic's cells in a few bands


class Stars(NamedTuple):
    """The PSF of one cell of an image, and how many stars it is made from."""

    model: PolynomialPsf
    number: int


class Choice(NamedTuple):
    """The PSF to measure with.

    Attributes:
        stars: What the image has of its own at the target; None if nothing, or if it was not searched.
        excess: The stars' width over the given PSF's, as a logarithm; NaN unless there are both.
    """

    psf: ReadPsf | None
    from_stars: bool = False
    stars: Stars | None = None
    excess: float = math.nan


class StarPsfs:
    """Builds each cell's PSF when a target first needs it. A pickled copy shares only the `folder`.

    Attributes:
        folder: Where the processes of a run leave the PSFs for each other, so that each is built once.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._built: dict[str, Stars | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return StarPsfs, (self.folder,)

    def choose(
        self,
        given: ReadPsf | None,
        frame: Frame,
        x: float,
        y: float,
        allowed: float | None,
        guessed: bool = False,
    ) -> Choice:
        """Return the given PSF unless the stars contradict it, or know better than its `guessed` shape.

        `allowed` is the error of the given PSF's width, if the user has stated one.
        """
        if is_small(frame) or (given and allowed == 0) or (stars := self._at(frame, x, y)) is None:
            return Choice(given)
        own, error = stars.model.at(x, y), stars.model.error or 0.0
        if given is None:
            return Choice(own, True, stars)
        seen, stated = psf_shape(own.pixels), psf_shape(given.pixels)
        excess = math.log(seen["width"] / stated["width"])
        shear = 0 if guessed else math.hypot(seen["e1"] - stated["e1"], seen["e2"] - stated["e2"])
        # The FWHM of another profile is a looser measure of the same width.
        tolerance = PSF_TOLERANCE * (1 + guessed) + 2 * math.hypot(error, allowed or 0)
        is_telling = error < _TELLING_ERROR
        if not (excess > -tolerance and (not is_telling or max(excess, shear) < tolerance)):
            return Choice(own._replace(flags=own.flags | {"psf_mismatch"}), True, stars, excess)
        if not is_telling:
            return Choice(given, False, stars, excess)
        checked = given._replace(error=max(given.error or 0, math.hypot(excess, error)))
        return Choice(own if guessed else checked, guessed, stars, excess)

    def _at(self, frame: Frame, x: float, y: float) -> Stars | None:
        cell = min(cells(frame), key=lambda cell: math.dist(cell.middle, (x, y)))
        layers = frame.image, frame.noise and frame.noise[1], frame.mask and frame.mask.layer
        key = repr([cell, *(layer and layer.name for layer in layers)])
        if key not in self._built:
            if len(self._built) >= _REMEMBERED:
                del self._built[next(iter(self._built))]
            self._built[key] = self._shared(key, lambda: _build(frame, cell))
        return self._built[key]

    def _shared(self, key: str, build: Callable[[], Stars | None]) -> Stars | None:
        if self.folder is None or not self.folder.is_dir():  # as on a cluster's node with a disk of its own
            return build()
        # Named as scratch, which a resumed run clears: the image may have been mended since.
        path = self.folder / f".{hashlib.sha256(key.encode(errors='replace')).hexdigest()}.partial.npz"
        with filelock.FileLock(path.with_suffix(".lock")):
            if not path.exists():
                stars = build()
                parts: dict[str, Any] = {} if stars is None else vars(stars.model) | {"number": stars.number}
                with atomic_path(path) as temporary:
                    np.savez(temporary, **parts)
                return stars
        with np.load(path) as file:
            parts = {name: part if part.ndim else part.item() for name, part in file.items()}
        return Stars(number=parts.pop("number"), model=PolynomialPsf(**parts)) if parts else None


def is_small(frame: Frame) -> bool:
    return math.prod(frame.shape) <= _SMALL_PIXELS


def _build(frame: Frame, cell: Area) -> Stars | None:
    from ..field.star_psf import build_psf  # SciPy's solvers take a while to load

    built = build_psf(frame, cell)
    return built and Stars(built.model, len(built.fit.stamps))
