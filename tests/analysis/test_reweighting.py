import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import galpost
from galpost.network.model_file import BUNDLED
from galpost.simulation.scenes import draw_scenes
from galpost.tables.reading import read_table
from galpost.tables.rows import with_provenance
from galpost.tables.writers import write_table
from galpost.training.models import load_model
from galpost.training.recipe import load_recipe

SECOND_MODEL = "55c4dd761bc2e49b4a377eb82be1f831da75521eafa7f03cfbb0e387c404ac7c"
FIRST_MODEL = "4a022c9e204a7c2cabe5437465be931a562fe38586c76969e3524fa6f28e83bd"


@pytest.fixture(scope="module")
def catalog():
    return galpost.predict([scene.cutout for scene in draw_scenes(load_recipe("paper-high"), 5, count=3)])


def made_by(catalog, digest):
    about = {key: value for key, value in catalog.provenance.items() if key != "prior"}
    schema = with_provenance(catalog.table.schema, about | {"model_sha256": digest})
    return galpost.Catalog(catalog.table.replace_schema_metadata(schema.metadata))


def test_each_row_has_the_prior_of_its_own_image(catalog):
    sample = galpost.reweight(catalog, ["bt", "mag"], count=20)
    for row in range(len(catalog)):
        prior = galpost.prior(
            pixel_scale=catalog["arcsec_per_pixel"][row],
            sky_noise=catalog["sky_noise"][row],
            psf_fwhm_pixels=catalog["psf_fwhm_pixels"][row],
            zeropoint=27,
        )
        expected = prior.log_density({name: sample.draws[name][row] for name in ("bt", "mag")})
        np.testing.assert_allclose(sample.log_prior[row], expected, atol=1e-4)


@pytest.mark.parametrize("blank", [[True, False, True], [True]])
def test_unmeasured_rows_get_nan_however_many_the_draws(blank):
    cutout = next(draw_scenes(load_recipe("paper-high"), 5, count=1)).cutout
    cutouts = [replace(cutout, object_id=str(row), mask=cutout.mask | hide) for row, hide in enumerate(blank)]
    sample = galpost.reweight(galpost.predict(cutouts), ["mag"], count=9000)
    assert np.isnan(sample.log_prior).all(1).tolist() == blank
    assert np.isfinite(sample.log_prior).all(1).tolist() == [not hide for hide in blank]


def test_a_catalogue_of_an_earlier_bundled_model_keeps_that_models_prior():
    catalog = galpost.read_catalog(Path(__file__).parents[1] / "stored/format-1/predict.parquet")
    assert list(json.loads(BUNDLED.with_name("former_priors.json").read_text())) == [
        FIRST_MODEL,
        SECOND_MODEL,
    ]
    now, then = (
        galpost.reweight(made_by(catalog, one), ["mag"], count=20) for one in (SECOND_MODEL, FIRST_MODEL)
    )
    assert 1e-3 < np.nanmax(abs(now.log_prior - then.log_prior)) < 2
    with pytest.raises(galpost.RequestError, match="not made by this"):
        galpost.reweight(made_by(catalog, "0" * 64), ["mag"])


@pytest.mark.parametrize("suffix", ["parquet", "fits", "ecsv"])
def test_a_stored_catalogue_carries_its_prior(catalog, tmp_path, suffix):
    path = tmp_path / f"c.{suffix}"
    galpost.predict([scene.cutout for scene in draw_scenes(load_recipe("paper-high"), 5, count=3)], path)
    stored = galpost.read_catalog(path)
    assert stored.provenance["prior"] == catalog.provenance["prior"]
    here, there = (galpost.reweight(one, ["mag"], count=5).log_prior for one in (catalog, stored))
    np.testing.assert_allclose(here, there, atol=1e-4)


def test_each_row_is_reweighted_by_the_prior_of_its_own_model(tmp_path):
    other = load_model(BUNDLED)
    other.prior = [value * 1.2 for value in other.prior]
    other.save(tmp_path / "other.safetensors")
    models = {"i": BUNDLED, "g": tmp_path / "other.safetensors"}
    source = galpost.simulate("paper-high", tmp_path / "set", count=3)
    write_table(read_table(source).append_column("morphology", [["g", "i", "z"]]), source, overwrite=True)
    mixed = galpost.predict(source, tmp_path / "mixed.fits", model=models, model_column="morphology")
    found = galpost.reweight(mixed, ["mag"], count=5).log_prior
    i, g = (
        galpost.reweight(galpost.predict(source, model=m), ["mag"], count=5).log_prior
        for m in models.values()
    )
    assert abs(i - g).max() > 0.01
    np.testing.assert_allclose(found, [g[0], i[1], [np.nan] * 5], atol=1e-4)


def test_reweighting_and_recipes_load_without_pytorch():
    code = (
        "import sys, galpost, galpost.training.recipe; galpost.reweight, galpost.inject; print(*sys.modules)"
    )
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
