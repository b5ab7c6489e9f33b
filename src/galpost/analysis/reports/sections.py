"""The words and tables of an evaluation."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from ...core.morphology import BULGE_LIMIT, DISK_LIMIT
from ...core.quantities import LEVELS
from ..figures import accuracy, calibration
from ..scoring.scores import percent, sampling_error
from ..scoring.trial import CLEAN, Trial, drawn_quantities
from ..scoring.verdict import CALIBRATED, INCONCLUSIVE
from .report import Plot, Section, Statement, Table, number

_NOTABLE_MISSING = 0.02


def statement(trial: Trial) -> Statement:
    """Return the verdict on one result."""
    rows, measured = len(trial.result), int(trial.measured.sum())
    if not trial.outcomes:
        counts = {**trial.flags, **trial.labels}
        details = [
            f"{name}: {int(chosen.sum()):,} ({percent(chosen):.1f}%)" for name, chosen in counts.items()
        ]
        text = (
            f"{trial.name}: {measured:,} of {rows:,} rows were measured. Without true values, neither "
            "accuracy nor coverage is tested."
        )
        return Statement(text, "neutral", details)
    by_name: dict[str, list[str]] = {}
    details = []
    for name, findings in trial.findings.items():
        for finding in findings:
            by_name.setdefault(finding.name, []).append(name)
        lead = "" if name == "joint" else f"{_typical_error(trial, name)}; "
        details.append(f"{name}: {lead}" + "; ".join(f"{f.name} ({f.evidence})" for f in findings))
    faults = dict.fromkeys(f.name for findings in trial.findings.values() for f in findings if f.is_fault)
    if faults:
        listed = "; ".join(f"{fault} ({', '.join(by_name[fault])})" for fault in faults)
        text = f"do not take these results at face value: {listed}."
    elif CALIBRATED in by_name:
        text = f"the uncertainties hold for {', '.join(by_name[CALIBRATED])}."
    elif not measured:
        text = "nothing was measured."
    elif INCONCLUSIVE in by_name:
        text = "no fault shows, but these galaxies are too few to confirm the uncertainties."
    else:
        text = "there are no uncertainties to test."
    if measured < rows:
        text += (
            f" {rows - measured:,} of {rows:,} galaxies have no result, and count as misses in the tables."
        )
    gaps = {name: scores["missing"] for name, scores in trial.scores.items()}
    text += "".join(
        f" {name} is missing for {count:,}." for name, count in gaps.items() if count > rows - measured
    )
    passed = CALIBRATED in by_name and max(gaps.values()) <= _NOTABLE_MISSING * rows
    return Statement(f"{trial.name}: {text}", "bad" if faults else "good" if passed else "neutral", details)


def _typical_error(trial: Trial, name: str) -> str:
    error = trial.scores[name]["err68"]
    if not np.isfinite(error):
        return "over 32% are missing"
    size = number(error, ".2g")
    if trial.outcomes[name].quantity.transform == "log":
        size = f"{100 * error:.2g}%" if error < 0.15 else f"a factor of {number(np.exp(error))}"
    return f"68% of errors are within {size}"


def table_of(
    trials: Sequence[Trial],
    header: Sequence[str],
    rows: Callable[[Trial], Iterable[Sequence[str]]],
    labels: int = 1,
) -> Table:
    """Return the rows of every trial, with those about the same thing next to each other."""
    if len(trials) == 1:
        return Table(header, list(rows(trials[0])), labels)
    groups: dict[str, list[Sequence[str]]] = {}
    for trial in trials:
        for first, *rest in rows(trial):
            groups.setdefault(first, []).append([first, trial.name, *rest])
    grouped = [row for group in groups.values() for row in group]
    return Table([header[0], "Result", *header[1:]], grouped, labels + 1)


def plots_of(
    trials: Sequence[Trial], name: str, caption: str, draw: Callable, wanted: Sequence[Trial]
) -> list[Plot]:
    """Return a plot for each of the `wanted` trials, numbered by its place among them all."""
    if len(trials) == 1:
        return [Plot(name, caption, partial(draw, trial)) for trial in wanted]
    return [
        Plot(f"{name}-{place}", f"{trial.name}. {caption}", partial(draw, trial))
        for place, trial in enumerate(trials, 1)
        if trial in wanted
    ]


def coverage_section(trials: Sequence[Trial]) -> Iterator[Section]:
    if not any(trial.hits for trial in trials):
        return

    def rows(trial: Trial) -> Iterator[list[str]]:
        for name, outcome in trial.outcomes.items():
            by_rank = "rank among samples" if outcome.samples else "rank in the posterior"
            for test, hits in ((by_rank, outcome.rank_hits), ("intervals", outcome.interval_hits)):
                if hits:
                    yield [name, test, *_shares({key: inside[outcome.known] for key, inside in hits.items()})]
        if trial.joint:
            yield ["joint", ", ".join(trial.joint.names), *_shares(trial.joint.hits)]

    caption = "Coverage with its sampling error: by rank where the result allows, else by interval."
    plots = [
        Plot("coverage", caption, partial(calibration.coverage, [trial for trial in trials if trial.hits]))
    ]
    if any(trial.brightness_and_size and trial.hits for trial in trials):
        caption = "The same, by measured brightness and size."
        plots.append(
            Plot("coverage-by-parameter", caption, partial(calibration.coverage_by_parameter, trials))
        )
    if any(trial.ranks for trial in trials):
        caption = (
            "Honest ranks are flat, and 95% of bins stay in the grey band. A U means too narrow, a hump "
            "too wide, and a slope a bias."
        )
        if any(trial.joint for trial in trials):
            caption += " The joint histogram rises to the right if too narrow, and to the left if too wide."
        plots.append(Plot("ranks", caption, partial(calibration.rank_histograms, trials)))
    text = (
        "The percentage of true values that lie where the result says that they should. Ranks test the "
        "central part of each posterior, and are exact even where a share is 0 or 1. Intervals test the "
        "catalogue's columns; those of shares such as B/T rightly cover more than nominal, since they take a "
        "point mass whole."
    )
    if any(trial.joint for trial in trials):
        text += " The joint test also fails if correlations are wrong."
    header = ["Quantity", "Test", *(f"{level:.2%}" for level in LEVELS.values())]
    yield Section("Coverage", text, [table_of(trials, header, rows, labels=2)], plots)


def _shares(hits: dict[str, np.ndarray]) -> list[str]:
    return [
        f"{percent(hits[key]):.1f} ± {sampling_error(hits[key].mean(), len(hits[key])):.1f}"
        if key in hits
        else number(None)
        for key in LEVELS
    ]


def accuracy_section(trials: Sequence[Trial]) -> Iterator[Section]:
    def rows(trial: Trial) -> Iterator[list[str]]:
        for name, scores in trial.scores.items():
            values = (number(scores[key]) for key in ("err68", "bias", "mean", "median", "std"))
            shares = (number(scores.get(key), ".1f") for key in ("fooled", "flagged"))
            yield [name, f"{scores['count']:,}", f"{scores['missing']:,}", *values, *shares]

    text = (
        "68.27% of errors are within err68, and bias is the median error; for radii, flux and Sérsic index "
        "both are natural logarithms of measured over true, so 0.05 is about 5%. The next three columns "
        "describe measured minus true in the quantity's own units, over the measured rows. Fooled rows have "
        "no flag, yet are outside their 99.73% interval and off by over 0.1."
    )
    header = ["Quantity", "Galaxies", "Missing", "err68", "Bias", "Mean", "Median", "Standard deviation"]
    header += ["Fooled (%)", "Flagged (%)"]
    caption = "Errors against measured values."
    tails = "Residuals. The numbers include the tails beyond the axes."
    plots = [
        Plot("measured-against-true", "Against the truth.", partial(accuracy.measured_against_true, trials)),
        Plot("residuals", tails, partial(accuracy.residual_histograms, trials)),
        *plots_of(trials, "residuals-by-parameter", caption, accuracy.residuals_by_parameter, trials),
    ]
    yield Section("Accuracy", text, [table_of(trials, header, rows)], plots)


def distribution_section(trials: Sequence[Trial]) -> Iterator[Section]:
    def rows(trial: Trial) -> Iterator[list[str]]:
        for name, values in trial.numbers["distributions"].items():
            percentiles = (number(values.get(key), ".4g") for key in ("p5", "p50", "p95"))
            yield [name, *percentiles, number(values.get("uncertainty"))]

    text = (
        "The measured values and their uncertainties. An uncertainty is half the width of the 68.27% "
        "interval, in the natural logarithm for radii, flux and Sérsic index."
    )
    header = ["Quantity", "5th percentile", "Median", "95th percentile", "Median uncertainty"]
    caption = "Uncertainties against measured values."
    uncertain = [trial for trial in trials if trial.uncertainties.keys() & drawn_quantities([trial])]
    plots = [
        Plot("distributions", "The measured values.", partial(accuracy.distributions, trials)),
        *plots_of(trials, "uncertainties", caption, accuracy.uncertainties_by_parameter, uncertain),
    ]
    yield Section("Values and uncertainties", text, [table_of(trials, header, rows)], plots)


def label_section(trials: Sequence[Trial]) -> Iterator[Section]:
    if not any(trial.labels for trial in trials):
        return
    tested = [trial for trial in trials if "bt" in trial.outcomes]
    columns = {"purity": "Right (%)", "completeness": "Found (%)"} if tested else {}

    def rows(trial: Trial) -> Iterator[list[str]]:
        for name, numbers in trial.numbers["labels"].items():
            yield [name, f"{numbers['count']:,}", *(number(numbers.get(key), ".1f") for key in columns)]

    text = (
        f"Disk-dominated means B/T below {DISK_LIMIT}, and bulge-dominated above {BULGE_LIMIT}. A result "
        "without a morphology column is classed by its value of B/T."
    )
    plots = []
    if tested:
        text += (
            " Right is the share of labelled rows that are truly so; found, the share of true members "
            "labelled."
        )
    if any("p_disk_dominated" in trial.result for trial in tested):
        caption = "The probabilities of the two classes against how often they came true."
        plots.append(Plot("labels", caption, partial(calibration.label_reliability, trials)))
    yield Section(
        "Morphology labels", text, [table_of(trials, ["Label", "Galaxies", *columns.values()], rows)], plots
    )


def flag_section(trials: Sequence[Trial]) -> Iterator[Section]:
    if not any(trial.flags for trial in trials):
        return
    names = [q.name for q in drawn_quantities(trials) if any(q.name in trial.outcomes for trial in trials)]

    def rows(trial: Trial) -> Iterator[list[str]]:
        for flag, numbers in trial.numbers["flags"].items():
            scores = [numbers.get("scores", {}).get(name, {}) for name in names]
            cells = [
                number(s.get("err68"), ".2g")
                + (f" ({number(s['cover68'], '.0f')}%)" if "cover68" in s else "")
                for s in scores
            ]
            yield [flag, f"{numbers['count']:,}", f"{100 * numbers['count'] / len(trial.result):.1f}", *cells]

    text = "A row can carry several flags."
    if names:
        text += (
            f" Each quantity's cell gives err68 and the 68.27% coverage: compare them with those of {CLEAN} "
            "to see which rows to distrust."
        )
    yield Section("Flags", text, [table_of(trials, ["Flag", "Galaxies", "Share (%)", *names], rows)])
