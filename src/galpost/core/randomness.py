"""Random streams that do not depend on batch, order or worker."""

import hashlib

import numpy as np


def stream(seed: int, object_id: str, purpose: str = "samples") -> np.random.Generator:
    """Return the generator for one use on one galaxy."""
    digest = hashlib.blake2b(f"{seed}\0{purpose}\0{object_id}".encode(), digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest))
