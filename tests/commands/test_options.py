"""Distances, a model for each row, and detection."""

import sys
from pathlib import Path

import fitsio
import numpy as np
import pytest
from astropy import units
from astropy.cosmology import Planck18
from astropy.wcs import WCS
from toys import PixelJob, ToyEstimator, make_input
from typer.testing import CliRunner

import galpost
from galpost import Catalog, Images, RequestError, fit, predict
from galpost.catalog.measure import MeasureJob
from galpost.cli import app
from galpost.cli.run_options import model_options
from galpost.commands.routing import for_each_model
from galpost.commands.runner import run
from galpost.field import tiling
from galpost.network.predictor import Predictor
from galpost.running import dispatch


def test_physical_sizes_follow_planck18(tmp_path):
    redshifts = [0.003, 0.5, 3.0, 0.5, -99, None]
    source = make_input(tmp_path, 6, redshift=redshifts, redshift_err=[0, None, -1, 0.05, 0, 0])
    catalog = Catalog(run(MeasureJob(ToyEstimator()), source, None))
    z = np.array(redshifts[:3])
    scale = Planck18.kpc_proper_per_arcmin(z).to_value(units.kpc / units.arcsec)
    for suffix in ("", "_lo68", "_hi95"):
        found, angles = catalog[f"re_major_kpc{suffix}"], catalog[f"re_major_arcsec{suffix}"]
        np.testing.assert_allclose(found[:3], angles[:3] * scale, rtol=1e-4)
    absolute = catalog["mag"][:3] - Planck18.distmod(z).value
    np.testing.assert_allclose(catalog["abs_mag_no_kcorr"][:3], absolute, atol=1e-3)
    draws = np.random.default_rng(0).normal([0.5, 0], [0.05, catalog["mag_std"][3]], (2000, 2))
    spread = np.std(Planck18.distmod(draws[:, 0]).value + draws[:, 1])
    assert catalog["abs_mag_no_kcorr_std"][3] == pytest.approx(spread, rel=0.05)
    assert np.isnan(catalog["re_kpc"][4:]).all()
    assert np.isfinite(catalog["re_arcsec"]).all()
    with pytest.raises(RequestError, match="zspec'` is not in the input"):
        run(MeasureJob(ToyEstimator()), source, None, redshift_column="zspec")


def test_each_row_gets_its_own_model(tmp_path):
    models = {"low": ToyEstimator(2.0, components=1), "high": ToyEstimator(0.5, components=3, window=9)}
    source = make_input(tmp_path, 6, z_bin=["high", "low", "low", "mid", "high", None])
    catalog = Catalog(run(for_each_model(MeasureJob, models, "z_bin"), source, tmp_path / "out.fits"))
    np.testing.assert_allclose(catalog["re_arcsec"], [0.5, 2, 2, np.nan, 0.5, np.nan], rtol=1e-3)
    assert list(catalog["flags"]) == ["faint", "", "", "no_model", "", "no_model"]
    assert catalog.posterior(1).median("re_arcsec") == catalog["re_arcsec"][1]
    assert catalog.provenance["models"]["low"]["radius"] == 2
    with pytest.raises(RequestError, match="bin'` is not in the input"):
        run(for_each_model(MeasureJob, models, "bin"), source, None)
    with pytest.raises(RequestError, match="give both"):
        for_each_model(MeasureJob, models, None)


def test_command_line_names_a_model_for_each_value():
    assert model_options(["a=b.safetensors"]) == {"model": Path("a=b.safetensors"), "model_column": None}
    assert model_options(["low=a", "high=b=c"], "bin")["model"] == {"low": Path("a"), "high": Path("b=c")}
    for texts in (["low=a", "low=b"], ["low=a", "b"]):
        with pytest.raises(RequestError, match="once"):
            model_options(texts, "bin")


@pytest.mark.parametrize("verb", [predict, fit])
def test_an_empty_centre_says_how_to_give_a_position(verb):
    images = [field([place], (128, 128)) for place in ((100, 30), (63.5, 63.5))]
    settings = {"pixel_scale": 0.2, "psf_fwhm_arcsec": 0.6, "zeropoint": 0}
    catalog = verb(Images(images), **settings)
    assert (catalog["flags"][0], catalog["error"][1]) == ("no_source", "")
    assert "ra and dec" in catalog["error"][0]
    assert np.isfinite(catalog["flux"]).tolist() == [False, True]
    forced = verb(Images(images[0], x=63.5, y=63.5), **settings)
    assert "no_source" in forced["flags"][0]
    assert "ra and dec" not in forced["error"][0]


def field(places, shape=(300, 500)):
    y, x = np.indices(shape)
    image = np.random.default_rng(1).normal(5, 1, shape)
    for column, row in places:
        image += 30 * np.exp(-((x - column) ** 2 + (y - row) ** 2) / 12)
    return (1e-9 * image).astype(np.float32)


