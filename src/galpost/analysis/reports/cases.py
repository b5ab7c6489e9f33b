"""Choosing the galaxies that a report names and shows."""

from typing import NamedTuple

import numpy as np

from ...core.cutout import Cutout
from ...core.options import InputOptions
from ...core.quantities import RE, RE_MAJOR
from ...inputs.targets import Source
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
        found, true = (number(values[row], ".4g") for values in (outcome.found, outcome.true))
        reasons[int(row)] = f"{outcome.quantity.name} {found}, truly {true}"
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
    values = {q.name.removesuffix("_arcsec"): trial.result[q.name] for q in trial.parameters}
    rows = list(in_turn)[:_COUNT]
    return _examples(trial, {r: ", ".join(f"{k} {number(v[r])}" for k, v in values.items()) for r in rows})


def exhibits(trial: Trial, examples: list[Example], images: Source | None, options: InputOptions) -> list:
    """Return what `gallery` draws, for the examples whose images can be read."""
    chosen = trial.result.take(np.array([example.row for example in examples]))
    radii = next((chosen[q.name] for q in (RE_MAJOR, RE) if q.name in chosen), np.full(len(chosen), np.nan))
    cutouts = read_cutouts(chosen, _WINDOW, images, options)
    return [
        (cutout, radius, plain(example.object_id), f"{plain(example.reason)}\n{plain(example.flags)}")
        for example, radius, cutout in zip(examples, radii, cutouts, strict=True)
        if isinstance(cutout, Cutout)
    ]


def _examples(trial: Trial, reasons: dict[int, str]) -> list[Example]:
    chosen = trial.result.take(np.array(list(reasons), int))
    ids = (
        chosen.text("object_id").to_pylist() if "object_id" in chosen else [f"row {i}" for i in chosen.index]
    )
    flags = chosen.text("flags").to_pylist() if "flags" in chosen else [""] * len(chosen)
    return [Example(*parts) for parts in zip(reasons, ids, reasons.values(), flags, strict=True)]
