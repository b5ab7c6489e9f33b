"""Showing how far a long run has come."""

import sys

import tqdm


def progress_bar(total: int, done: int, shown: bool) -> tqdm.tqdm:
    """Return a bar that appears once a run has lasted a while, and seldom writes to a log file."""
    seconds = 2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30
    return tqdm.tqdm(
        total=total,
        initial=done,
        unit="row",
        disable=not shown,
        delay=seconds,
        mininterval=seconds / 2,
        smoothing=0,
    )
