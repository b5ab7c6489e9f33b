"""Other programs' PyTorch weights."""

import pickle
import warnings
from pathlib import Path

import torch
from torch import Tensor

from ..core.errors import RequestError


def read_weights(path: Path) -> dict[str, Tensor]:
    """Read a saved ``state_dict`` without running any code in it, and without DataParallel's prefix."""
    advice = "Give a file that was written by torch.save(model.state_dict(), ...)."
    try:
        with warnings.catch_warnings(action="ignore"):
            state = torch.load(path, "cpu", weights_only=True)
    except OSError as error:
        raise RequestError(f"Cannot read {path}: {error.strerror}. {advice}") from None
    except pickle.UnpicklingError:
        raise RequestError(f"{path} is not plain weights, and nothing else is loaded. {advice}") from None
    except Exception:  # a damaged pickle fails in many ways
        raise RequestError(f"{path} is damaged, or is not from PyTorch. {advice}") from None
    if not isinstance(state, dict) or not all(isinstance(value, Tensor) for value in state.values()):
        raise RequestError(f"{path} does not hold weights by name. {advice}")
    tensors = {str(name).removeprefix("module."): tensor.float() for name, tensor in state.items()}
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise RequestError(
            f"Some weights in {path} are not finite. Give those of a run that did not diverge."
        )
    return tensors
