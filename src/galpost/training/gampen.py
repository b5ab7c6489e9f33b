"""GaMPEN's checkpoints as galpost models."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ..core.errors import RequestError
from ..core.options import PathName
from ..core.quantities import BT, FLUX, RE
from ..files.atomic import check_destination
from ..files.guard import guarded
from ..tables.reading import column_listing, read_table
from .models import Model, build_network
from .recipe import recipe_values, validated
from .vgg import localiser_side
from .weights import read_weights

_RECIPES = {239: "paper-low-vgg", 143: "paper-mid-vgg", 96: "paper-high-vgg"}
_LABELS = {"custom_logit_bt": "bt", "ln_R_e_asec": "R_e", "ln_total_flux_adus": "total_flux"}
_RADIUS_MARGIN_ARCSEC = 0.5  # the paper trusts radii this far beyond the training set's


@guarded
def import_gampen(
    checkpoint: PathName,
    output: PathName,
    *,
    scaling: PathName,
    dropout_rate: float,
    cutout_size: int | None = None,
    pixel_scale: float = 0.168,
    zeropoint: float = 27.0,
    columns: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> None:
    """Turn a checkpoint of GaMPEN's ``vgg16_w_stn_oc_drp`` into a model file. Only weights are loaded.

    Args:
        checkpoint: The ``.pt`` file.
        output: The model file to write.
        scaling: The train split that it was trained on, whose labels give the scaling.
        dropout_rate: The rate that it was tuned for, which the checkpoint does not hold.
        cutout_size: The side of its input in pixels; by default 239, 143 or 96, whichever fits the weights.
        pixel_scale: Arcseconds a pixel of the images that it was trained on; by default HSC's.
        zeropoint: Their zero point; by default HSC's.
        columns: For a label's usual name, the table's own.
        overwrite: Replace an existing output.

    >>> galpost.import_gampen(  # doctest: +SKIP
    ...     "model.pt", "model.safetensors", scaling="splits/balanced-train.csv", dropout_rate=0.0004
    ... )
    """
    if not 0 <= dropout_rate < 1:
        raise RequestError(f"`dropout_rate` is {dropout_rate}. Give the model's own, such as 0.0004.")
    check_destination(Path(output), overwrite)
    labels = _labels(read_table(scaling, columns), scaling)
    tensors = {name.removeprefix("vgg."): tensor for name, tensor in read_weights(Path(checkpoint)).items()}
    width, pixels = _sizes(tensors, cutout_size, checkpoint)

    values = recipe_values(_RECIPES.get(pixels, "paper-low-vgg"))
    values["targets"] = (replace(BT, transform="logit"), RE, FLUX)
    values["network"] |= {"pixels": pixels, "width": width, "dropout": dropout_rate}
    values["instrument"][0] |= {"pixel_scale": pixel_scale, "zeropoint": zeropoint}
    values["conditions"]["stamp_pixels"] = [(pixels, pixels)]
    del values["band"]
    radii = np.exp(labels[:, 1])
    ends = (max(radii.min() - _RADIUS_MARGIN_ARCSEC, 0), radii.max() + _RADIUS_MARGIN_ARCSEC)
    recipe = validated(values, "The imported model")
    recipe = recipe.changed("limits", radius_pixels=[end / pixel_scale for end in ends])

    with torch.device("meta"):
        network = build_network(recipe)
    tensors |= {"target_shift": Tensor(labels.mean(0)), "target_scale": Tensor(labels.std(0))}
    wanted = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    for name in sorted(wanted.keys() | tensors.keys()):
        if (found := tuple(tensors[name].shape) if name in tensors else None) != wanted.get(name):
            raise _other_network(checkpoint, f"its {name} has the shape {found}, not {wanted.get(name)}")
    network.load_state_dict({name: tensor.clone() for name, tensor in tensors.items()}, assign=True)
    history = [{"stage": "import-gampen", "checkpoint": Path(checkpoint).name, "scaling_rows": len(labels)}]
    Model(recipe, network, history=history).save(Path(output))


def _sizes(tensors: dict[str, Tensor], pixels: int | None, checkpoint: PathName) -> tuple[float, int]:
    """Return the network's width, and the side of its input."""
    try:
        width = tensors["classifier.3.weight"].shape[0] / 4096
        cells = tensors["fc_loc.0.weight"].shape[1] / tensors["localization.3.weight"].shape[0]
    except (KeyError, IndexError):
        raise _other_network(checkpoint, "it lacks the spatial transformer or the VGG") from None
    sides = [side for side in range(33, 1025) if localiser_side(side) ** 2 == cells]
    if not sides:
        raise _other_network(checkpoint, "its spatial transformer has other layers")
    pixels = pixels or next((side for side in sides if side in _RECIPES), None)
    if pixels is None or pixels not in sides:
        raise RequestError(
            f"{checkpoint} takes images of {sides[0]} to {sides[-1]} pixels. Say which with `cutout_size`."
        )
    return width, pixels


def _other_network(checkpoint: PathName, reason: str) -> RequestError:
    return RequestError(
        f"Cannot import {checkpoint}: {reason}. Give a checkpoint of vgg16_w_stn_oc_drp with three targets."
    )


def _labels(table: pa.Table, source: PathName) -> np.ndarray:
    """Return the transformed labels, shape ``(rows, 3)``, from their own columns or the plain ones."""
    columns = []
    for name, plain in _LABELS.items():
        found = name if name in table.column_names else plain
        if found not in table.column_names:
            raise RequestError(
                f"{source} has no column {name} or {plain}: it has {column_listing(table.column_names)}. "
                f"Give the train split, and name its column with `columns={ {name: 'NAME'} }`."
            )
        try:
            values = np.asarray(table[found].cast(pa.float64(), safe=False))
        except pa.ArrowException:
            values = np.full(len(table), np.nan)
        with np.errstate(all="ignore"):
            columns.append(values if found == name else _logit(values) if plain == "bt" else np.log(values))
        if not (np.isfinite(columns[-1]).all() and np.ptp(columns[-1])):
            raise RequestError(
                f"The column {found} of {source} must hold valid labels that vary, with none missing. "
                "Give the train split that the checkpoint was trained on."
            )
    return np.column_stack(columns)


def _logit(shares: np.ndarray) -> np.ndarray:
    """GaMPEN moves 0 and 1 halfway to the nearest other value."""
    low, high = np.min(shares, where=shares > 0, initial=1), np.max(shares, where=shares < 1, initial=0)
    inside = np.select([shares == 0, shares == 1], [low / 2, (1 + high) / 2], shares)
    return np.log(inside / (1 - inside))
