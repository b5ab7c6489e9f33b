import json
import math
import os
from dataclasses import replace

import fitsio
import numpy as np
import pytest
import torch
from scipy import stats

import galpost
from galpost.simulation.scenes import draw_scenes
from galpost.tables.reading import read_table
from galpost.tables.writers import write_table
from galpost.training.models import Model, load_model
from galpost.training.recipe import load_recipe
from galpost.training.vgg import reduced

NARROW = """
extends = "paper-high-vgg"
network = {width = 0.0625, pixels = 48, passes = 8, dropout = 0.01}
conditions = {stamp_pixels = [[48, 48]]}
training = {steps = 40, validation = 16, checks = 4, learning_rate = 1e-4, momentum = 0.9}
"""
LABELS = "object_id,file_name,bt,R_e,total_flux\n7,a.fits,0,1,100\n8,b.fits,0.2,2,1000\n9,c.fits,1,4,10000\n"


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("vgg") / "narrow.toml"
    path.write_text(NARROW)
    return path


def narrow(recipe, **changes):
    loaded = load_recipe(recipe)
    return Model.untrained(loaded.model_copy(update={"network": loaded.network.model_copy(update=changes)}))


def test_it_trains_and_predicts_whatever_the_order(recipe, tmp_path):
    galpost.train(recipe, tmp_path / "m.safetensors", device="cpu", progress=False)
    curve = load_model(tmp_path / "m.safetensors").history[0]["curve"]
    assert curve[-1]["training"] < curve[0]["training"]
    cutouts = [scene.cutout for scene in draw_scenes(load_recipe(recipe), 9, count=3)]
    others = [replace(cutouts[0], pixel_scale=0.396), replace(cutouts[0], zeropoint=22.5)]
    forwards, backwards = (
        galpost.predict(some, model=tmp_path / "m.safetensors") for some in (cutouts + others, cutouts[::-1])
    )
    assert np.array_equal(forwards["posterior"][:3], backwards["posterior"][::-1])
    assert ((backwards["bt_lo99"] > 0) & (backwards["bt_hi99"] < 1)).all()
    assert np.isnan(forwards["re_arcsec"][3:]).all()
    assert all("holds only for 0.168" in error for error in forwards["error"][3:])


@torch.no_grad()
def test_the_passes_scatter_as_pytorchs_own_dropout_does(recipe):
    network = narrow(recipe, passes=300).network
    planes = torch.randn(1, 1, 48, 48, generator=torch.Generator().manual_seed(0))
    ours = network.passes(network.transform(planes)[0][0])[0]
    torch.manual_seed(0)
    plain = network.train()(planes.expand(300, -1, -1, -1), torch.zeros(300, 0)).mixture.means[:, 0]
    assert (ours.std(0) / plain.std(0)).tolist() == pytest.approx([1] * 3, abs=0.2)
    assert ((ours.mean(0) - plain.mean(0)).abs() < 0.3 * plain.std(0)).all()


def test_the_reduction_keeps_the_moments_and_the_tails():
    rng = np.random.default_rng(0)
    means, widths = rng.exponential(2, (500, 3)) * [1, 0.3, 0.1], rng.lognormal(0, 0.3, (500, 3))
    parts = reduced(torch.tensor(means), torch.diag_embed(torch.tensor(widths**2)), 4)
    weights, middles, covariances = parts[0].exp().numpy(), parts[1].numpy(), parts[2].numpy()
    total = np.cov(middles.T, aweights=weights, ddof=0) + np.einsum("c,cij", weights, covariances)
    assert total == pytest.approx(np.cov(means.T, ddof=0) + np.diag((widths**2).mean(0)))
    grid = np.linspace(-5, 15, 100)[:, None]
    exact = stats.norm.cdf(grid, means[:, 0], widths[:, 0]).mean(1)
    assert (
        abs(stats.norm.cdf(grid, middles[:, 0], covariances[:, 0, 0] ** 0.5) @ weights - exact).max() < 0.01
    )


def test_an_imagenet_start_fills_the_layers_in_order(recipe, tmp_path):
    donor = narrow(recipe).network
    layers = [layer for layer in (*donor.features, *donor.classifier) if hasattr(layer, "weight")]
    names = [f"features.{i}" for i in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)]
    names += [f"classifier.{i}" for i in (0, 3, 6)]
    state = {
        f"{name}.{kind}": torch.full_like(parameter, index + 1)
        for index, (name, layer) in enumerate(zip(names, layers, strict=True))
        for kind, parameter in layer.named_parameters()
    }
    torch.save(state, tmp_path / "vgg16.pth")
    (tmp_path / "own.toml").write_text(f"extends = '{recipe}'\nnetwork = {{imagenet_weights = 'vgg16.pth'}}")
    network = Model.untrained(load_recipe(tmp_path / "own.toml")).network
    started = [layer for layer in (*network.features, *network.classifier) if hasattr(layer, "weight")]
    assert [round(layer.weight.mean().item()) for layer in started] == [*range(1, 16), 0]
    with pytest.raises(galpost.RequestError, match="torchvision"):
        narrow(tmp_path / "own.toml", width=0.125)


def test_a_recipe_can_change_its_parents_architecture(recipe, tmp_path):
    (tmp_path / "own.toml").write_text(f"extends = '{recipe}'\nnetwork = {{architecture = 'multiscale'}}")
    assert load_recipe(tmp_path / "own.toml").network == load_recipe("paper-high").network