def test_detection_finds_each_source_once_across_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(tiling, "TILE", 256)
    places = np.array([[30.2, 40.7], [254.9, 100.0], [256.2, 255.0], [400.0, 280.5], [480.0, 9.0]])
    header = {
        "CTYPE1": "RA---TAN",
        "CTYPE2": "DEC--TAN",
        "CRVAL1": 150,
        "CRVAL2": 2,
        "CRPIX1": 1,
        "CRPIX2": 1,
    }
    header |= {"CD1_1": -5e-5, "CD2_2": 5e-5}
    fitsio.write(tmp_path / "a.fits", field(places), header=header)
    fitsio.write(tmp_path / "b.fits", field([]), header=header)
    (tmp_path / "in.csv").write_text("file_name,note\na.fits,first\nb.fits,blank\nc.fits,absent\n")
    catalog = Catalog(run(PixelJob(), tmp_path / "in.csv", tmp_path / "out.parquet", detect=True))
    assert list(catalog["flags"]) == [""] * 5 + ["no_source", "unreadable"]
    assert list(catalog["note"]) == ["first"] * 5 + ["blank", "absent"]
    assert len(set(catalog["object_id"])) == 7
    order = np.argsort(catalog["x"])[:5]
    np.testing.assert_allclose(np.c_[catalog["x"], catalog["y"]][order], places, atol=0.3)
    ra, dec = WCS(header).pixel_to_world_values(*places.T)
    np.testing.assert_allclose(np.c_[catalog["ra"], catalog["dec"]][order], np.c_[ra, dec], atol=2e-5, rtol=0)
    assert (catalog["pixel"][:5] > 28e-9).all()


def test_detection_takes_arrays_but_not_positions(tmp_path):
    images = Images([field([(20, 30)], (64, 64)), field([(40, 9), (9, 50)], (64, 64))], pixel_scale=0.2)
    catalog = Catalog(run(PixelJob(), images, None, detect=True))
    assert list(catalog["object_id"]) == ["0_1", "1_1", "1_2"]
    assert (catalog["pixel"] > 28e-9).all()
    with pytest.raises(RequestError, match="not both"):
        run(PixelJob(), make_input(tmp_path, 2), None, detect=True)


def test_a_saturated_star_is_one_source_and_a_gap_is_none():
    rows, columns = np.mgrid[:200, :200]
    image = 2e4 * (1 + ((columns - 60) ** 2 + (rows - 70) ** 2) / 9) ** -2.5
    mask = (image > 300) | ((abs(rows - 70) < 2) & (abs(columns - 60) < 25))
    mask[130:, 110:] = mask[20:45, 150:180] = True
    image = image + np.random.default_rng(0).normal(size=image.shape)
    catalog = Catalog(run(PixelJob(), Images(image, mask=mask, pixel_scale=0.2), None, detect=True))
    np.testing.assert_allclose(np.c_[catalog["x"], catalog["y"]], [[60, 70]], atol=1.5)


@pytest.mark.parametrize(
    "words",
    [
        "simulate paper-high -o out --count {}",
        "inject input.csv -o out --per-image {}",
        "predict input.csv -o out.fits --samples {}",
        "predict input.csv -o out.fits --workers {}",
        "train paper-high -o out --workers {}",
        "sample input.csv -o out.csv --count 1 --seed -{}",
    ],
)
def test_an_absurd_number_is_refused_at_once(words, tmp_path, monkeypatch):
    monkeypatch.chdir(make_input(tmp_path, 2).parent)
    fault = CliRunner().invoke(app, words.format(10**14).split()).exception
    assert isinstance(fault, RequestError)
    assert words.split()[-2].strip("-").replace("-", "_") in str(fault)


def test_asking_for_more_rows_than_there_are_gives_them_all(tmp_path):
    source = make_input(tmp_path, 2, mag=[20.0, 21.0])
    assert len(galpost.sample(source, count=10**30)) == len(galpost.inspect(source, rows=10**30).rows) == 2


@pytest.mark.parametrize("verb", ["predict", "crop"])
def test_a_model_on_a_gpu_gets_few_workers(verb, tmp_path, monkeypatch):
    def start_pool(work, size):
        raise RequestError(f"{size} workers")

    module = sys.modules[getattr(galpost, verb).__module__]
    monkeypatch.setattr(module, "predictor_for", lambda model, device: Predictor(model, gpus=2))
    monkeypatch.setattr("loky.cpu_count", lambda: 64)
    for name, value in {"LocalPool": start_pool, "LONG_RUN_ROWS": 1, "_WORKER_BYTES": 1}.items():
        monkeypatch.setattr(dispatch, name, value)
    with pytest.raises(RequestError, match=r"^8 workers"):
        getattr(galpost, verb)(make_input(tmp_path, 2), tmp_path / "out.csv")
