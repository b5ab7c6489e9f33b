"""The joint posteriors of many galaxies, as arrays."""

from dataclasses import dataclass, replace

import numpy as np

from . import marginals
from .errors import RequestError
from .quantities import FLUX, LEVELS, MAG, MAGNITUDES_PER_LOG_FLUX, RE, RE_MAJOR, Quantity, reported

_STATISTICS = ("", "_mode", "_mean", "_std", *(f"_{end}{key}" for key in LEVELS for end in ("lo", "hi")))


def summary_names(quantity: Quantity) -> list[str]:
    """Return the catalogue's columns for one quantity, in order."""
    suffixes = (*_STATISTICS, "_p0", "_p1") if quantity.transform == "fraction" else _STATISTICS
    return [quantity.name + suffix for suffix in suffixes]


def packed_size(components: int, dimensions: int) -> int:
    """Return how many numbers `Mixtures.pack` gives for each galaxy."""
    return 1 + components * (1 + dimensions + dimensions * (dimensions + 1) // 2)


@dataclass(frozen=True)
class Mixtures:
    """For each galaxy, a mixture of full-covariance Gaussians on the latent axes of some quantities.

    Attributes:
        axes: The quantities, in the order of the last array axis.
        weights: Shape ``(rows, components)``, each row summing to 1.
        means: Shape ``(rows, components, axes)``, in arcseconds and image units before the transform.
        factors: Lower Cholesky factors of the covariances, shape ``(rows, components, axes, axes)``.
        zeropoints: Shape ``(rows,)``; NaN where unknown.
    """

    axes: tuple[Quantity, ...]
    weights: np.ndarray
    means: np.ndarray
    factors: np.ndarray
    zeropoints: np.ndarray

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: slice | np.ndarray) -> "Mixtures":
        arrays = (self.weights, self.means, self.factors, self.zeropoints)
        return Mixtures(self.axes, *(array[rows] for array in arrays))

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        return reported(self.axes)

    def quantity(self, name: str) -> Quantity:
        known = {quantity.name: quantity for quantity in self.quantities}
        if name not in known:
            raise RequestError(f"There is no quantity {name!r}. Choose from {', '.join(known)}.")
        return known[name]

    def marginal(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the weights, means and widths of the mixtures on one quantity's latent axis."""
        names = [axis.name for axis in self.axes]
        if self.quantity(name) is MAG and name not in names:
            weights, means, widths = self.marginal(FLUX.name)
            means = self.zeropoints[:, None] + MAGNITUDES_PER_LOG_FLUX * means
            return weights, means, -MAGNITUDES_PER_LOG_FLUX * widths
        axis = names.index(name)
        widths = np.linalg.norm(self.factors[:, :, axis].astype(float), axis=-1)
        return self.weights.astype(float), self.means[:, :, axis].astype(float), widths

    def probability_below(self, name: str, values: np.ndarray | float) -> np.ndarray:
        """Return P(quantity <= value) for one value, or one for each galaxy.

        For a fraction, 1 gives the probability of being below 1, without the point mass there.
        """
        with np.errstate(divide="ignore"):
            latent = self.quantity(name).to_latent(np.broadcast_to(values, len(self)).astype(float))
        return marginals.cumulative_probability(*self.marginal(name), latent.reshape(-1, 1))[:, 0]

    def summaries(self) -> dict[str, np.ndarray]:
        """Return every summary column of the catalogue."""
        columns: dict[str, np.ndarray] = {}
        levels = np.array(list(LEVELS.values()))
        for quantity in self.quantities:
            values = list(marginals.summarise(quantity, *self.marginal(quantity.name), levels).T)
            if quantity.transform == "fraction":
                below_0, below_1 = (self.probability_below(quantity.name, end) for end in (0, 1))
                values += [np.clip(below_0, 0, 1), np.clip(1 - below_1, 0, 1)]
            columns.update(zip(summary_names(quantity), values, strict=True))
        return columns

    def draw(self, row: int, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return `count` joint draws for one galaxy, by quantity."""
        cumulative = np.cumsum(self.weights[row], dtype=float)
        parts = np.searchsorted(cumulative[:-1], rng.random(count) * cumulative[-1])
        deviates = rng.standard_normal((count, len(self.axes)))
        latent = self.means[row, parts] + np.einsum("nij,nj->ni", self.factors[row, parts], deviates)
        draws = {axis.name: axis.from_latent(latent[:, index]) for index, axis in enumerate(self.axes)}
        if RE.name in draws and RE_MAJOR.name in draws:
            # The ellipse lies inside the circle of its semi-major axis, so it can never be the smaller.
            draws[RE_MAJOR.name] = np.maximum(draws[RE_MAJOR.name], draws[RE.name])
        if FLUX.name in draws:
            draws[MAG.name] = self.zeropoints[row] + MAGNITUDES_PER_LOG_FLUX * np.log(draws[FLUX.name])
        return draws

    def widened(self, factor: np.ndarray) -> "Mixtures":
        """Return the mixtures with each component stretched by `factor`, ``(axes,)`` or ``(rows, axes)``."""
        return replace(self, factors=self.factors * np.atleast_2d(factor)[:, None, :, None])

    def pack(self) -> np.ndarray:
        """Return a float32 row for each galaxy: its zero point, then each component's parameters."""
        lower = self.factors[(..., *np.tril_indices(len(self.axes)))]
        components = np.concatenate([self.weights[..., None], self.means, lower], axis=-1)
        flat = components.reshape(len(self), components.shape[1] * components.shape[2])
        return np.column_stack([self.zeropoints, flat]).astype(np.float32)

    @classmethod
    def unpack(cls, axes: tuple[Quantity, ...], packed: np.ndarray) -> "Mixtures":
        """Undo `pack`."""
        size = len(axes)
        per_component = packed_size(1, size) - 1
        components = packed[:, 1:].astype(float).reshape(len(packed), packed.shape[1] // per_component, -1)
        factors = np.zeros((*components.shape[:2], size, size))
        factors[(..., *np.tril_indices(size))] = components[..., 1 + size :]
        return cls(
            axes, components[..., 0], components[..., 1 : 1 + size], factors, packed[:, 0].astype(float)
        )
