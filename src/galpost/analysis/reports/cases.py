"""Choosing the galaxies that a report names and shows."""

from typing import NamedTuple

import numpy as np

from ...core.cutout import Cutout
from ...core.options import InputOptions
from ...core.quantities import RE, RE_MAJOR
from ...inputs.targets import Source
from ..figures.pictures import Exhibit
from ..figures.style import plain
from ..scoring.scores import err68
from ..scoring.trial import CLEAN, Trial, drawn_quantities
from ..viewing.lookup import read_cutouts
from .report import number

_COUNT = 12
_WINDOW = 384


class Example(NamedTuple):
    """A row of a trial, and why it was chosen."""

    row: int
    object_id: str
    reason: str
    flags: str


def worst_cases(trial: Trial) -> list[Example]:
    """Return the rows whose errors are largest against each quantity's usual error, the worst first."""
    outcomes = [trial.outcomes[quantity.name] for quantity in drawn_quantities([trial])]
    sizes = np.nan_to_num(
        [np.abs(o.error) / max(err68(o.error[o.measured]), 1e-30) for o in outcomes], posinf=0
    )
    worst, reasons = sizes.max(axis=0), {}
    for row in np.argsort(-worst)[: min(_COUNT, np.count_nonzero(worst))]:
        outcome = outcomes[sizes[:, row].argmax()]
        reasons[int(row)] = (
            f"{outcome.quantity.name} {number(outcome.found[row], '.4g')}, truly "
            f"{number(outcome.true[row], '.4g')}"
        )
    return _examples(trial, reasons)


def typical_cases(trial: Trial) -> list[Example]:
    """Return measured rows that show each label and flag in turn."""
    clean = trial.flags.get(CLEAN, trial.measured)
    groups = [rows & clean for rows in trial.labels.values()] or [clean]
    groups += [rows for name, rows in trial.flags.items() if name != CLEAN]
    rng = np.random.default_rng(0)
    members = [np.flatnonzero(rows & trial.measured) for rows in groups]
    drawn = [rng.choice(rows, min(len(rows), _COUNT), replace=False) for rows in members]
    in_turn = dict.fromkeys(int(rows[turn]) for turn in range(_COUNT) for rows in drawn if turn < len(rows))
    values = {quantity.name: trial.result[quantity.name] for quantity in trial.parameters}
    reasons = {
        row: ", ".join(
            f"{name.removesuffix('_arcsec')} {number(column[row])}" for name, column in values.items()
        )
        for row in list(in_turn)[:_COUNT]
    }
    return _examples(trial, reasons)


def exhibits(
    trial: Trial, examples: list[Example], images: Source | None, options: InputOptions
) -> list[Exhibit]:
    """Return the examples whose images can be read."""
    cutouts = read_cutouts(trial.result.take(np.array([e.row for e in examples])), _WINDOW, images, options)
    radius = next((name for name in (RE_MAJOR.name, RE.name) if name in trial.result), None)
    radii = trial.result[radius] if radius else np.full(len(trial.result), np.nan)
    return [
        Exhibit(cutout, radii[row], plain(object_id), f"{plain(reason)}\n{plain(flags)}")
        for (row, object_id, reason, flags), cutout in zip(examples, cutouts, strict=True)
        if isinstance(cutout, Cutout)
    ]


def _examples(trial: Trial, reasons: dict[int, str]) -> list[Example]:
    chosen = trial.result.take(np.array(list(reasons), int))
    ids = (
        chosen.text("object_id").to_pylist() if "object_id" in chosen else [f"row {i}" for i in chosen.index]
    )
    flags = chosen.text("flags").to_pylist() if "flags" in chosen else [""] * len(chosen)
    return [Example(*parts) for parts in zip(reasons, ids, reasons.values(), flags, strict=True)]
