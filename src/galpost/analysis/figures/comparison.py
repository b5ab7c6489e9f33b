"""Figures of one catalogue against another."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from ...core.quantities import LEVELS
from ..population.sersic_relation import SersicRelation
from ..scoring.pairs import Agreement
from .marks import add_count_bar, density, is_log, note, set_axis, span
from .style import COLOURS, GUIDE, add_key, label, label_rows, panels, plain, styled

_FEWEST_A_BIN = 3
_FEWEST_TO_BIN = 30


@styled
def against_each_other(agreements: Sequence[Agreement], first: str, second: str) -> Figure:
    """The first catalogue against the second, with binned medians; below that, the differences."""
    figure, grid = panels(2, len(agreements), width=2.6, height=2.0, height_ratios=[2, 1])
    for (upper, lower), agreement in zip(grid.T, agreements, strict=True):
        log = is_log(agreement.quantity)
        lower.sharex(upper)
        upper.tick_params(labelbottom=False)
        limits = span(np.concatenate([agreement.first, agreement.second]), log)
        reach = span(np.abs(agreement.offsets), tail=1)[1] * 1.1
        set_axis(upper, "x", limits, log)
        set_axis(upper, "y", limits, log)
        set_axis(lower, "y", (-reach, reach))
        density(upper, agreement.second, agreement.first)
        density(lower, agreement.second, agreement.offsets)
        upper.plot(limits, limits, **GUIDE)
        lower.axhline(0, **GUIDE)
        if len(agreement.first) < _FEWEST_TO_BIN:
            if "68" in agreement.first_intervals:
                low, high = agreement.first_intervals["68"]
                upper.vlines(agreement.second, low, high, color=COLOURS[0], lw=0.8, label="68.27% interval")
        else:
            bins = [numbers for numbers in agreement.bins if numbers["count"] >= _FEWEST_A_BIN]
            x = [numbers["second"] for numbers in bins]
            for key, width in (("95", 0.8), ("68", 2.2)):
                if key in agreement.first_intervals:
                    ends = ([numbers.get(side + key, np.nan) for numbers in bins] for side in ("lo", "hi"))
                    name = f"Mean {LEVELS[key]:.2%} interval"
                    upper.vlines(x, *ends, color=COLOURS[1], linewidth=width, label=name)
            medians = [numbers["first"] for numbers in bins]
            upper.plot(x, medians, "o", color=COLOURS[1], markeredgecolor="white", label="Binned median")
        if np.isfinite(correlation := agreement.numbers["spearman"]):
            note(upper, 0.04, 0.96, f"Spearman {correlation:.2f}", size=8)
        upper.set_title(label(agreement.quantity.name))
        lower.set(xlabel=plain(second), ylabel="ln ratio" if log else "Difference")
    label_rows(grid[0], plain(first))
    add_key(figure)
    add_count_bar(figure)
    return figure


@styled
def index_against_ratio(relation: SersicRelation, sersic_n: np.ndarray, bt: np.ndarray) -> Figure:
    """The relation in each direction, over the galaxies that it was made from."""
    figure, grid = panels(1, 2, width=3.3, height=2.8)
    values = {"sersic_n": sersic_n, "bt": bt}
    directions = (("sersic_n", "bt", relation.bt_given_n), ("bt", "sersic_n", relation.n_given_bt))
    for axes, (x, y, table) in zip(grid[0], directions, strict=True):
        set_axis(axes, "x", span(values[x], x == "sersic_n"), x == "sersic_n")
        set_axis(axes, "y", span(values[y], y == "sersic_n"), y == "sersic_n")
        density(axes, values[x], values[y])
        nodes, *curves = np.array(table).T
        for curve, line in zip(curves, ("-", "--", "--", ":", ":"), strict=True):
            axes.plot(nodes, curve, line, color=COLOURS[1])
        axes.set(xlabel=label(x), ylabel=label(y))
    add_count_bar(figure)
    return figure
