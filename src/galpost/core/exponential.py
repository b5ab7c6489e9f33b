"""An exponential for kernels' loops, which are not vectorised if they call `math.exp`."""

import math

import numpy as np

from .jit import kernel

_NODES = (1 + np.cos(np.linspace(0, np.pi, 32))) / 2
_POWER_OF_TWO = tuple(np.polyfit(_NODES, 2**_NODES, 5).round(9).astype("f4"))  # right to 1e-7 between 0 and 1


@kernel
def exponential(value: float | np.float32) -> np.float32:
    """Put it together from its exponent's bits, in single precision and between 1e-30 and 1e30."""
    power = min(max(np.float32(value) * np.float32(1 / math.log(2)), np.float32(-100)), np.float32(100))
    whole = np.floor(power)
    fraction = np.float32(0)
    for term in _POWER_OF_TWO:
        fraction = fraction * (power - whole) + term
    return fraction * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
