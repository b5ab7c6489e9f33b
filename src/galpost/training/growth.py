"""Starting a network from a trained one that has fewer features, targets or Gaussians."""

import torch
from torch import Tensor

from .architecture import Network
from .multiscale import Multiscale


def can_grow(network: Network, earlier: Network) -> bool:
    if not (isinstance(network, Multiscale) and isinstance(earlier, Multiscale)):
        return False
    shapes = [{name: one.shape for name, one in each.named_parameters()} for each in (network, earlier)]
    differ = {name for name in shapes[0] | shapes[1] if shapes[0].get(name) != shapes[1].get(name)}
    return (
        all(name.startswith(("head", "merge.weight", "localiser.0.weight")) for name in differ)
        and network.axes[: len(earlier.axes)] == earlier.axes
        and network.bands == earlier.bands
        and network.components >= earlier.components
        and len(network.feature_shift) >= len(earlier.feature_shift)
        and network.merge.out_features == earlier.merge.out_features
    )


@torch.no_grad()
def grow(network: Network, earlier: Network) -> None:
    """Make a freshly standardised network give the earlier one's posteriors, on the axes that they share.

    New features start with no weight, and new Gaussians as copies of the old ones.
    """
    assert isinstance(network, Multiscale)
    assert isinstance(earlier, Multiscale)
    own = network.state_dict()
    for name, tensor in earlier.state_dict().items():
        if tensor.shape == own[name].shape and not name.startswith("feature_"):
            own[name].copy_(tensor)
    count = len(earlier.axes)
    network.target_shift[:count], network.target_scale[:count] = earlier.target_shift, earlier.target_scale
    network.head_skip.weight[:count] = earlier.head_skip.weight

    for name, after in (("localiser.0", 0), ("merge", 1)):  # `after` inputs follow the features
        _take_layer(network, earlier, name, after)
    copied = torch.arange(network.components) % earlier.components
    for kind in ("weight", "bias"):
        new, old = (_head_parts(each, kind) for each in (network, earlier))
        for part, source in zip(new[:-1], old[:-1], strict=True):
            part[:, : source.shape[1], : source.shape[2]] = source[copied.to(source.device)]
        new[-1].copy_(old[-1])


def _take_layer(network: Multiscale, earlier: Multiscale, name: str, after: int) -> None:
    """Copy a layer that reads the features, making up for their new standardisation."""
    new, old = (each.get_submodule(name) for each in (network, earlier))
    weight, source = new.get_parameter("weight"), old.get_parameter("weight")
    total, count = len(network.feature_shift), len(earlier.feature_shift)
    shared = torch.arange(total).view(network.bands, -1)[:, : count // network.bands].flatten()
    before = source.shape[1] - count - after
    slopes = source[:, before : before + count] / earlier.feature_scale
    weight.zero_()
    weight[:, :before], weight[:, before + total :] = source[:, :before], source[:, before + count :]
    weight[:, before + shared] = slopes * network.feature_scale[shared]
    shift = network.feature_shift[shared] - earlier.feature_shift
    new.get_parameter("bias").copy_(old.get_parameter("bias") + slopes @ shift)


def _head_parts(network: Multiscale, kind: str) -> list[Tensor]:
    """Return views of the head's rows. All but the scores' have the axes (Gaussian, target, target)."""
    *parts, scores = network.head.get_parameter(kind).split(network.sizes)
    count = len(network.axes)
    shapes = ((count, 1), (1, 1), (count, 1), (count, count))
    return [part.unflatten(0, (-1, *shape)) for part, shape in zip(parts, shapes, strict=True)] + [scores]
