"""The exported network against PyTorch's, and what works where there is no PyTorch."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import safetensors.numpy
import torch

import galpost
from galpost.core.quantities import STRUCTURE
from galpost.network.designs import MultiscaleSettings
from galpost.network.engines import GraphEngine
from galpost.network.graph import session_for
from galpost.network.model_file import BUNDLED, read_header
from galpost.simulation.scenes import draw_scenes
from galpost.training.architecture import Network
from galpost.training.export import trace
from galpost.training.models import load_model
from galpost.training.recipe import load_recipe

FORMAT_1 = Path(__file__).parents[1] / "stored" / "model-1.safetensors"


def inputs_for(engine, count):
    return [engine.prepare(scene.cutout) for scene in draw_scenes(load_recipe("paper-high"), 3, count=count)]


@pytest.mark.parametrize("saved_now", [False, True])
def test_the_graph_gives_what_pytorch_gives(saved_now, tmp_path):
    model, path = load_model(FORMAT_1 if saved_now else BUNDLED), BUNDLED
    if saved_now:
        model.save(path := tmp_path / "m")
    inputs = inputs_for(model, 40)
    ours, theirs = GraphEngine(path).run(inputs), model.run(inputs)
    assert ours.keys() == theirs.keys()
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=2e-3, atol=2e-4, err_msg=name)


def test_no_output_depends_on_its_place_in_the_batch():
    engine = GraphEngine(BUNDLED)
    inputs = inputs_for(engine, 37)
    forwards, backwards = engine.run(inputs), engine.run(inputs[::-1])
    for name in forwards:
        np.testing.assert_array_equal(forwards[name], backwards[name][::-1], err_msg=name)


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
    assert (list(graph.inputs), graph.outputs) == (["features", "flux_unit"], ["total"])
    ones = {name: np.ones(shape, "f4") for name, shape in graph.inputs.items()}
    (total,) = session_for(graph, {"target_scale": np.array([3, 5], "f4")}).run(None, ones)
    assert total[0].tolist() == [2, 4]


@pytest.mark.parametrize(
    "change",
    [
        lambda graph: graph[2][0].__setitem__(0, "com.microsoft.FusedGemm"),
        lambda graph: graph[2][0].__setitem__(0, "FusedGemm"),
        lambda graph: graph[2][0].append("com.microsoft"),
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


def test_without_pytorch_it_measures_names_the_extra_and_reports_to_nobody(tmp_path):
    environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    del environment["ORT_DISABLE_TELEMETRY"]
    command = [sys.executable, "-c", WITHOUT_PYTORCH, FORMAT_1]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert printed.count("pip install 'galpost[train]'") == 3
    assert not list(tmp_path.rglob("*onnxruntime*"))  # where its telemetry would keep an identifier
