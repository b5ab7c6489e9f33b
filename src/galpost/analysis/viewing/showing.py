"""A picture of one galaxy and what was measured for it."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import pyarrow.compute as pc
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Circle, Rectangle

from ...core.cutout import Cutout
from ...core.errors import RequestError, RowError
from ...core.options import InputOptions, PathName
from ...core.posterior import Posterior
from ...core.quantities import RE
from ...field.sky import measure_sky
from ...inputs.targets import Source
from ..figures.pictures import add_scale_bar, draw_cutout, draw_pixels, side_for, stretch
from ..figures.posteriors import corner_figure, describe, draw_corner, quantities_to_draw
from ..figures.style import COLOURS, check_figure_path, label, plain, save, styled
from ..selection import Selection, TableLike, select_all
from ..translation import open_table
from .lookup import read_cutouts, recorded_source

_WINDOW = 1024


@styled
def show(
    result: TableLike,
    object_id: str | int | None = None,
    output: PathName | None = None,
    *,
    images: Source | None = None,
    quantities: Sequence[str] | None = None,
    truth: TableLike | None = None,
    overwrite: bool = False,
    **options: Unpack[InputOptions],
) -> Figure:
    """Draw a galaxy's image and corner plot, with the network's crop or the fit's mask, model and residual.

    Args:
        result: A catalogue of `predict` or `fit`, or its file's name. From CSV, there is no corner plot;
            from a `Posterior`, only that.
        object_id: The galaxy; by default the first.
        output: A ``.png`` or ``.pdf`` to write.
        images: The input that was measured; by default the one that the catalogue records, if any.
        quantities: Those for the corner plot; by default B/T, radius and magnitude.
        truth: A table of true values to mark.
        overwrite: Whether to replace an existing output.
        options: How to read `images`.
    """
    if output is not None:
        check_figure_path(output, overwrite)
    if isinstance(result, Posterior):
        figure = corner_figure(result, quantities, _true_values(truth, result.object_id))
    else:
        figure = _portrait(select_all(result, "the result"), object_id, images, quantities, truth, options)
    if output is not None:
        save(figure, output, overwrite)
    return figure


def _true_values(truth: TableLike | None, object_id: str) -> dict[str, float]:
    if truth is None:
        return {}
    row = _find(open_table(truth, "the truth"), object_id)
    return {quantity.name: row[quantity.name][0] for quantity in row.quantities}


def _portrait(
    catalog: Selection,
    object_id: str | int | None,
    images: Source | None,
    quantities: Sequence[str] | None,
    truth: TableLike | None,
    options: InputOptions,
) -> Figure:
    galaxy = catalog.take(slice(1)) if object_id is None else _find(catalog, str(object_id))
    name = galaxy.text("object_id")[0].as_py()
    row = catalog.source.row(
        galaxy.index[0], [c for c in catalog.source.schema.names if not catalog.has_lists(c)]
    )
    posterior = next((Posterior(mixture, name) for _, mixture in galaxy.posteriors()), None)
    cutout = _cutout(galaxy, name, row, images, options, needed=posterior is None)

    names = quantities_to_draw(posterior, quantities) if posterior else []
    side = max(2.0 * len(names), 6.0)
    figure = Figure(
        figsize=(side * (posterior is not None) + _picture_width(cutout, row), side + 0.5),
        layout="constrained",
    )
    lines = _heading(name, row, galaxy, summarise=posterior is None)
    if cutout is None and recorded_source(galaxy) is not None:
        lines.append("The image was not found: give the input as `images`.")
    figure.suptitle("\n".join(lines), size="medium" if posterior is None else "large")
    widths = [width for width in (_picture_width(cutout, row), side * (posterior is not None)) if width]
    parts = figure.subfigures(1, len(widths), width_ratios=widths, squeeze=False)[0]
    if cutout:
        (_draw_fit if _is_fit(row) else _draw_prediction)(parts[0], cutout, row)
    if posterior:
        draw_corner(parts[-1], posterior, names, _true_values(truth, name))
    return figure


def _find(table: Selection, object_id: str) -> Selection:
    rows = np.flatnonzero(np.asarray(pc.equal(table.text("object_id"), object_id.strip())))
    if len(rows) != 1:
        example = table.text("object_id")[0].as_py()
        raise RequestError(
            f"{table.name} has {len(rows) or 'no'} rows with object_id {object_id!r}. Give the ID of one "
            f"galaxy; the first is {example!r}."
        )
    return table.take(rows)


def _cutout(
    galaxy: Selection,
    name: str,
    row: Mapping[str, Any],
    images: Source | None,
    options: InputOptions,
    needed: bool,
) -> Cutout | None:
    try:
        cutout = read_cutouts(galaxy, _WINDOW, images, options)[0]
        if isinstance(cutout, RowError):
            raise cutout
    except (RequestError, RowError) as error:
        if images is None and not needed:
            return None
        reason = str(error).rstrip(".")
        raise RequestError(
            f"Cannot read the image of {name!r}: {reason}. Give the input that was measured as `images`."
        ) from error
    return cutout


def _is_fit(row: Mapping[str, Any]) -> bool:
    return bool(row.get("fit_method")) and not row.get("error")


def _picture_width(cutout: Cutout | None, row: Mapping[str, Any]) -> float:
    return 0 if cutout is None else 5.8 if _is_fit(row) else 3.2


def _value(row: Mapping[str, Any], column: str) -> float:
    return np.nan if row.get(column) is None else float(row[column])


def _heading(name: str, row: Mapping[str, Any], galaxy: Selection, summarise: bool) -> list[str]:
    flags = [flag for flag in (row.get("flags") or "").split(",") if flag]
    lines = ["   ".join(plain(part) for part in (name, row.get("morphology")) if part)]
    if flags:
        lines += textwrap.wrap("Flags: " + ", ".join(map(plain, flags)), 45)
    if summarise:
        values = {
            q.name: [_value(row, q.name + end) for end in ("", "_lo68", "_hi68")] for q in galaxy.quantities
        }
        lines += [
            f"{label(quantity)} {describe(*numbers)}"
            for quantity, numbers in values.items()
            if np.isfinite(numbers[0])
        ]
    return lines


def _draw_prediction(figure: SubFigure, cutout: Cutout, row: Mapping[str, Any]) -> None:
    x, y, crop = (_value(row, column) for column in ("x_centre", "y_centre", "crop_pixels"))
    grid = figure.subplots(2 if np.isfinite(x + y + crop) else 1, 1, squeeze=False)[:, 0]
    draw_cutout(
        grid[0], cutout, max(2 * side_for(cutout, _value(row, RE.name)), int(np.nan_to_num(1.5 * crop)))
    )
    grid[0].set_title("Image")
    if len(grid) > 1:
        draw_cutout(grid[1], cutout, max(round(crop), 4), (x, y))
        grid[1].set_title("The network's crop, and $R_e$")
        radius = _value(row, RE.name) / cutout.pixel_scale
        grid[0].add_artist(Rectangle((x - crop / 2, y - crop / 2), crop, crop, fill=False, color=COLOURS[5]))
        grid[1].add_artist(Circle((x, y), radius, fill=False, color=COLOURS[5]))


def _draw_fit(figure: SubFigure, cutout: Cutout, row: Mapping[str, Any]) -> None:
    from ...fitting.images import fit_images

    fit = fit_images(cutout, row)
    (image, mask), (model, residual) = figure.subplots(2, 2)
    sky, _, noise = measure_sky(fit.data.copy(), fit.mask.copy(), None)
    norm = stretch(np.where(fit.mask, np.nan, fit.data - sky), noise)
    draw_pixels(image, fit.data - sky, fit.origin, norm)
    draw_pixels(mask, np.where(fit.mask, np.nan, fit.data - sky), fit.origin, norm)
    draw_pixels(model, fit.model - sky, fit.origin, norm)
    left = np.where(fit.mask, np.nan, fit.residual / noise)
    reach = float(np.max(np.abs(left), where=np.isfinite(left), initial=5))
    draw_pixels(residual, left, fit.origin, AsinhNorm(3, -reach, reach), signed=True)
    add_scale_bar(image, fit.data.shape[1] * cutout.pixel_scale)
    titles = ("Image", "Mask (blue is left out)", "Model", f"Residual (up to ±{reach:.0f} times the noise)")
    for axes, title in zip((image, mask, model, residual), titles, strict=True):
        axes.set_title(title)
