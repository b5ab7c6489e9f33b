"""CPU time of each everyday task on a small and a large input, by the command and by the Python API.

    OMP_NUM_THREADS=1 python benchmarks/commands.py [GALAXIES]

The API's times leave out imports and the loading of compiled code. Those of training are in adaptation.py.
"""

import contextlib
import sys
import tempfile
from collections.abc import Callable

from simulations import SEED
from survey_tools import cpu_seconds, usage

import galpost

SMALL = 10
ALONE = {"workers": 1, "overwrite": True, "progress": False}
TABLE, TRUTH, RESULT = "set/catalog.csv", "set/truth.csv", "out.parquet"


def tasks(count: int) -> dict[str, Callable[[], object]]:
    """Return each command line with the call that does the same. Each may use an earlier one's output."""
    return {
        f"simulate default -o set --count {count} --seed {SEED} --workers 1": lambda: galpost.simulate(
            "default", "set", count=count, seed=SEED, **ALONE
        ),
        f"inspect {TABLE}": lambda: str(galpost.inspect(TABLE)),
        f"predict {TABLE} -o {RESULT} --workers 1": lambda: galpost.predict(TABLE, RESULT, **ALONE),
        f"sample {TABLE} -o set/few.csv --count {count // 10}": lambda: galpost.sample(
            TABLE, "set/few.csv", count=count // 10, overwrite=True
        ),
        "fit set/few.csv -o fit.parquet --workers 1": lambda: galpost.fit(
            "set/few.csv", "fit.parquet", **ALONE
        ),
        f"crop {TABLE} -o crops --no-galleries --workers 1": lambda: galpost.crop(TABLE, "crops", **ALONE),
        f"inject {TABLE} -o injected --workers 1": lambda: galpost.inject(TABLE, "injected", **ALONE),
        f"calibrate {TABLE} --labels {TRUTH} -o m.safetensors": lambda: galpost.calibrate(
            TABLE, "m.safetensors", labels=TRUTH, overwrite=True
        ),
        f"evaluate {RESULT} --truth {TRUTH} -o e.html": lambda: galpost.evaluate(
            RESULT, "e.html", truth=TRUTH, overwrite=True
        ),
        f"compare {RESULT} {TRUTH} -o c.html": lambda: galpost.compare(
            RESULT, TRUTH, "c.html", overwrite=True
        ),
        f"show {RESULT} -o one.png": lambda: galpost.show(RESULT, output="one.png", overwrite=True),
        f"export {RESULT} -o out.fits": lambda: galpost.export(RESULT, "out.fits", overwrite=True),
        f"relation apply {RESULT} -o n.parquet": lambda: (
            galpost.SersicRelation.load().apply(RESULT).write("n.parquet", overwrite=True)
        ),
        "score": lambda: galpost.score(RESULT, TRUTH),
        "reweight": lambda: galpost.reweight(galpost.read_catalog(RESULT), ["re_arcsec", "mag"]),
    }


def main(large: int = 2000) -> None:
    for call in tasks(SMALL).values():
        call()
    times: dict[str, list[str]] = {}
    for count in (SMALL, large):
        for line, call in tasks(count).items():
            name, *arguments = line.split()
            arguments += ["--overwrite"] * ("-o" in arguments)
            command = f"{usage(name, *arguments).cpu_seconds:.1f}" if arguments else ""
            times.setdefault(name, []).extend([command, f"{cpu_seconds(call):.2f}"])
    print(f"| CPU seconds | Command, {SMALL} rows | API | Command, {large:,} rows | API |\n{'|---' * 5}|")
    for name, cells in times.items():
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(*map(int, sys.argv[1:]))
