"""What a model's file says about itself, which is read without PyTorch."""

import base64
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from ..core.errors import RequestError

FORMAT_VERSION = 1
LARGEST_FILE_BYTES = 2 << 30
BUNDLED = Path(__file__).parents[1] / "models" / "default.safetensors"
ModelName = str | PathLike[str] | None


@contextmanager
def opened(name: ModelName) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield a model's description and its open file. Faults in either become a `RequestError`."""
    path = Path(name or BUNDLED)
    try:
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise ValueError(f"it is larger than {LARGEST_FILE_BYTES >> 30} GiB")
        with safetensors.safe_open(path, "numpy") as file:
            about = json.loads((file.metadata() or {}).get("galpost", "null"))
            if not about:
                raise ValueError("it has no galpost description")
            if about["format_version"] > FORMAT_VERSION:
                raise RequestError(f"The model {path} was made by a later galpost. Upgrade galpost.")
            yield about, file
    except RequestError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        advice = "Give a whole file written by galpost train, finetune or import-gampen."
        raise RequestError(f"Cannot read the model {path}: {reason.rstrip('.:')}. {advice}") from None


def digest_of(name: ModelName) -> str:
    """Return the hash by which a catalogue names its model."""
    if not (path := Path(name or BUNDLED)).is_file():
        raise RequestError(f"There is no model file {path}. Leave out `model` for the bundled one.")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def as_text(prior: list[float]) -> str:
    """Return a prior as catalogues carry it: single precision in Base64, a quarter the length of JSON."""
    return base64.b64encode(np.array(prior, "<f4").tobytes()).decode()


def from_text(prior: str) -> list[float]:
    return np.frombuffer(base64.b64decode(prior), "<f4").tolist()
