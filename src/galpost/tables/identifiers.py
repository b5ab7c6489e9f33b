"""Each row's ID, and the name that its own output files get."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.jit import kernel

# Private columns, which rows carry to the reader and no further.
ROW = "galpost:row"
STEM = "galpost:stem"

_SAFE = r"^[A-Za-z0-9]([A-Za-z0-9_.+-]{0,118}[A-Za-z0-9_+-])?$"
_WINDOWS_DEVICE = r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(\.|$)"


def base_names(paths: pa.Array) -> pa.Array:
    """Return files' names without their folders."""
    return pc.replace_substring_regex(paths, r"^.*[/\\]", "", max_replacements=1)


def hashes(texts: pa.Array) -> np.ndarray:
    """Return 64 bits for each text, the same for any case, so that millions fit in memory."""
    _, offsets, characters = texts.buffers()
    ends = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return _fowler_noll_vo(ends, np.frombuffer(memoryview(characters or b"").toreadonly(), np.uint8))


def repeated(values: np.ndarray) -> np.ndarray:
    """Return whether each value occurs more than once."""
    ordered = np.sort(values)
    repeats = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeats):
        return np.zeros(len(values), bool)
    return np.isin(values, np.unique(repeats))


def numbered(texts: pa.Array, separator: str, first_row: int) -> pa.Array:
    """Return each text followed by its row's number, counted from 1."""
    numbers = pa.array(np.arange(first_row + 1, first_row + 1 + len(texts))).cast(pa.string())
    return pc.binary_join_element_wise(texts, numbers, separator)


def stems(ids: pa.Array, repeats: np.ndarray, first_row: int) -> pa.Array:
    """Return a file name for each ID: itself if that is safe and unique, else one with the row's number."""
    safe = pc.and_not(pc.match_substring_regex(ids, _SAFE), pc.match_substring_regex(ids, _WINDOWS_DEVICE))
    plain = safe.to_numpy(zero_copy_only=False) & ~repeats
    if plain.all():
        return ids
    tamed = pc.replace_substring_regex(pc.utf8_slice_codeunits(ids, 0, 100), r"^-|[^A-Za-z0-9_+-]", "_")
    return pc.if_else(plain, ids, numbered(tamed, "~", first_row))  # no plain name holds a tilde


@kernel
def _fowler_noll_vo(ends: np.ndarray, characters: np.ndarray) -> np.ndarray:
    results = np.empty(len(ends) - 1, np.uint64)
    for index in range(len(results)):
        state = np.uint64(0xCBF29CE484222325)
        for character in characters[ends[index] : ends[index + 1]]:
            lower = character + 32 if 65 <= character <= 90 else character + 0
            state = (state ^ np.uint64(lower)) * np.uint64(0x100000001B3)
        results[index] = state
    return results
