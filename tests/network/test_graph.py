"""The exported network against PyTorch's, and what works where there is no PyTorch."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import safetensors.numpy
import torch

import galpost
from galpost.commands.predictors import predictor_for
from galpost.core.quantities import STRUCTURE
from galpost.network.designs import MultiscaleSettings
from galpost.network.engines import GraphEngine
from galpost.network.graph import Program
from galpost.network.layers import Layer, silu
from galpost.network.model_file import BUNDLED, read_header
from galpost.simulation.scenes import draw_scenes
from galpost.training.architecture import Network
from galpost.training.export import trace
from galpost.training.models import Model, load_model
from galpost.training.recipe import load_recipe

FORMAT_1 = Path(__file__).parents[1] / "stored" / "model-1.safetensors"


def inputs_for(engine, count):
    return [engine.prepare(scene.cutout) for scene in draw_scenes(load_recipe("paper-high"), 3, count=count)]


@pytest.mark.parametrize("origin", ["bundled", "format 1", "default recipe"])
def test_the_graph_gives_what_pytorch_gives(origin, tmp_path):
    model, path = load_model(FORMAT_1 if origin == "format 1" else BUNDLED), BUNDLED
    if origin == "default recipe":
        model = Model.untrained(load_recipe("default").changed("network", channels=5, width=40, depth=1))
    if origin != "bundled":
        model.save(path := tmp_path / "m")
    inputs = inputs_for(model, 40)
    ours, theirs = GraphEngine(path).run(inputs), model.run(inputs)
    assert ours.keys() == theirs.keys()
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=2e-3, atol=2e-4, err_msg=name)


def test_no_output_depends_on_its_place_in_the_batch():
    engine = GraphEngine(BUNDLED)
    inputs = inputs_for(engine, 37)
    forwards, backwards, alone = engine.run(inputs), engine.run(inputs[::-1]), engine.run(inputs[:1])
    for name in forwards:
        np.testing.assert_array_equal(forwards[name], backwards[name][::-1], err_msg=name)
        np.testing.assert_array_equal(forwards[name][:1], alone[name], err_msg=name)


def test_a_model_of_format_2_is_run_by_pytorch(tmp_path):
    about = read_header(FORMAT_1).model_dump(mode="json") | {"format_version": 2}
    about["graph"] = [{}, ["crop"], [["Exp", ["x"], ["crop"], {}]], {}]
    safetensors.numpy.save_file(
        safetensors.numpy.load_file(FORMAT_1), tmp_path / "m", {"galpost": json.dumps(about)}
    )
    cutouts = [scene.cutout for scene in draw_scenes(load_recipe("paper-high"), 3, count=1)]
    ours, theirs = (predictor_for(path, "cpu").crops(cutouts) for path in (tmp_path / "m", FORMAT_1))
    assert ours == theirs


def test_the_file_holds_its_weights_once_in_half_precision():
    count = sum(parameter.numel() for parameter in load_model().network.parameters())
    assert BUNDLED.stat().st_size < 2.1 * count


def test_any_inputs_and_outputs_are_exported_by_name():
    class Result(NamedTuple):
        total: torch.Tensor
        absent: None

    class Other(Network):
        forward = crop = None

        def posterior(self, features, flux_unit):
            return Result(features[:, -2:] * self.target_scale - flux_unit[:, None], None)

    graph = trace(Other(MultiscaleSettings(), STRUCTURE[:2]), bands=1)
    assert (list(graph.inputs), list(graph.outputs)) == (["features", "flux_unit"], ["total"])
    ones = {name: np.ones((3, *shape), "f4") for name, shape in graph.inputs.items()}
    assert Program(graph, {"target_scale": np.array([3, 5], "f4")})(ones)["total"].tolist() == [[2, 4]] * 3

    Other.posterior = lambda self, features: Result(features.cumsum(1), None)
    with pytest.raises(NotImplementedError, match="cumsum"):
        trace(Other(MultiscaleSettings(), STRUCTURE[:2]), bands=1)


@pytest.mark.parametrize("seed", range(12))
def test_layers_of_any_shape_and_layout_give_what_pytorch_gives(seed):
    rng = np.random.default_rng(seed)
    count, channels, outputs = rng.integers(1, [30, 9, 70])
    window, stride, padding = rng.integers([1, 1, 0], [5, 4, 3], (2, 3)).T.tolist()
    order = rng.permutation(4)
    shape = np.array([count, channels, *rng.integers(4, 12, 2)])
    maps = rng.standard_normal(shape[order], "f4").transpose(order.argsort())
    weight, bias = rng.standard_normal((outputs, channels, *window), "f4"), rng.standard_normal(outputs, "f4")
    expected = torch.conv2d(*map(torch.tensor, (maps, weight, bias)), stride, padding)
    np.testing.assert_allclose(Layer(weight, bias).convolve(maps, stride, padding), expected, atol=3e-5)
    rows, matrix = maps[:, :, 0, 0], weight[:, :, 0, 0]
    np.testing.assert_allclose(Layer(matrix, None).linear(rows), rows @ matrix.T, atol=1e-5)
    for values in (maps * 40, maps[:, :, ::2], maps[..., ::-1]):
        expected = torch.nn.functional.silu(torch.tensor(values.copy()))
        np.testing.assert_allclose(silu(values), expected, rtol=1e-5, atol=1e-20)


def test_no_layer_reads_beyond_its_input():
    with pytest.raises(ValueError, match="takes 5 values"):
        Layer(np.ones((2, 5)), None).linear(np.ones((1, 4)))
    with pytest.raises(ValueError, match="does not suit its map"):
        Layer(np.ones((2, 1, 5, 5)), None).convolve(np.ones((1, 1, 2, 2)), [1, 1], [0, 0])


@pytest.mark.parametrize(
    "change",
    [
        lambda graph: graph[2][0].__setitem__(0, "load"),
        lambda graph: graph[2][0].__setitem__(0, "__class__"),
        lambda graph: graph[2][0][1].__setitem__(0, "other.bin"),
        lambda graph: graph[3].update(weights={"external_data": "other.bin"}),
        lambda graph: graph[2].pop(0),
    ],
)
def test_a_graph_that_needs_anything_beyond_its_file_is_refused(change, tmp_path):
    about = read_header(BUNDLED).model_dump(mode="json")
    change(about["graph"])
    safetensors.numpy.save_file(
        safetensors.numpy.load_file(BUNDLED), tmp_path / "m", {"galpost": json.dumps(about)}
    )
    with pytest.raises(galpost.RequestError, match=r"Cannot read the model .*graph"):
        galpost.predict("unread.csv", model=tmp_path / "m")


WITHOUT_PYTORCH = """
import sys
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
import galpost

survey = galpost.simulate("paper-high", "survey", count=2)
galpost.reweight(galpost.predict(survey), ["mag"])
galpost.crop(survey, "crops")
for name in galpost.__all__:
    getattr(galpost, name)
for call in (
    lambda: galpost.finetune(survey, "m"),
    lambda: galpost.predict(survey, device="cuda"),
    lambda: galpost.predict(survey, model=sys.argv[1]),
):
    try:
        call()
    except galpost.RequestError as error:
        print(error)
"""


def test_without_pytorch_it_measures_and_names_the_extra(tmp_path):
    command = [sys.executable, "-c", WITHOUT_PYTORCH, FORMAT_1]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed.count("pip install 'galpost[train]'") == 3
