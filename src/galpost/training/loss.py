"""What training minimises."""

import torch
from torch import Tensor
from torch.nn import functional

from .architecture import Output
from .examples import Examples
from .likelihood import joint_log_likelihood, marginal_log_likelihoods
from .models import Model
from .multiscale import SMALLEST_CROP

_CROP_IN_RADII = 8.0
_CROP_WEIGHT = 2.0


def losses(model: Model, examples: Examples) -> tuple[Tensor, Tensor]:
    """Return each example's training loss, and the negative log probability of its labels alone."""
    output = model.network(examples.planes.float(), examples.features)
    fractions = tuple(axis.transform == "fraction" for axis in model.axes)
    surprise = -joint_log_likelihood(output.mixture, examples.targets, fractions)
    if output.scores is None:
        return surprise, surprise
    # The two radii and the axis ratio nearly determine each other. The joint term alone would spend the
    # mixture on tracing that thin sheet, so each marginal is scored too. The true posterior minimises both.
    marginals = -marginal_log_likelihoods(output.mixture, examples.targets, fractions).sum(1)
    scores = functional.binary_cross_entropy_with_logits(
        output.scores, examples.scores.nan_to_num(), reduction="none"
    )
    auxiliary = (scores * ~examples.scores.isnan()).sum(1) + _CROP_WEIGHT * _crop_error(
        model, output, examples
    )
    return surprise / 2 + marginals + auxiliary, surprise


def _crop_error(model: Model, output: Output, examples: Examples) -> Tensor:
    """A gentle pull towards a crop that fits the galaxy, without which the transformer is slow to start."""
    radius, fwhm = examples.condition("radius_pixels"), examples.condition("psf_fwhm_pixels")
    fitting = (_CROP_IN_RADII * torch.hypot(radius, fwhm / 2)).clamp(
        SMALLEST_CROP, model.network.settings.window
    )
    return (output.crop / fitting.nan_to_num(1.0)).log().square() * ~fitting.isnan()