def test_an_imported_checkpoint_gives_gampens_outputs(real_data, tmp_path):
    reference, state = json.loads((real_data / "gampen_parity.json").read_text()), {}
    for index, (name, shape) in enumerate(reference["shapes"].items()):
        scale = math.sqrt(2 / math.prod(shape[1:])) if name.endswith("weight") else 0.01
        state[name] = torch.from_numpy(np.random.default_rng(index).standard_normal(shape, "float32")).mul_(
            scale
        )
    state["fc_loc.2.weight"] *= 0.1
    state["fc_loc.2.bias"] += 0.7
    torch.save({f"module.{name}": tensor for name, tensor in state.items()}, tmp_path / "g.pt")
    del state
    (tmp_path / "train.csv").write_text(LABELS)
    model = tmp_path / "g.safetensors"
    galpost.import_gampen(tmp_path / "g.pt", model, scaling=tmp_path / "train.csv", dropout_rate=0)
    result = galpost.predict([real_data / case["file"] for case in reference["cases"]], model=model)
    for path in (model, tmp_path / "g.pt"):
        path.unlink()

    labels = np.log([[0.1 / 0.9, 1, 100], [0.2 / 0.8, 2, 1000], [0.6 / 0.4, 4, 10000]])
    posteriors = result.posteriors()
    for row, case in enumerate(reference["cases"]):
        factor = posteriors.factors[row, 0] / labels.std(0)[:, None]
        means = (posteriors.means[row, 0] - labels.mean(0)) / labels.std(0)
        outputs = [
            *means,
            *np.log(factor.diagonal() ** 2),
            *(factor / factor.diagonal())[np.tril_indices(3, -1)],
        ]
        assert outputs == pytest.approx(case["output"], abs=1e-3)
        assert result["crop_pixels"][row] / 96 == pytest.approx(case["crop"], abs=1e-3)


@pytest.fixture
def checkpoint(recipe, tmp_path):
    state = narrow(recipe).network.state_dict()
    named = {
        ("vgg." if name.startswith(("features", "classifier")) else "") + name: tensor
        for name, tensor in state.items()
        if not name.startswith("target")
    }
    torch.save(named, tmp_path / "g.pt")
    (tmp_path / "info.csv").write_text(LABELS)
    return tmp_path / "g.pt"


def imported(checkpoint, **options):
    options = {"scaling": checkpoint.parent / "info.csv", "dropout_rate": 0, "cutout_size": 48} | options
    galpost.import_gampen(checkpoint, checkpoint.with_suffix(".safetensors"), **options)
    return checkpoint.with_suffix(".safetensors")


def test_gampens_data_folders_and_splits_are_inputs(checkpoint, tmp_path):
    for name in ("cutouts", "splits"):
        (tmp_path / name).mkdir()
    for name, scene in zip("abc", draw_scenes(load_recipe("paper-high"), 0, count=3), strict=True):
        fitsio.write(tmp_path / "cutouts" / f"{name}.fits", scene.cutout.image[0])
    (tmp_path / "splits" / "slug-test.csv").write_text(LABELS.replace("7,a.fits,0,1,100\n", ""))
    options = {"model": imported(checkpoint), "pixel_scale": 0.168, "zeropoint": 27, "format": "gampen"}
    whole = galpost.predict(tmp_path, **options)
    split = galpost.predict(tmp_path / "splits" / "slug-test.csv", **options)
    assert whole.columns[:6] == [*LABELS.split()[0].split(","), "preds_R_e_asec_mean"]
    assert np.isfinite(whole["preds_total_mag_mode"]).all()
    assert np.array_equal(whole["preds_bt_mean"][1:], split["preds_bt_mean"])
    assert "no_psf" not in whole.flag_counts()


def test_transformed_labels_beat_the_plain_ones(checkpoint, tmp_path):
    labels = {
        "custom_logit_bt": [-1.0, 3.0],
        "bt": [0.1, 0.2],
        "ln_r": [0.0, 1.0],
        "total_flux": [1, math.e**6],
    }
    write_table(read_table(labels), tmp_path / "train.csv")
    network = load_model(
        imported(checkpoint, scaling=tmp_path / "train.csv", columns={"ln_R_e_asec": "ln_r"})
    ).network
    assert network.target_shift.tolist() == pytest.approx([1, 0.5, 3])
    assert network.target_scale.tolist() == pytest.approx([2, 0.5, 3])


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_bad_imports_are_refused(checkpoint, tmp_path):
    def refused(message, **options):
        with pytest.raises(galpost.RequestError, match=message):
            imported(checkpoint, **options)

    refused("45 to 48 pixels", cutout_size=None)
    refused("`dropout_rate`", dropout_rate=1)
    (tmp_path / "gap.csv").write_text(LABELS.replace(",2,", ",-99,"))
    refused("R_e", scaling=tmp_path / "gap.csv")
    torch.save(torch.load(checkpoint) | {"fc_loc.2.bias": torch.zeros(6)}, checkpoint)
    refused("vgg16_w_stn_oc_drp")
    checkpoint.write_bytes(checkpoint.read_bytes()[:5000])
    refused("damaged|Cannot read")
    torch.save({"weight": MakesFolder(tmp_path / "ran")}, checkpoint)
    refused("not plain weights")
    assert not (tmp_path / "ran").exists()
