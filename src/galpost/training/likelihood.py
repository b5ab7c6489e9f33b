"""A batch of Gaussian mixtures, and the likelihood of labels that may be partial."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class Mixture(NamedTuple):
    """Shapes ``(rows, components)``, ``(rows, components, axes)`` and ``(rows, components, axes, axes)``."""

    log_weights: Tensor
    means: Tensor
    covariances: Tensor


def joint_log_likelihood(
    mixture: Mixture, labels: Tensor, fractions: tuple[bool, ...], complete: bool = False
) -> Tensor:
    """Return the log probability of each row's labels, with those that are NaN marginalised out.

    Args:
        mixture: The posteriors.
        labels: Latent values, shape ``(rows, axes)``. Both may have further leading axes, which broadcast.
        fractions: Which axes are clipped to [0, 1]. A label at either end counts all the probability beyond.
        complete: No label is NaN, so that rows which share a mixture can share its conditioning too.
    """
    total, means, covariances = (part.double() for part in mixture)
    values = labels.nan_to_num().double()[..., None, :]
    known = labels.new_ones(len(fractions)) if complete else ~labels.isnan()[..., None, :]
    # Condition on one axis after another. A clipped label is no exact value, so fractions come last.
    for axis in sorted(range(len(fractions)), key=fractions.__getitem__):
        value, mean, column = values[..., axis], means[..., axis], covariances[..., axis]
        variance = column[..., axis].clamp(min=1e-10)
        total = total + known[..., axis] * _log_probability(value, mean, variance.sqrt(), fractions[axis])
        gain = column * (known[..., axis] / variance)[..., None]
        means = means + gain * (value - mean)[..., None]
        covariances = covariances - gain[..., :, None] * column[..., None, :]
    return total.logsumexp(-1).float()


def marginal_log_likelihoods(mixture: Mixture, labels: Tensor, fractions: tuple[bool, ...]) -> Tensor:
    """Return the log probability of each label on its own, shape ``(rows, axes)``; 0 where it is NaN."""
    values, widths = labels.nan_to_num()[:, None], mixture.covariances.diagonal(dim1=-2, dim2=-1).sqrt()
    parts = zip(values.unbind(-1), mixture.means.unbind(-1), widths.unbind(-1), fractions, strict=True)
    each = torch.stack([_log_probability(*part) for part in parts], -1)
    return (mixture.log_weights[..., None] + each).logsumexp(1) * ~labels.isnan()


def _log_probability(value: Tensor, mean: Tensor, width: Tensor, fraction: bool) -> Tensor:
    z = (value - mean) / width
    density = -0.5 * z * z - width.log() - 0.5 * math.log(2 * math.pi)
    if not fraction:
        return density
    # Double precision keeps the gradient finite far out in the tail.
    beyond = torch.special.log_ndtr(torch.where(value <= 0, z, -z).double().clamp(min=-1e3)).to(z.dtype)
    return torch.where((value <= 0) | (value >= 1), beyond, density)
