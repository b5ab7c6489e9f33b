"""Labelled galaxies in the form that a network trains on, and the stream that supplies them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import threadpoolctl
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..core.errors import RequestError, RowError
from ..core.quantities import RE_MAJOR, log_units
from ..network.engines import to_network
from ..simulation.scenes import Scene
from .architecture import SCORES
from .models import Model

SceneSource = Callable[[int], Iterable[Scene]]
"""Gives the scenes of a numbered chunk: always the same ones, so that a run can be repeated and resumed."""

CONDITIONS = ("psf_fwhm_pixels", "signal_to_noise", "noise_correlation", "radius_pixels", "psf_error")


class Examples(NamedTuple):
    """Rows of network inputs and their labels, which are NaN where unknown.

    Attributes:
        targets: Latent values in the network's units.
        natural: The same in pixels and units of the noise, as the prior is stated.
        scores: The values of `SCORES`.
        conditions: The values of `CONDITIONS`.
        nucleus_prior: The probability of a nucleus among galaxies like this one.
    """

    planes: Tensor
    features: Tensor
    targets: Tensor
    natural: Tensor
    scores: Tensor
    conditions: Tensor
    nucleus_prior: Tensor

    @property
    def size(self) -> int:
        return len(self.planes)

    def condition(self, name: str) -> Tensor:
        return self.conditions[:, CONDITIONS.index(name)]

    def take(self, rows: Tensor | slice) -> "Examples":
        return Examples(*(part[rows] for part in self))

    def to(self, device: torch.device) -> "Examples":
        return Examples(*(part.to(device) for part in self))


def join(chunks: Iterable[Examples]) -> Examples:
    return Examples(*map(torch.cat, zip(*chunks, strict=True)))


def examples_from(model: Model, scenes: Iterable[Scene]) -> Examples:
    """Preprocess scenes, leaving out any that the network could not measure."""
    inputs, labels, scales = [], [], []
    for scene in scenes:
        try:
            inputs.append(model.network.prepare(scene.cutout))
        except RowError:
            continue
        radius = scene.truth.get(RE_MAJOR.name, math.nan) / scene.cutout.pixel_scale
        known = {**inputs[-1].readings._asdict(), "radius_pixels": radius, **dict.fromkeys(SCORES, math.nan)}
        known |= {"nucleus_prior": model.recipe.nucleus, "psf_error": scene.cutout.psf_uncertainty}
        known |= scene.truth
        names = (*(axis.name for axis in model.axes), *SCORES, *CONDITIONS, "nucleus_prior")
        if missing := [name for name in names if name not in known]:
            raise RequestError(
                f"There are no labels for the target {missing[0]}. Choose from {', '.join(scene.truth)}."
            )
        scales.append((scene.cutout.pixel_scale, inputs[-1].readings.noise))
        labels.append([known[name] for name in names])
    if not inputs:
        raise RequestError(
            "None of the training galaxies could be measured. Check the images' masks and sizes."
        )
    values, scores, conditions, priors = np.split(
        np.array(labels, float), np.cumsum([len(model.axes), len(SCORES), len(CONDITIONS)]), 1
    )
    with np.errstate(all="ignore"):
        targets = np.column_stack([axis.to_latent(values[:, index]) for index, axis in enumerate(model.axes)])
    targets[~np.isfinite(targets)] = np.nan
    targets, natural = (
        to_network(model.axes, targets, inputs),
        targets - log_units(model.axes, *np.array(scales).T),
    )
    return Examples(
        torch.from_numpy(np.stack([one.planes for one in inputs])).half(),
        torch.from_numpy(np.stack([one.features for one in inputs])),
        *(torch.from_numpy(part).float() for part in (targets, natural, scores, conditions, priors[:, 0])),
    )


@dataclass
class _Chunks(Dataset[Examples]):
    model: Model
    source: SceneSource

    def __getitem__(self, index: int) -> Examples:
        return examples_from(self.model, self.source(index))


def stream(model: Model, source: SceneSource, first: int, workers: int) -> Iterator[Examples]:
    """Yield chunk after chunk, in order, made by `workers` other processes or else by this one."""
    chunks = _Chunks(model, source)
    # Making one here raises any error plainly, and compiles the kernels once rather than in every worker.
    yield chunks[first]
    yield from DataLoader(
        chunks,
        batch_size=None,
        sampler=range(first + 1, 1 << 62),
        num_workers=workers,
        prefetch_factor=4 if workers else None,
        worker_init_fn=_set_up_worker,
        generator=torch.Generator(),
    )


def _set_up_worker(_: int) -> None:
    threadpoolctl.threadpool_limits(1)
    torch.set_flush_denormal(True)  # the far tails of spectra would slow some processors a hundredfold


def collect(chunks: Iterator[Examples], count: int) -> Examples:
    """Return the next `count` examples of a stream."""
    taken = [next(chunks)]
    while sum(chunk.size for chunk in taken) < count:
        taken.append(next(chunks))
    return join(taken).take(slice(count))


class Pool:
    """The most recent examples of a stream, kept on the training device so that each serves several times."""

    def __init__(self, chunks: Iterator[Examples], capacity: int, device: torch.device) -> None:
        self._chunks, self._capacity, self._device = chunks, capacity, device
        self._store: Examples | None = None
        self._order = torch.randperm(capacity, generator=torch.Generator().manual_seed(0)).to(device)
        self.received = self.chunks_taken = self._drawn = 0

    def draw(self, count: int, received: float) -> Examples:
        """Return the next examples of a shuffled sweep, once `received` have come from the stream in all.

        A sweep uses each as often as any other. Random draws would skip a third, and repeat others.
        """
        while self._store is None or self.received < received:
            chunk = next(self._chunks).take(slice(self._capacity)).to(self._device)
            if self._store is None:
                self._store = Examples(*(part.new_empty(self._capacity, *part.shape[1:]) for part in chunk))
            rows = (
                torch.arange(self.received, self.received + chunk.size, device=self._device) % self._capacity
            )
            for stored, part in zip(self._store, chunk, strict=True):
                stored[rows] = part
            self.received, self.chunks_taken = self.received + chunk.size, self.chunks_taken + 1
        turns = torch.arange(self._drawn, self._drawn + count, device=self._device) % self._capacity
        self._drawn += count
        return self._store.take(self._order[turns] % min(self.received, self._capacity))
