"""Time and memory of `galpost predict` on a survey. Further arguments go to that command.

python benchmarks/survey_throughput.py patches 100000    # beside a run a fifth the size
python benchmarks/survey_throughput.py files 50000       # a file for each galaxy, 1 worker and 2
"""

import sys
import tempfile
from pathlib import Path

from survey_tools import STAMP, make_survey, usage


def patches(folder: Path, count: int, options: list[str]) -> None:
    usages, sizes = [], (count // 5, count)
    for size in sizes:
        table, output = make_survey(folder / str(size), size), folder / f"{size}.parquet"
        usages.append(usage("predict", table, "-o", output, "--workers", 2, *options))
        print(f"{size:,} targets: {usages[-1]}, {output.stat().st_size / size:.0f} bytes a row", flush=True)
    small, large = usages
    each = (large.cpu_seconds - small.cpu_seconds) / (sizes[1] - sizes[0])
    minutes = (large.cpu_seconds + each * (1e6 - count)) / 2 / 60
    print(f"Memory: {large.gigabytes / small.gigabytes:.2f} times that of the smaller run")
    print(f"{1e3 * each:.2f} CPU ms a target: by extrapolation, a million take {minutes:.1f} minutes")


def files(folder: Path, count: int, options: list[str]) -> None:
    table = make_survey(folder / "files", count, side=STAMP, galaxies=1)
    seconds = []
    for workers in (1, 2):
        used = usage("predict", table, "-o", folder / f"{workers}.parquet", "--workers", workers, *options)
        print(f"{workers} worker(s): {used}", flush=True)
        seconds.append(used.seconds)
    print(f"Two workers are {seconds[0] / seconds[1]:.2f} times as fast as one")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        {"patches": patches, "files": files}[sys.argv[1]](Path(name), int(sys.argv[2]), sys.argv[3:])
