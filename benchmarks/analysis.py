"""Time a gallery, `evaluate` on a million rows and `compare` on 8 million against 1, beside yardsticks.

python benchmarks/analysis.py [MILLIONS]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from astropy.coordinates import SkyCoord

import galpost
from galpost.core import morphology
from galpost.core.mixtures import Mixtures
from galpost.core.quantities import STRUCTURE
from galpost.tables.rows import with_provenance

BLOCK, COMPONENTS = 10_000, 6


def timed(name: str, work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    seconds = time.process_time() - start
    print(f"{name}: {seconds:.1f} s of CPU", flush=True)
    return seconds


def write_result_and_truth(folder: Path, count: int) -> None:
    """Repeat one block of honest posteriors under new IDs, with the truth's rows in reverse order."""
    rng = np.random.default_rng(0)
    centres = rng.uniform([-0.2, -1.5, 0.5, -1, 4], [1.2, 0, 1, 2, 9], (BLOCK, 1, 5))
    means = centres + rng.normal(0, 0.05, (BLOCK, COMPONENTS, 5))
    factors = np.eye(5) * rng.uniform(0.03, 0.1, (BLOCK, COMPONENTS, 5, 1))
    posteriors = Mixtures(
        STRUCTURE, np.full((BLOCK, COMPONENTS), 1 / COMPONENTS), means, factors, np.full(BLOCK, 27.0)
    )
    columns = {"flags": rng.choice(["", "", "", "edge"], BLOCK), "posterior": list(posteriors.pack())}
    block = pa.table(posteriors.summaries() | morphology.classify(posteriors) | columns)
    ids = (2**55 + np.arange(count)).astype(str)
    schema = with_provenance(
        block.schema.append(pa.field("object_id", pa.string())),
        {"axes": [asdict(axis) for axis in STRUCTURE]},
    )
    with pyarrow.parquet.ParquetWriter(folder / "result.parquet", schema, use_dictionary=False) as writer:
        for part in ids.reshape(-1, BLOCK):
            writer.write_table(block.append_column("object_id", [part]))
    draws = [posteriors.draw(row, count // BLOCK, rng) for row in range(BLOCK)]
    truth = {name: np.array([row[name] for row in draws]).T.ravel()[::-1] for name in draws[0]}
    pyarrow.parquet.write_table(pa.table({"object_id": ids[::-1], **truth}), folder / "truth.parquet")


def time_gallery(folder: Path) -> None:
    table, page = (
        galpost.simulate("ground", folder / "galaxies", count=200, workers=1),
        folder / "gallery.html",
    )
    catalog = galpost.predict(table, workers=1)
    galpost.show(catalog, count=2)  # loads the kernels
    timed("A gallery of 200", lambda: galpost.show(catalog, output=page))
    print(f"  the page has {page.stat().st_size / 1e6:.1f} MB")


def time_evaluate(folder: Path, count: int) -> None:
    write_result_and_truth(folder, count)
    result, truth, page = (folder / name for name in ("result.parquet", "truth.parquet", "report.html"))
    reading = timed("Reading the result with PyArrow", lambda: pyarrow.parquet.read_table(result))
    seconds = timed(f"evaluate, {count:,} rows", lambda: galpost.evaluate(result, page, truth=truth))
    print(f"  {seconds / reading:.0f} times the reading; the page has {page.stat().st_size / 1e6:.2f} MB")


def time_compare(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    large = {"ra": rng.uniform(0, 120, 8 * count), "dec": rng.uniform(-5, 5, 8 * count)}
    large |= {"bt": rng.random(8 * count), "mag": rng.uniform(17, 23, 8 * count)}
    small = {name: values[:count] + rng.normal(0, 3e-5, count) for name, values in large.items()}
    paths = [folder / "large.parquet", folder / "small.parquet"]
    for table, path in zip((large, small), paths, strict=True):
        pyarrow.parquet.write_table(pa.table(table), path, use_dictionary=False)
    seconds = timed(
        f"compare, {8 * count:,} against {count:,}", lambda: galpost.compare(*paths, folder / "pairs.html")
    )
    fields = [SkyCoord(table["ra"], table["dec"], unit="deg") for table in (small, large)]
    peer = timed("Astropy's nearest neighbours alone", lambda: fields[0].match_to_catalog_sky(fields[1]))
    print(f"  compare, with its report, takes {seconds / peer:.2f} of that")


if __name__ == "__main__":
    rows = BLOCK * round(float(sys.argv[1] if len(sys.argv) > 1 else 1) * 1e6 / BLOCK)
    with tempfile.TemporaryDirectory() as scratch:
        time_gallery(Path(scratch))
        time_evaluate(Path(scratch), rows)
        time_compare(Path(scratch), rows)
