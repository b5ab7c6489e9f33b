"""A model as an `Estimator`."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..core.cutout import Cutout
from ..core.errors import RequestError
from ..core.estimator import Column, Measurements
from ..core.flags import Evidence, raise_flags
from .engines import Engine, GraphEngine, posteriors_from, units_of
from .model_file import BUNDLED, ModelName, as_text, digest_of, read_header
from .preparation import Inputs, Readings

Loader = Callable[[Path], Engine]

_COLUMNS = (
    Column("x_centre", "Column of the source's peak in its file, from 0", "pix"),
    Column("y_centre", "Row of the source's peak in its file, from 0", "pix"),
    Column("crop_pixels", "Side of the square that the spatial transformer chose", "pix"),
    Column("signal_to_noise", "In the best-matched Gaussian aperture"),
    Column("sky_noise", "Measured scatter of a sky pixel, in the image's units"),
    Column("psf_fwhm_pixels", "Width of the given PSF", "pix"),
    Column("arcsec_per_pixel", "The pixel scale that was used", "arcsec"),
)
_SCORE_COLUMNS = (
    Column("neighbour_share", "Expected share of neighbours in the light within two observed radii"),
    Column("p_blended", "Probability that neighbours give over a tenth of that light"),
    Column("p_irregular", "Probability of a merger or a disturbed disk"),
    Column("p_point_like", "Probability of a radius below 0.3 of the PSF's width"),
    Column("p_no_source", "Probability that nothing detectable is at the position"),
)


class Predictor:
    """Measures cutouts with a model file, which each process loads for itself.

    Attributes:
        gpus: How many the engine that `load` makes can use.
    """

    def __init__(self, model: ModelName = None, load: Loader = GraphEngine, gpus: int = 0) -> None:
        self._path, self._load, self.gpus = Path(model or BUNDLED).absolute(), load, gpus
        header, self._digest = read_header(self._path), digest_of(self._path)
        self._settings, self._widening = header.design.network, header.widening
        self._limits = {name: ends for name, ends in header.design.limits.items() if ends}
        self._prior = header.prior and as_text(header.prior)
        self.axes, self.components = header.design.targets, self._settings.components
        self.bands = tuple(band["name"] for band in header.design.band)
        self.window, self.field = self._settings.window, self._settings.field
        self.batch_size = 4 * self._settings.batch_size
        self.columns = _COLUMNS + (_SCORE_COLUMNS if self._settings.has_scores else ())
        _ = self._engine  # so that a damaged file is refused before the run starts

    @property
    def _engine(self) -> Engine:
        return _loaded(self._path, self._digest, self._load)

    @property
    def provenance(self) -> Mapping[str, Any]:
        name = "bundled" if self._path == BUNDLED else self._path.name
        return {"method": "predict", "model": name, "model_sha256": self._digest, "prior": self._prior}

    def crops(self, cutouts: Sequence[Cutout]) -> np.ndarray:
        """Return the sides, in pixels, that the spatial transformer chooses."""
        return self._engine.crops(self._prepared(cutouts))

    def _prepared(self, cutouts: Sequence[Cutout]) -> list[Inputs]:
        if any(len(cutout.image) != len(self.bands) for cutout in cutouts):
            advice = f"`bands={list(self.bands)}`" if len(self.bands) > 1 else "one in `bands`"
            raise RequestError(f"The model takes {len(self.bands)} band(s), not these. Give {advice}.")
        return list(map(self._engine.prepare, cutouts))

    def measure(self, cutouts: Sequence[Cutout]) -> Measurements:
        inputs = self._prepared(cutouts)
        outputs = self._engine.run(inputs)
        zeropoints = np.array([cutout.zeropoint for cutout in cutouts], float)
        readings = dict(zip(Readings._fields, np.array([one.readings for one in inputs]).T, strict=True))
        posteriors = posteriors_from(self.axes, outputs, units_of(self.axes, inputs), zeropoints)
        posteriors = posteriors.widened(self._widening.at(readings["signal_to_noise"]))

        scores = 0.5 + np.tanh(outputs["scores"].astype(float).T / 2) / 2 if "scores" in outputs else ()
        origins = np.array([cutout.origin for cutout in cutouts])
        values = (
            *(readings["x"] + origins[:, 0], readings["y"] + origins[:, 1], outputs["crop"]),
            *(readings["signal_to_noise"], readings["noise"], readings["psf_fwhm_pixels"]),
            *(np.array([cutout.pixel_scale for cutout in cutouts]), *scores),
        )
        extras = {column.name: value for column, value in zip(self.columns, values, strict=True)}
        flags = raise_flags(Evidence(cutouts, posteriors, readings | extras, self._limits))
        if not self._settings.uses_psf:
            del flags["no_psf"]
        return Measurements(posteriors, flags, extras)


@lru_cache(maxsize=8)
def _loaded(path: Path, digest: str, load: Loader) -> Engine:
    engine = load(path)
    if digest_of(path) != digest:
        raise RequestError(f"The model {path} changed during the run. Start the run again.")
    return engine
