"""CPU time of `predict` and `fit` on each kind of input, by the command and by the Python API.

    OMP_NUM_THREADS=1 python benchmarks/kinds_of_input.py [GALAXIES]

One galaxy gives the cost of starting. Each further one costs the difference from a longer table.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from astropy.io import fits
from simulations import BANDS, FIELD, SEED, survey
from survey_tools import cpu_seconds, make_survey, usage

import galpost
from galpost.simulation.description import Instrument, Simulation
from galpost.tables.reading import read_table
from galpost.tables.writers import write_table

SPACE = Instrument(
    space=True, drizzled=0.5, pixel_scale=0.05, psf_fwhm_arcsec=(0.05, 0.1), noise=(0.003, 0.01)
)
FIT_ONE_IN = 10
LARGE = {"magnitude": (14, 17), "counts_slope": 0, "spiral": 1}
DISTORTION = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2, "A_2_0": 1e-8}
DISTORTION |= {"CRVAL1": 150.0, "CRVAL2": 2.0, "CD1_1": -0.168 / 3600, "CD2_2": 0.168 / 3600}


def rewritten(table: Path, kind: type, cards: dict[str, Any]) -> Path:
    """Store a table's images again, as HDUs of this kind with further cards."""
    for name in read_table(table)["file_name"].to_pylist():
        with fits.open(table.parent / name, memmap=False) as file:
            planes = [kind(hdu.data, hdu.header + fits.Header(cards)) for hdu in file if hdu.data is not None]
            first = fits.PrimaryHDU(header=file[0].header if file[0].data is None else None)
        fits.HDUList([first, *planes]).writeto(table.parent / name, overwrite=True)
    return table


def inputs(folder: Path, count: int) -> Iterator[tuple[str, Path, dict[str, Any]]]:
    """Yield a title, a table and the options for it."""

    def simulated(simulation: Simulation, rows: int = count) -> Path:
        return galpost.simulate(simulation, tempfile.mkdtemp(dir=folder), count=rows, seed=SEED, workers=1)

    yield "Magnitudes 18 to 23", simulated(survey()), {}
    yield "With nuclei", simulated(survey().model_copy(update={"nucleus": 0.8})), {"nucleus": True}
    yield "From space", simulated(survey(SPACE, magnitude=(22, 25))), {}
    wide = FIELD.model_copy(update={"stamp_pixels": ((400, 512),)})
    yield "Magnitudes 14 to 17", simulated(survey(conditions=wide, **LARGE), count // 4), {}
    yield "Three bands", simulated(survey().model_copy(update={"band": BANDS})), {"bands": ["i", "g", "r"]}
    yield "Tile-compressed", rewritten(simulated(survey()), fits.CompImageHDU, {}), {}
    yield "With a distorted WCS", rewritten(simulated(survey()), fits.ImageHDU, DISTORTION), {}
    yield "In one large image", make_survey(folder / "image", count, side=3600, galaxies=count), {}


def cells(verb: str, table: Path, options: dict[str, Any]) -> list[str]:
    if "bands" in options and verb == "predict":
        return [""] * 3
    rows, one, output = read_table(table), table.with_name("one.csv"), table.with_name("found.parquet")
    write_table(rows.slice(0, 1), one, overwrite=True)
    if verb == "fit":
        rows, table = rows.slice(0, max(len(rows) // FIT_ONE_IN, 2)), table.with_name("few.csv")
        write_table(rows, table)
    call = partial(
        getattr(galpost, verb), output=output, workers=1, overwrite=True, progress=False, **options
    )
    flags = ["--nucleus"] * ("nucleus" in options) + [f"--band={band}" for band in options.get("bands", ())]
    call(table)  # compiles whatever this input needs
    command = [
        usage(verb, source, "-o", output, "--workers=1", "--overwrite", *flags).cpu_seconds
        for source in (one, table)
    ]
    api = [cpu_seconds(partial(call, source)) for source in (one, table)]
    return [f"{command[0]:.1f} s", *(f"{1e3 * (b - a) / (len(rows) - 1):.1f} ms" for a, b in (command, api))]


def main(folder: Path, count: int = 1600) -> None:
    print(f"| Input | `predict`: start | Command | API | `fit`: start | Command | API |\n{'|---' * 7}|")
    for title, table, options in inputs(folder, count):
        both = (cell for verb in ("predict", "fit") for cell in cells(verb, table, options))
        print(f"| {title} | {' | '.join(both)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *map(int, sys.argv[1:]))
