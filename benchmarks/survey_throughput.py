"""Time and memory of `galpost predict` on a survey. Further arguments go to that command.

python benchmarks/survey_throughput.py patches 1000000   # beside a run a tenth the size
python benchmarks/survey_throughput.py files 50000       # a file for each galaxy, 1 worker and 2
"""

import sys
import tempfile
from pathlib import Path

from survey_tools import STAMP, galpost, make_survey, watch


def patches(folder: Path, count: int, options: list[str]) -> None:
    usages = []
    for size in (count // 10, count):
        table, output = make_survey(folder / str(size), size), folder / f"{size}.parquet"
        usages.append(watch(galpost("predict", table, "-o", output, "--workers", 2, *options)))
        print(f"{size:,} targets: {usages[-1]}, {output.stat().st_size / size:.0f} bytes a row", flush=True)
    small, large = usages
    each, cpu_each = ((large[index] - small[index]) / (count - count // 10) for index in (0, 1))
    print(f"Memory: {large.gigabytes / small.gigabytes:.2f} times that of the smaller run")
    print(f"{1e3 * cpu_each:.2f} CPU ms a target; 8 million would take {8e6 * each / 3600:.1f} hours")


def files(folder: Path, count: int, options: list[str]) -> None:
    table = make_survey(folder / "files", count, side=STAMP, galaxies=1)
    seconds = []
    for workers in (1, 2):
        usage = watch(
            galpost("predict", table, "-o", folder / f"{workers}.parquet", "--workers", workers, *options)
        )
        print(f"{workers} worker(s): {usage}", flush=True)
        seconds.append(usage.seconds)
    print(f"Two workers are {seconds[0] / seconds[1]:.2f} times as fast as one")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        {"patches": patches, "files": files}[sys.argv[1]](Path(name), int(sys.argv[2]), sys.argv[3:])
