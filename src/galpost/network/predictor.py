"""A model as an `Estimator`."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core.cutout import Cutout
from ..core.errors import RequestError
from ..core.estimator import Column, Measurements
from ..core.flags import Evidence, raise_flags
from ..training.architecture import SCORES
from ..training.models import Model, load_model, resolve_device
from .model_file import BUNDLED, ModelName, as_text, digest_of
from .preparation import Inputs, Readings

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
    """Measures cutouts with a model file, which each process loads for itself."""

    def __init__(self, model: ModelName = None, device: str = "auto") -> None:
        self._path, self._device = Path(model or BUNDLED).absolute(), device
        resolve_device(device)
        self._digest = digest_of(self._path)
        loaded = _load(self._path, self._digest, "cpu")
        self.axes, self.components = loaded.axes, loaded.network.components
        self.bands = tuple(band.name for band in loaded.recipe.band)
        self.window, self.batch_size = loaded.network.window, 4 * loaded.network.batch_size
        self.field, self._prior = loaded.network.field, loaded.prior and as_text(loaded.prior)
        self.columns = _COLUMNS + (_SCORE_COLUMNS if loaded.network.has_scores else ())

    @property
    def model(self) -> Model:
        return _load(self._path, self._digest, str(resolve_device(self._device)))

    @property
    def provenance(self) -> Mapping[str, Any]:
        name = "bundled" if self._path == BUNDLED else self._path.name
        return {"method": "predict", "model": name, "model_sha256": self._digest, "prior": self._prior}

    def crops(self, cutouts: Sequence[Cutout]) -> np.ndarray:
        """Return the sides, in pixels, that the spatial transformer chooses."""
        return self.model.crops(*self._prepared(cutouts)[1:]).numpy()

    def _prepared(self, cutouts: Sequence[Cutout]) -> tuple[list[Inputs], torch.Tensor, torch.Tensor]:
        network = self.model.network
        if any(len(cutout.image) != len(self.bands) for cutout in cutouts):
            advice = f"`bands={list(self.bands)}`" if len(self.bands) > 1 else "one in `bands`"
            raise RequestError(f"The model takes {len(self.bands)} band(s), not these. Give {advice}.")
        inputs = [network.prepare(cutout) for cutout in cutouts]
        planes, features = (
            np.stack([one.planes for one in inputs]),
            np.stack([one.features for one in inputs]),
        )
        return inputs, torch.from_numpy(planes), torch.from_numpy(features)

    def measure(self, cutouts: Sequence[Cutout]) -> Measurements:
        model, (inputs, planes, features) = self.model, self._prepared(cutouts)
        output = model.infer(planes, features)
        zeropoints = np.array([cutout.zeropoint for cutout in cutouts], float)
        readings = dict(zip(Readings._fields, np.array([one.readings for one in inputs]).T, strict=True))
        widening = model.widening.at(readings["signal_to_noise"])
        posteriors = model.posteriors(output, model.log_units(inputs), zeropoints).widened(widening)

        scores = (
            {} if output.scores is None else dict(zip(SCORES, output.scores.sigmoid().numpy().T, strict=True))
        )
        origins = np.array([cutout.origin for cutout in cutouts])
        values = (
            *(readings["x"] + origins[:, 0], readings["y"] + origins[:, 1], output.crop.numpy()),
            *(readings["signal_to_noise"], readings["noise"], readings["psf_fwhm_pixels"]),
            *(np.array([cutout.pixel_scale for cutout in cutouts]), *scores.values()),
        )
        extras = {column.name: value for column, value in zip(self.columns, values, strict=True)}
        limits = model.recipe.limits.model_dump(exclude_none=True)
        flags = raise_flags(Evidence(cutouts, posteriors, readings | extras, limits))
        if not model.network.uses_psf:
            del flags["no_psf"]
        return Measurements(posteriors, flags, extras)


@lru_cache(maxsize=8)
def _load(path: Path, digest: str, device: str) -> Model:
    model = load_model(path, device)
    if digest_of(path) != digest:
        raise RequestError(f"The model {path} changed during the run. Start the run again.")
    return model
