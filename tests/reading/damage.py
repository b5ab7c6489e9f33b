"""Damage files at random and read them, under a memory cap: ``python -m reading.damage FOLDER SEED TRIALS``.

It is a program of its own so that the cap, and any crash in a C library, stay out of the tests' process.
"""

import faulthandler
import json
import resource
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from galpost.core.errors import RequestError, RowError
from galpost.inputs.targets import open_targets

MEMORY_BYTES, SECONDS = 4 << 30, 20
VALUES = [
    "0",
    "-1",
    "1",
    "3",
    "999",
    "99999999999",
    "1E308",
    "1E-300",
    "NaN",
    "'text'",
    "T",
    "",
    "2.5",
    "9" * 60,
]
CELLS = [b"", b'"', b",", b"\n", b"\0", b"\xff", b"nan", b"1e999", b"../..", b"#", b"[9]", b"-", b";", b"\t"]


def damaged(data, rng):
    data, place = bytearray(data), rng.integers(len(data))
    cards = [start for start in range(0, len(data), 80) if data[start + 8 : start + 10] == b"= "]
    match rng.integers(6):
        case 0:
            del data[place:]
        case 1:
            del data[place : place + rng.integers(1, 3000)]
        case 2:
            for index in rng.integers(
                min(len(data), rng.choice([200, 9000, 10**6])), size=rng.integers(1, 20)
            ):
                data[index] = rng.integers(256)
        case _ if cards:
            for start in rng.choice(cards, rng.integers(1, 3)):
                data[start + 10 : start + 80] = rng.choice(VALUES).ljust(70).encode()
        case _:
            data[place : place + rng.integers(6)] = CELLS[rng.integers(len(CELLS))]
    return data


def outcome(source):
    try:
        targets = open_targets(source, {})
        for row in targets.rows():
            cutout = targets.reader.read(row, 64)
            assert np.isfinite(cutout.image).all()
            assert cutout.sigma is None or (np.isfinite(cutout.sigma) & (cutout.sigma > 0)).all()
            assert all(abs(psf.sum() - 1) < 1e-3 for psf in cutout.psfs or ())
            assert 0 < cutout.pixel_scale < np.inf
    except (RequestError, RowError) as error:
        message = str(error)
    else:
        return "read"
    assert len(message.splitlines()) == 1, message
    return "refused"


def main(folder, seed, trials):
    """Damage each file in turn. One that is no table is read through the table of the same name."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    warnings.simplefilter("error", RuntimeWarning)
    counts = Counter()
    for path in sorted(folder.glob("[!_]*")):
        sound = path.read_bytes()
        source = path if path.name.startswith("table") else folder / f"_{path.name}.csv"
        assert outcome(source) == "read", path
        for trial in range(seed, seed + trials):
            print(path.name, trial, file=sys.stderr)
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            path.write_bytes(damaged(sound, np.random.default_rng(trial)))
            counts[outcome(source)] += 1
        path.write_bytes(sound)
    print(json.dumps(counts))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
