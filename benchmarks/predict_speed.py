"""CPU time of `predict`, from FITS files to a written catalogue, beside that of the paper's network.

python benchmarks/predict_speed.py                # 4,000 simulated high-redshift galaxies
python benchmarks/predict_speed.py catalog.csv    # any input table of some thousands of rows
"""

import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import torch
from peers import PASSES, TIMED_PASSES, paper_seconds
from survey_tools import cpu_seconds, usage

import galpost
from galpost.core.options import FILES
from galpost.tables.reading import read_table
from galpost.tables.writers import write_table

GALAXIES = 4000


def first_row(table: Path, folder: Path) -> Path:
    row = read_table(table).slice(0, 1).to_pylist()[0]
    row |= {name: str(table.parent / row[name]) for name in FILES if row.get(name)}
    write_table(pa.Table.from_pylist([row]), folder / "one.csv")
    return folder / "one.csv"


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
