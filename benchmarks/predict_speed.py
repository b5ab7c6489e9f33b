"""CPU time of `predict`, from FITS files to a written catalogue, beside that of the paper's network.

python benchmarks/predict_speed.py                # 4,000 simulated high-redshift galaxies
python benchmarks/predict_speed.py catalog.csv    # any input table of some thousands of rows
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import torch
from survey_tools import Usage, watch
from survey_tools import galpost as command

import galpost
from galpost.io.options import FILES
from galpost.io.tables import read_table
from galpost.io.writers import write_table
from galpost.network.model import Model
from galpost.network.recipe import load_recipe

GALAXIES = 4000
PASSES, TIMED_PASSES = 500, 4


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def usage(*arguments: object) -> Usage:
    """Run the command, with its CPU time as the system accounts it rather than as sampled."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    watched = watch(command(*arguments))
    return watched._replace(cpu_seconds=sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def first_row(table: Path, folder: Path) -> Path:
    row = read_table(table).slice(0, 1).to_pylist()[0]
    row |= {name: str(table.parent / row[name]) for name in FILES if row.get(name)}
    write_table(pa.Table.from_pylist([row]), folder / "one.csv")
    return folder / "one.csv"


@torch.inference_mode()
def paper_seconds(name: str) -> tuple[int, float]:
    """Return the side of the paper's network, and the time of its passes, scaled from a few in one batch."""
    network = Model.untrained(load_recipe(name)).network.train()  # with dropout
    planes, features = torch.randn(TIMED_PASSES, 1, network.field, network.field), torch.zeros(0)
    network(planes[:1], features)
    return network.field, cpu_seconds(lambda: network(planes, features)) * PASSES / TIMED_PASSES


def main(folder: Path, given: list[str]) -> None:
    torch.set_num_threads(1)
    table = Path(given[0]).absolute() if given else galpost.simulate("paper-high", folder, count=GALAXIES)
    one, output, rows = first_row(table, folder), folder / "out.parquet", len(read_table(table))

    def call(source: Path) -> None:
        galpost.predict(source, output, workers=1, device="cpu", overwrite=True)

    call(one)  # compiles the kernels, if they are not on disk yet
    options = ("-o", output, "--workers", 1, "--device", "cpu", "--overwrite")
    single, whole = usage("predict", one, *options), usage("predict", table, *options)
    each = {
        "command": (whole.cpu_seconds - single.cpu_seconds) / (rows - 1),
        "API": (cpu_seconds(lambda: call(table)) - cpu_seconds(lambda: call(one))) / (rows - 1),
    }
    helped = usage("--help")
    print(f"--help: {helped}\nOne galaxy from a cold start: {single}\n{rows:,} galaxies: {whole}")
    for way, seconds in each.items():
        print(f"Beyond start-up, by the {way}: {1e3 * seconds:.2f} CPU ms a galaxy")
    for redshift in ("high", "mid", "low"):
        side, seconds = paper_seconds(f"paper-{redshift}-vgg")
        ratios = ", ".join(f"{seconds / own:,.0f} times the {way}" for way, own in each.items())
        print(f"The paper's network, {side} px, {PASSES} passes scaled from {TIMED_PASSES}: ", end="")
        print(f"{seconds:.0f} CPU s, {ratios}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), sys.argv[1:])
