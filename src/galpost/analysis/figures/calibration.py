"""Figures that test the uncertainties."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from ...core.morphology import BULGE_LIMIT, DISK_LIMIT
from ...core.quantities import LEVELS
from ..scoring.scores import equal_groups, percent, sampling_error
from ..scoring.trial import Trial, drawn_quantities
from .marks import edges, is_log, set_axis, span
from .style import COLOURS, GUIDE, add_key, add_legend, colour, label, label_rows, panels, plain, styled

_MARKERS = dict(zip(LEVELS, "os^", strict=True))


@styled
def coverage(trials: Sequence[Trial]) -> Figure:
    """Bars of coverage for each quantity at each level, a panel for each result."""
    figure, grid = panels(len(trials), 1, width=max(8, *(0.9 * len(t.hits) for t in trials)), height=2.5)
    for axes, trial in zip(grid[:, 0], trials, strict=True):
        groups = {label(name): hits for name, hits in trial.hits.items()}
        if trial.joint:
            groups["Joint"] = trial.joint.hits
        for place, (key, level) in enumerate(LEVELS.items()):
            present = [(column, hits[key]) for column, hits in enumerate(groups.values()) if key in hits]
            bars = axes.bar(
                [column + 0.28 * (place - 1) for column, _ in present],
                [percent(inside) for _, inside in present],
                0.26,
                yerr=[sampling_error(inside.mean(), len(inside)) for _, inside in present],
                color=COLOURS[place],
                error_kw={"linewidth": 0.8},
            )
            axes.bar_label(bars, fmt="%.1f", label_type="center", color="white", fontsize=7, rotation=90)
            axes.axhline(100 * level, **GUIDE | {"color": COLOURS[place]}, zorder=0, label=f"{level:.2%}")
        axes.set_xticks(range(len(groups)), [textwrap.fill(name.partition(" (")[0], 11) for name in groups])
        axes.set(ylim=(0, 105), ylabel="Truths covered (%)", title=plain(trial.name))
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right center", title="Nominal")
    return figure


@styled
def coverage_by_parameter(trials: Sequence[Trial]) -> Figure:
    """Coverage in bins of measured magnitude and size."""
    against = list({name: q for trial in trials for name, q in trial.brightness_and_size.items()}.values())
    shown = [q for q in drawn_quantities(trials) if any(q.name in trial.hits for trial in trials)]
    figure, grid = panels(len(against), len(shown), width=2.2, height=2.1, sharey=True)
    for row, parameter in zip(grid, against, strict=True):
        centres = []
        for index, trial in enumerate(trials):
            if parameter.name not in trial.result:
                continue
            values = trial.result[parameter.name]
            groups = equal_groups(values)
            for axes, quantity in zip(row, shown, strict=True):
                if (outcome := trial.outcomes.get(quantity.name)) is None:
                    continue
                known = [rows for group in groups if len(rows := group[outcome.known[group]])]
                middles = [values[rows[len(rows) // 2]] for rows in known]
                centres += middles
                for key, inside in outcome.hits.items():
                    axes.errorbar(
                        middles,
                        [percent(inside[rows]) for rows in known],
                        [sampling_error(inside[rows].mean(), len(rows)) for rows in known],
                        marker=_MARKERS[key],
                        markersize=3,
                        linewidth=0.9,
                        color=colour(index),
                        label=f"{LEVELS[key]:.2%}",
                    )
        for axes in row:
            set_axis(axes, "x", span(np.array(centres), is_log(parameter)), is_log(parameter))
            axes.set_xlabel(label(parameter.name))
            for level in LEVELS.values():
                axes.axhline(100 * level, **GUIDE, zorder=0)
        label_rows(row, "Truths covered (%)")
    for axes, quantity in zip(grid[0], shown, strict=True):
        axes.set_title(label(quantity.name))
    grid[0, 0].set_ylim(min(grid[0, 0].get_ylim()[0], 50), 102)
    add_key(figure)
    add_legend(figure, [trial.name for trial in trials])
    return figure


@styled
def rank_histograms(trials: Sequence[Trial]) -> Figure:
    """The truths' ranks for each quantity and jointly, with the band that chance allows."""
    ranks: dict[str, dict[int, np.ndarray]] = {}
    for index, trial in enumerate(trials):
        for name, values in trial.ranks.items():
            ranks.setdefault(label(name), {})[index] = values
        if trial.joint:
            ranks.setdefault("Joint", {})[index] = trial.joint.levels
    figure, grid = panels(1, len(ranks), width=2.0, height=2.2)
    for axes, (title, by_trial) in zip(grid[0], ranks.items(), strict=True):
        fewest = min(map(len, by_trial.values()))
        bins = edges((0, 1), int(np.clip(fewest // 50, 4, 20)))
        chance = 2 * np.sqrt((len(bins) - 2) / fewest)
        axes.axhspan(1 - chance, 1 + chance, color="0.88", linewidth=0)
        for index, values in by_trial.items():
            heights = np.histogram(np.clip(values, 0, 1), len(bins) - 1, (0, 1), density=True)[0]
            axes.stairs(heights, bins, baseline=None, color=colour(index), linewidth=1.3)
        axes.set(title=title, xlim=(0, 1), ylim=(0, max(2, axes.get_ylim()[1])), xticks=[0, 0.5, 1])
        axes.set_xlabel("Level that reaches the truth" if title == "Joint" else "Rank of the truth")
    label_rows(grid[0], "Density")
    add_legend(figure, [trial.name for trial in trials])
    return figure


@styled
def label_reliability(trials: Sequence[Trial]) -> Figure:
    """How often galaxies are disk- or bulge-dominated, against the probability given for it."""
    figure, grid = panels(1, 2, width=2.9, height=2.7)
    classes = {"p_disk_dominated": f"B/T < {DISK_LIMIT}", "p_bulge_dominated": f"B/T > {BULGE_LIMIT}"}
    for axes, (column, meaning) in zip(grid[0], classes.items(), strict=True):
        for index, trial in enumerate(trials):
            if column not in trial.result or "bt" not in trial.outcomes:
                continue
            true, claimed = trial.outcomes["bt"].true, trial.result[column]
            member = true < DISK_LIMIT if column == "p_disk_dominated" else true > BULGE_LIMIT
            tenth = np.where(np.isfinite(true), np.minimum(np.floor(10 * claimed), 9), np.nan)
            groups = [rows for value in range(10) if (rows := tenth == value).sum() >= 5]
            axes.errorbar(
                [100 * claimed[rows].mean() for rows in groups],
                [percent(member[rows]) for rows in groups],
                [sampling_error(member[rows].mean(), rows.sum()) for rows in groups],
                marker="o",
                color=colour(index),
            )
        axes.axline((0, 0), slope=1, **GUIDE)
        axes.set(
            xlim=(-3, 103), ylim=(-3, 103), xlabel=f"Probability of {meaning} (%)", ylabel="Truly so (%)"
        )
    add_legend(figure, [trial.name for trial in trials])
    return figure
