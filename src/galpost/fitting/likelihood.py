"""Gaussian noise on the cells of each band, with linear nuisance terms marginalised."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.jit import kernel
from ..core.products import as_panels, product
from ..render import sersic
from .canvas import Canvas
from .linear import inner
from .model import SIZE, draw_derivatives

_ROUNDING = 3e-7  # of sums in single precision


class Observation(NamedTuple):
    """One band's cells.

    Attributes:
        sources: For each, its canvas and where its parameters lie in the vector.
        weights: One over each cell's noise; zero where it is masked.
        templates: Rows such that chi-square is ``|r|^2 - |templates @ r|^2`` for weighted residuals ``r``.
    """

    sources: list[tuple[Canvas, np.ndarray]]
    data: np.ndarray
    weights: np.ndarray
    templates: np.ndarray


Likelihood = list[Observation]


def normal_equations(
    likelihood: Likelihood, free: np.ndarray
) -> Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]:
    """Return a function for half the chi-square, its downhill slope and its curvature in the `free` slots."""
    tables, place, size = sersic.tables(), free.cumsum() - 1, np.count_nonzero(free)
    plans = []
    for band in likelihood:
        sources = [(canvas, slots, free[slots]) for canvas, slots in band.sources]
        plans.append((band, sources, np.concatenate([place[slots[own]] for _, slots, own in sources])))

    def equations(values: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        misfit, downhill, curvature = 0.0, np.zeros(size), np.zeros((size, size))
        for band, sources, places in plans:
            rows = [draw_derivatives(canvas, tables, values[slots], own) for canvas, slots, own in sources]
            if len(rows) > 1:
                rows = [np.vstack([*(part[:-1] for part in rows), sum(part[-1] for part in rows)])]
            misfit += _add_band(rows[0], band.data, band.weights, band.templates, places, downhill, curvature)
        return misfit, downhill, curvature

    return equations


@kernel
def _add_band(
    rows: np.ndarray,
    data: np.ndarray,
    weights: np.ndarray,
    templates: np.ndarray,
    places: np.ndarray,
    downhill: np.ndarray,
    curvature: np.ndarray,
) -> float:
    size, residual = len(places), rows[-1]
    for cell in range(len(data)):
        residual[cell] = data[cell] - residual[cell]
    for index in range(size + 1):
        image = rows[index]
        for cell in range(len(data)):
            image[cell] *= weights[cell]
    panels = as_panels(rows)
    products, absorbed = product(rows, panels), product(templates, panels)[:, : size + 1].T.copy()
    for row in range(size):
        downhill[places[row]] += products[row, size] - inner(absorbed[row], absorbed[size])
        for column in range(size):
            curvature[places[row], places[column]] += products[row, column] - inner(
                absorbed[row], absorbed[column]
            )
        curvature[places[row], places[row]] += _ROUNDING * products[row, row]
    return (inner(residual, residual) - inner(absorbed[size], absorbed[size])) / 2


def misfits(likelihood: Likelihood, batch: np.ndarray) -> np.ndarray:
    """Return half the chi-square for each row of parameters."""
    total = np.zeros(len(batch))
    for band in likelihood:
        models = sum(_models(canvas, sersic.tables(), batch.take(slots, 1)) for canvas, slots in band.sources)
        residuals = ((band.data - models) * band.weights).astype(float)
        total += ((residuals**2).sum(1) - ((residuals @ band.templates.T) ** 2).sum(1)) / 2
    return total


@kernel
def _models(canvas: Canvas, tables: sersic.SersicTables, batch: np.ndarray) -> np.ndarray:
    models = np.empty((len(batch), len(canvas.row_basis) * canvas.column_basis.shape[2]), np.float32)
    for row in range(len(batch)):
        image = draw_derivatives(canvas, tables, batch[row], np.zeros(SIZE, np.bool_))[0]
        for cell in range(len(image)):
            models[row, cell] = image[cell]
    return models
