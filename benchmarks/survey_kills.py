"""Check that `galpost predict`, killed at 20 random moments and resumed, gives the table of a run left alone.

    python benchmarks/survey_kills.py 20000

Further arguments go to that command.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

from survey_tools import galpost, make_survey, watch

KILLS = 20


def main(folder: Path, count: int, options: list[str]) -> None:
    table, rng = make_survey(folder / "in", count), random.Random(0)
    whole, pieced = folder / "whole.parquet", folder / "pieced.parquet"
    usage = watch(galpost("predict", table, "-o", whole, "--workers", 1, *options))

    def committed() -> int:
        return len(list(folder.glob("*.parts/*-*.arrow")))

    def kill(before: int, delay: float, early: bool) -> None:
        """Most kills wait for a commit first, or they would all fall in the start-up."""
        since = time.monotonic()

        def stop() -> bool:
            nonlocal since
            if not early and committed() == before:
                since = time.monotonic()
            return time.monotonic() - since > delay

        watch(galpost("predict", table, "-o", pieced, *options), stop)

    for number in range(KILLS):
        early = number % 4 == 0
        kill(committed(), rng.uniform(0.01, 5 if early else usage.cpu_seconds / KILLS / 4), early)
        print(f"Kill {number + 1}: {committed()} partitions are committed", flush=True)
        if pieced.exists():
            sys.exit("The run ended before the last kill. Use more rows.")
    watch(galpost("predict", table, "-o", pieced, *options))
    if whole.read_bytes() != pieced.read_bytes():
        sys.exit("The files differ.")
    print("The files are identical.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]), sys.argv[2:])
