import numpy as np
import torch

from galpost.simulation.scenes import draw_scenes
from galpost.training.examples import examples_from
from galpost.training.growth import can_grow, grow
from galpost.training.models import Model
from galpost.training.recipe import load_recipe


def small(name, **changes):
    return Model.untrained(load_recipe(name).changed("network", channels=2, width=16, depth=1, **changes))


def test_a_grown_network_starts_with_the_earlier_ones_gaussians():
    earlier, later = small("ground"), small("default")
    outputs = []
    for seed, model in enumerate((earlier, later)):
        sample = examples_from(model, draw_scenes(load_recipe("ground"), seed, count=32))
        model.network.standardise(sample.features, sample.targets)
        model.network.feature_scale *= 100  # so that no feature is clipped
    assert can_grow(later.network, earlier.network)
    grow(later.network, earlier.network)
    for model in (earlier, later):
        sample = examples_from(model, draw_scenes(load_recipe("ground"), 5, count=4))
        with torch.no_grad():
            outputs.append(model.network(sample.planes.float(), sample.features).mixture)
    old, new = outputs
    np.testing.assert_allclose(new.means[:, :6, :5], old.means, atol=1e-4)
    np.testing.assert_allclose(new.covariances[:, :6, :5, :5], old.covariances, atol=1e-4)


def test_a_network_cannot_shrink_or_change_its_trunk():
    assert not can_grow(small("ground").network, small("default").network)
    assert not can_grow(small("default").network, Model.untrained(load_recipe("ground")).network)
