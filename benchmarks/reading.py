"""Time the reader on cutouts, on a patch and on a long table, beside the libraries that it could use.

python benchmarks/reading.py [--rows 8000000]
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import fitsio
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from astropy.io import fits
from astropy.wcs import WCS

from galpost.inputs.targets import open_targets

WINDOW = 256
MASK_PLANES = "BAD SAT INTRP CR EDGE DETECTED DETECTED_NEGATIVE SUSPECT NO_DATA BRIGHT_OBJECT UNMASKEDNAN"


def write_image(path: Path, side: int, rng: np.random.Generator, kind: str = "plain") -> None:
    wcs = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150.0, "CRVAL2": 2.0}
    wcs |= {
        "CRPIX1": rng.uniform(-9e3, 9e3),
        "CRPIX2": rng.uniform(-9e3, 9e3),
        "CD1_1": -4.7e-5,
        "CD2_2": 4.7e-5,
    }
    if kind == "distorted":
        wcs |= {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2, "A_2_0": 1e-8}
    bits = {f"HIERARCH MP_{name}": bit for bit, name in enumerate(MASK_PLANES.split())}
    planes = {
        "IMAGE": rng.standard_normal((side, side), np.float32),
        "MASK": np.where(rng.random((side, side), np.float32) < 0.001, np.int32(1), np.int32(32)),
        "VARIANCE": np.ones((side, side), np.float32),
    }
    hdus = [fits.PrimaryHDU(header=fits.Header({"FLUXMAG0": 63095734448.0194}))]
    for name, pixels in planes.items():
        cards = fits.Header(wcs | {"EXTTYPE": name} | (bits if name == "MASK" else {}))
        hdus.append((fits.CompImageHDU if kind == "compressed" else fits.ImageHDU)(pixels, cards))
    fits.HDUList(hdus).writeto(path)


def milliseconds_each(work: Callable[[Any], object], items: Iterable[Any]) -> float:
    items, start = list(items), time.process_time()
    for item in items:
        work(item)
    return 1e3 * (time.process_time() - start) / len(items)


def galpost_time(source: Any) -> float:
    targets = open_targets(source, {})
    return milliseconds_each(lambda row: targets.reader.read(row, WINDOW), targets.rows())


def with_fitsio(path: Path) -> object:
    with fitsio.FITS(path) as file:
        return [file[i].read() for i in (1, 2, 3)], [file[i].read_header() for i in (0, 1, 2)]


def with_astropy(path: Path) -> object:
    with fits.open(path, memmap=False) as file:
        return [file[i].data for i in (1, 2, 3)], file[0].header["FLUXMAG0"], WCS(file[1].header)


def time_cutouts(folder: Path, rng: np.random.Generator, kind: str) -> None:
    paths = [folder / f"{kind}{index}.fits" for index in range(200)]
    for path in paths:
        write_image(path, 96, rng, kind)
    ours = galpost_time(paths)
    print(f"{kind} 96 px cutout with three planes, cleaned and calibrated: {ours:.2f} ms")
    for name, read in (
        ("fitsio, planes and headers", with_fitsio),
        ("Astropy, planes and WCS", with_astropy),
    ):
        print(f"  {name} only: {milliseconds_each(read, paths) / ours:.1f} times as long")


def time_patch(path: Path, rng: np.random.Generator, kind: str) -> None:
    write_image(path, 4200, rng, kind)
    x, y = rng.integers(WINDOW, 4200 - WINDOW, (2, 1000))
    ours = galpost_time({"file_name": [path] * len(x), "x": x, "y": y})
    with fitsio.FITS(path) as file:
        theirs = milliseconds_each(
            lambda at: [file[i][at[1] : at[1] + WINDOW, at[0] : at[0] + WINDOW] for i in (1, 2, 3)],
            zip(x[:50].tolist(), y[:50].tolist(), strict=True),
        )
    print(
        f"{WINDOW} px window of a {kind} 4200 px patch: {ours:.2f} ms; "
        f"fitsio's sections: {theirs / ours:.1f} times as long"
    )


def time_tables(folder: Path, rows: int, rng: np.random.Generator) -> None:
    schema = pa.schema(
        {"object_id": pa.int64(), "file_name": pa.string(), "x": pa.float64(), "y": pa.float64()}
    )
    for name, writer in (
        ("long.csv", pyarrow.csv.CSVWriter),
        ("long.parquet", pyarrow.parquet.ParquetWriter),
    ):
        with writer(folder / name, schema) as file:
            for start in range(0, rows, 250_000):
                ids = 42305088563206490 + np.arange(start, min(start + 250_000, rows))
                columns = [ids, pa.repeat("plain0.fits", len(ids)), *rng.uniform(0, 95, (2, len(ids)))]
                file.write_table(pa.table(columns, schema=schema))
        start_time = time.process_time()
        targets = open_targets(folder / name, {})
        _ = targets.fingerprint
        opened = time.process_time()
        streamed = sum(map(len, targets.batches(4096)))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{name}, {streamed:,} rows: opened and fingerprinted in {opened - start_time:.1f} s, "
            f"streamed in {time.process_time() - opened:.1f} s; peak memory so far {peak:.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="length of the long tables")
    rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        for kind in ("plain", "distorted", "compressed"):
            time_cutouts(Path(name), rng, kind)
        time_tables(Path(name), rows, rng)
        for kind in ("plain", "compressed"):
            time_patch(Path(name) / f"{kind}.fits", rng, kind)


if __name__ == "__main__":
    main()
