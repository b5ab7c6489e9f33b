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
from .band import BandFit
from .component_columns import values_of
from .galaxy import Method, Result, settled_reference
from .model import BULGE, DISK, SKY, X, Y, component_at, fluxes_of, parts_of
from .paper import PRESETS
from .parameters import Units
from .seeing import psf_choices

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
    """Return the reference band's images for a measured row of a catalogue that `fit` wrote.

    The row gives the target and the sky. Neighbours are found and fitted again.
    """
    if row.get("fit_x") is None or math.isnan(row["fit_x"]):
        raise RequestError(f"{cutout.object_id} has no fitted model. Choose a row that galpost fit measured.")
    name = row["fit_method"]
    offsets = {key: (row[key], row[key]) for key in ("bulge_offset_x", "bulge_offset_y") if key in row}
    method = Method(preset=name) if name in PRESETS else Method(name, limits=offsets)
    band, _ = settled_reference(cutout, method, psf_choices(cutout)[0][0])
    values = values_of(method.profile, row, Units(band.stamp))
    band.measure(values)
    return _images_of(band, values)


def _images_of(band: BandFit, own: np.ndarray) -> FitImages:
    stamp, (left, bottom), (height, width) = band.stamp, band.stamp.origin, band.stamp.data.shape
    data = stamp.cutout.image[0, bottom : bottom + height, left : left + width]
    light = band.pixels_of(own) + band.other_pixels() + own[SKY]
    model = (light * stamp.sky.unit + stamp.sky.level).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return FitImages(data, stamp.mask, model, data - model, Units(stamp).origin)


def write_block(path: Path, result: Result, names: tuple[str, ...]) -> None:
    """Write GALFIT's image block: a blank image, the data, the model and the residual.

    The mask and each component follow, and then the same planes for each further band.
    """
    # The folder may be the input's own, whose cutouts are named after the same galaxies.
    cards = {"CREATOR": _CREATOR, "ROWSTEM": result.bands[0].stamp.cutout.stem}
    if path.exists():
        found = open_fits(path)[0].read_header()
        if found.get("CREATOR") != _CREATOR:
            raise RequestError(f"{path} is not an image block, so it stays. Choose other `images`.")
        if found.get("ROWSTEM", cards["ROWSTEM"]) != cards["ROWSTEM"]:
            raise RequestError(f"{path} holds the images of {found['ROWSTEM']}. Give the rows distinct IDs.")
    components = (
        ("SERSIC", None, "NUCLEUS") if result.row["fit_method"] == "sersic" else ("DISK", "BULGE", "NUCLEUS")
    )
    with fitsio.FITS("mem://", "rw") as file:
        file.write(np.zeros_like(result.bands[0].stamp.data), header=cards)
        for band, suffix in zip(result.bands, ["", *(f"_{name.upper()}" for name in names[1:])], strict=True):
            own, stamp = result.values[band.slots], band.stamp
            images = _images_of(band, own)
            (left, bottom), (height, width) = images.origin, images.data.shape
            section = f"[{left + 1}:{left + width},{bottom + 1}:{bottom + height}]"
            wcs = shifted(stamp.cutout.wcs_cards, images.origin) if stamp.cutout.wcs_cards else {}
            results = (
                {} if suffix else {**_galfit_cards(own, Units(stamp)), "CHI2NU": result.row["reduced_chi2"]}
            )
            planes = {
                "DATA": (images.data, {"OBJECT": f"data{section}"}),
                "MODEL": (images.model, {"OBJECT": "model", "FITSECT": section, **results}),
                "RESIDUAL": (images.residual, {"OBJECT": "residual map"}),
                "MASK": (images.mask.astype(np.uint8), {"OBJECT": "mask"}),
            }
            for name, part in zip(components, parts_of(own), strict=True):
                if name:
                    planes[name] = (
                        band.pixels_of(part) * np.float32(stamp.sky.unit),
                        {"OBJECT": name.lower()},
                    )
            for name, (plane, own_cards) in planes.items():
                file.write(
                    np.array(plane),
                    extname=name + suffix,
                    header={**wcs, "LTV1": -left, "LTV2": -bottom, **own_cards},
                )
        write_small_file(path, file.read_raw())


def _galfit_cards(values: np.ndarray, units: Units) -> dict[str, Any]:
    """Return the target and the sky in GALFIT's names and conventions, which count pixels from 1."""
    sky, zeropoint = units.stamp.sky, units.stamp.cutout.zeropoint or 0.0
    disk, bulge = (component_at(values, start) for start in (DISK, BULGE))
    nucleus = disk._replace(flux=fluxes_of(values)[2], x=values[X], y=values[Y])
    parts = [part for part in (disk, bulge, nucleus) if part.flux > 0]
    cards: dict[str, Any] = {"MAGZPT": zeropoint}
    for number, part in enumerate(parts, 1):
        fields = {
            "XC": part.x + units.origin[0] + 1,
            "YC": part.y + units.origin[1] + 1,
            "MAG": zeropoint - 2.5 * math.log10(part.flux * sky.unit),
        }
        if part is not nucleus:
            fields |= {
                "RE": part.radius,
                "N": part.n,
                "AR": part.axis_ratio,
                "PA": math.degrees(part.angle) % 180 - 90,
            }
        cards[f"COMP_{number}"] = "psf" if part is nucleus else "sersic"
        cards |= {f"{number}_{key}": f"{value:.4f}" for key, value in fields.items()}
    last = len(parts) + 1
    return cards | {f"COMP_{last}": "sky", f"{last}_SKY": f"{sky.level + values[SKY] * sky.unit:.6g}"}
