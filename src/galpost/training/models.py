"""A trained network with all that is needed to use it, and the file that holds them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ..core.errors import RequestError
from ..core.mixtures import Mixtures
from ..core.quantities import Quantity, log_units
from ..files.atomic import atomic_path
from ..network.model_file import BUNDLED, FORMAT_VERSION, ModelName, opened
from ..network.preparation import Inputs
from ..network.widening import Widening
from .architecture import Network, Output
from .likelihood import Mixture
from .multiscale import Multiscale
from .recipe import Recipe, validated
from .vgg import Vgg

Result = TypeVar("Result")


@dataclass
class Model:
    """A network, the recipe that made it, and its calibration.

    Attributes:
        recipe: Its `limits` are the trained range.
        network: In evaluation mode, except while it is trained.
        widening: What makes its intervals cover.
        prior: The training galaxies' distribution, packed as `prior.fit_prior` gives it; None if unknown.
        history: One record for each stage of training or calibration.
    """

    recipe: Recipe
    network: Network
    widening: Widening = field(default_factory=Widening)
    history: list[dict[str, Any]] = field(default_factory=list)
    prior: list[float] | None = None

    @classmethod
    def untrained(cls, recipe: Recipe) -> "Model":
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(recipe.training.seed)
            network = build_network(recipe)
        if isinstance(network, Vgg) and network.settings.imagenet_weights:
            network.start_from(network.settings.imagenet_weights)
        return cls(recipe, network.eval())

    @property
    def axes(self) -> tuple[Quantity, ...]:
        return self.recipe.targets

    @property
    def device(self) -> torch.device:
        return self.network.target_shift.device

    def log_units(self, inputs: Sequence[Inputs]) -> np.ndarray:
        """Return what takes the network's latent values to physical ones, shape ``(rows, axes)``."""
        return log_units(self.axes, *np.array([(one.length_unit, one.flux_unit) for one in inputs]).T)

    def infer(self, planes: Tensor, features: Tensor) -> Output:
        """Run the network."""
        outputs = self._in_batches(self.network.posterior, planes, features)
        columns = [[*one.mixture, one.crop, *([] if one.scores is None else [one.scores])] for one in outputs]
        parts = [torch.cat(column)[: len(planes)].cpu() for column in zip(*columns, strict=True)]
        return Output(Mixture(*parts[:3]), parts[3], parts[4] if len(parts) > 4 else None)

    def crops(self, planes: Tensor, features: Tensor) -> Tensor:
        """Return the sides, in pixels, that the spatial transformer chooses."""
        return torch.cat(self._in_batches(self.network.crop, planes, features))[: len(planes)].cpu()

    def _in_batches(
        self, run: Callable[[Tensor, Tensor], Result], planes: Tensor, features: Tensor
    ) -> list[Result]:
        """Every batch is filled to one size, so rounding does not depend on a galaxy's company."""
        size, outputs = self.network.batch_size, []
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            for first in range(0, len(planes), size):
                rows = torch.arange(first, first + size).clamp(max=len(planes) - 1)
                batch = (part[rows].to(self.device, torch.float32) for part in (planes, features))
                outputs.append(run(*batch))
        return outputs

    def posteriors(self, output: Output, units: np.ndarray, zeropoints: np.ndarray) -> Mixtures:
        """Return posteriors in physical units, before any widening."""
        log_weights, means, covariances = (part.double().numpy() for part in output.mixture)
        factors = np.linalg.cholesky(covariances * (1 + 1e-6 * np.eye(len(self.axes))))
        return Mixtures(self.axes, np.exp(log_weights), means + units[:, None], factors, zeropoints)

    def save(self, path: Path) -> None:
        """Write one safetensors file. Matrices that half precision holds exactly are stored in it."""
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        tensors |= {
            name: t.half() for name, t in tensors.items() if t.ndim > 1 and torch.equal(t.half().float(), t)
        }
        about = {
            "format_version": FORMAT_VERSION,
            "recipe": self.recipe.model_dump(mode="json"),
            "widening": self.widening.model_dump(),
            "history": self.history,
            "prior": self.prior,
        }
        with atomic_path(path) as temporary:
            temporary.write_bytes(safetensors.torch.save(tensors, {"galpost": json.dumps(about)}))

    def round_weights(self) -> None:
        """Round the matrices to half precision, which halves the file."""
        for parameter in self.network.parameters():
            if parameter.ndim > 1:
                parameter.data = parameter.data.half().float()


def load_model(name: ModelName = None, device: str = "cpu") -> Model:
    """Read a model file; by default the bundled one. No code in it is run."""
    with opened(name) as (about, file):
        tensors = {key: torch.from_numpy(file.get_tensor(key)).float() for key in file.offset_keys()}
        recipe = validated(about["recipe"], f"The model {name or BUNDLED}")
        with torch.device("meta"):
            network = build_network(recipe)
        network.load_state_dict(tensors, assign=True)
        widening = Widening.model_validate(about["widening"])
        if any(len(row) != len(recipe.targets) for row in widening.factors):
            raise ValueError("its calibration is for other targets")
        if not all(np.isfinite(tensor.numpy()).all() for tensor in tensors.values()):
            raise ValueError("some of its numbers are not finite")
        history = list(about["history"])
    return Model(recipe, network.to(resolve_device(device)).eval(), widening, history, about.get("prior"))


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if name != "cpu" and not (
        kind == "cuda" and (index or "0") in map(str, range(torch.cuda.device_count()))
    ):
        raise RequestError(f"There is no device {name!r} here. Use cpu, or auto for CUDA where there is one.")
    return torch.device(name)


def build_network(recipe: Recipe) -> Network:
    if recipe.network.architecture == "vgg":
        return Vgg(recipe.network, len(recipe.targets), len(recipe.band), recipe.instrument)
    return Multiscale(recipe.network, len(recipe.targets), len(recipe.band))
