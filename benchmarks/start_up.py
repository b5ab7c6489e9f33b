"""CPU time of a short `predict`, at its first run and afterwards, beside that of importing PyTorch.

python benchmarks/start_up.py catalog.csv    # a table of a few galaxies
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from survey_tools import cpu_seconds

import galpost

ROUNDS, REPEATS = 2, 3


def main(folder: Path, table: Path) -> None:
    def seconds(*arguments: str | Path) -> float:
        return cpu_seconds(lambda: subprocess.check_output([sys.executable, *arguments], cwd=folder))

    times: dict[str, list[float]] = {"import torch": [], "first run": [], "later runs": []}
    predict = ("-m", "galpost", "predict", table, "-o", "found.csv", "--overwrite")
    for _ in range(ROUNDS):
        # A copy in the working folder has no compiled kernels, as after installing.
        shutil.rmtree(folder / "galpost", ignore_errors=True)
        shutil.copytree(galpost.__path__[0], folder / "galpost", ignore=shutil.ignore_patterns("__pycache__"))
        seconds("-m", "compileall", "galpost")
        times["first run"].append(seconds(*predict))
        for _ in range(REPEATS):
            times["import torch"].append(seconds("-c", "import torch"))
            times["later runs"].append(seconds(*predict))
    for name, values in times.items():
        middle = statistics.median(values)
        print(f"{name}: {middle:.2f} s, {middle / statistics.median(times['import torch']):.2f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), Path(sys.argv[1]).absolute())
