"""The data, model and residual images of a fit."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import fitsio
import numpy as np

from ..core.cutout import Cutout
from ..core.errors import RequestError
from ..images.cfitsio import open_fits
from ..images.headers import shifted
from ..inputs.cutout_files import write_small_file
from .component_columns import values_of
from .detection import cut_stamp
from .model import BULGE, DISK, SKY, component_at, draw_light, share_of
from .paper import PRESETS
from .parameters import Units
from .scene import Surroundings
from .search import fit_jointly
from .seeing import seeings_for

_CREATOR = "galpost fit"


class FitImages(NamedTuple):
    """The stamp that was fitted, as 2-D arrays in the image's units.

    Attributes:
        data: The pixels.
        mask: True for those left out: bad ones, and sources that were not fitted.
        model: The target, the neighbours fitted with it, and the sky.
        residual: The data less the model.
        origin: The ``(x, y)`` of the first pixel in the file.
    """

    data: np.ndarray
    mask: np.ndarray
    model: np.ndarray
    residual: np.ndarray
    origin: tuple[int, int]


def fit_images(cutout: Cutout, row: Mapping[str, Any]) -> FitImages:
    """Return the images for a measured row of a catalogue that `fit` wrote.

    The row gives the target and the sky. Neighbours are found and fitted again, within `detection.WINDOW`.
    """
    if row.get("fit_x") is None or math.isnan(row["fit_x"]):
        raise RequestError(f"{cutout.object_id} has no fitted model. Choose a row that galpost fit measured.")
    seeing, is_preset = seeings_for(cutout)[0], row["fit_method"] in PRESETS
    scene = Surroundings(cut_stamp(cutout, seeing.fwhm, fit_neighbours=not is_preset), seeing.psf)
    if not is_preset:
        fit_jointly(scene, {}, seeing.error)
    units = Units(cutout, scene.stamp)
    return images_of(scene, values_of("bulge-disk" if is_preset else row["fit_method"], row, units), units)


def images_of(scene: Surroundings, values: np.ndarray, units: Units) -> FitImages:
    """Return the images for a target's parameters."""
    stamp, (left, bottom) = scene.stamp, scene.stamp.origin
    height, width = stamp.data.shape
    data = units.cutout.image[0, bottom : bottom + height, left : left + width]
    light = draw_light(scene.canvas, values) + scene.neighbour_light + values[SKY]
    model = (light * stamp.sky.unit + stamp.sky.level).reshape(height, width).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return FitImages(data, stamp.mask, model, data - model, units.origin)


def write_block(path: Path, scene: Surroundings, values: np.ndarray, units: Units, chi2: float) -> None:
    """Write GALFIT's image block: a blank image, the data, the model and the residual. The mask follows."""
    images = images_of(scene, values, units)
    cutout, (left, bottom), (height, width) = units.cutout, images.origin, images.data.shape
    section = f"[{left + 1}:{left + width},{bottom + 1}:{bottom + height}]"
    wcs = shifted(cutout.wcs_cards, images.origin) if cutout.wcs_cards else {}
    place = {**wcs, "LTV1": -left, "LTV2": -bottom}
    results = {"FITSECT": section, **_galfit_cards(values, units), "CHI2NU": chi2}
    planes = {
        "DATA": (images.data, {"OBJECT": f"data{section}"}),
        "MODEL": (images.model, {"OBJECT": "model", **results}),
        "RESIDUAL": (images.residual, {"OBJECT": "residual map"}),
        "MASK": (images.mask.astype(np.uint8), {"OBJECT": "mask"}),
    }
    # The folder may be the input's own, whose cutouts are named after the same galaxies.
    if path.exists() and open_fits(path)[0].read_header().get("CREATOR") != _CREATOR:
        raise RequestError(f"{path} is not an image block, so it stays. Choose other `images`.")
    with fitsio.FITS("mem://", "rw") as file:
        file.write(np.zeros_like(images.model), header={"CREATOR": _CREATOR})
        for name, (plane, cards) in planes.items():
            file.write(np.array(plane), extname=name, header=place | cards)
        write_small_file(path, file.read_raw())


def _galfit_cards(values: np.ndarray, units: Units) -> dict[str, Any]:
    """Return the target and the sky in GALFIT's names and conventions, which count pixels from 1."""
    sky, zeropoint = units.stamp.sky, units.cutout.zeropoint or 0.0
    parts = [component_at(values, start, share_of(values, start)) for start in (DISK, BULGE)]
    parts = [part for part in parts if part.flux > 0]
    cards: dict[str, Any] = {"MAGZPT": zeropoint}
    for number, part in enumerate(parts, 1):
        fields = {
            "XC": part.x + units.origin[0] + 1,
            "YC": part.y + units.origin[1] + 1,
            "MAG": zeropoint - 2.5 * math.log10(part.flux * sky.unit),
            "RE": part.radius,
            "N": part.n,
            "AR": part.axis_ratio,
            "PA": math.degrees(part.angle) % 180 - 90,
        }
        cards |= {f"COMP_{number}": "sersic"} | {f"{number}_{key}": f"{v:.4f}" for key, v in fields.items()}
    last = len(parts) + 1
    return cards | {f"COMP_{last}": "sky", f"{last}_SKY": f"{sky.level + values[SKY] * sky.unit:.6g}"}
