"""No output of any command replaces one of its inputs."""

import os
import shutil
from pathlib import Path

import fitsio
import numpy as np
import pytest
from hsc_server import Server
from typer.testing import CliRunner

import galpost
from galpost.cli import app

STORED = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "work"))
    for name in ("out/cutouts", "out/psfs", "arrays", "gampen/cutouts"):
        Path(name).mkdir(parents=True)
    shutil.copy("a.fits", "out/cutouts/a.fits")
    shutil.copy("a.fits", "gampen/cutouts/a.fits")
    shutil.copy("psf.fits", "out/psfs/0-0.fits")
    np.save("arrays/a.npy", fitsio.read("a.fits"))
    Path("link.fits").symlink_to("a.fits")
    Path("linked").symlink_to("out")
    os.link("a.fits", "twin.fits")
    files = {
        "in.csv": "file_name,psf_file\nb.fits,psf.fits\n"
        + "b.fits,psf.fits\n" * 40
        + " a.fits[0] ,psf.fits\n",
        "crops.csv": "object_id,file_name\nb,b.fits\na,out/cutouts/a.fits\n",
        "gampen/info.csv": "file_name\na.fits\n",
        "out/catalog.csv": "file_name,x,y\n../a.fits,15,15\n",
        "out/missing.csv": "ra,dec,redshift\n150,2,0.3\n",
        "out/truth.csv": "object_id,bt,sersic_n\n007,0.5,2\n",
        "truth.json": "object_id,bt\n007,0.5\n",
        "base.toml": 'extends = "paper-high"\n',
        "derived.toml": 'extends = "base.toml"\n',
        "query.csv": "SELECT 1",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    shutil.copy(Path(galpost.__file__).parent / "models" / "default.safetensors", "model.safetensors")
    return Path.cwd()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "predict a.fits -o a.fits",
        "predict a.fits[0] -o ./out/../a.fits",
        "predict a.fits -o link.fits",
        "predict link.fits -o a.fits",
        "predict a.fits -o twin.fits",
        "predict a.fits b.fits -o b.fits",
        "predict a.fits --psf-file psf.fits -o psf.fits",
        "predict in.csv -o in.csv",
        "predict in.csv -o a.fits",
        "predict out/cutouts -o linked/cutouts/a.fits",
        "predict gampen -o gampen/cutouts/a.fits",
        "predict arrays/a.npy --pixel-scale 0.168 -o new.csv --pdf-dir arrays",
        "fit in.csv -o psf.fits",
        "fit crops.csv -o new.csv --images linked/cutouts",
        "crop crops.csv -o out",
        "crop out/catalog.csv -o linked",
        "psf a.fits -o link.fits",
        "inject crops.csv -o out",
        "simulate paper-high -o out --psf-files out/psfs/*.fits",
        "sample in.csv --count 1 -o in.csv",
        "sample in.csv --count 1 --magnitude-column row -o a.fits",
        "tune derived.toml -o derived.toml",
        "tune derived.toml -o base.toml",
        "train derived.toml -o base.toml",
        "train paper-high --start model.safetensors -o model.safetensors",
        "finetune a.fits --inject --model model.safetensors -o model.safetensors",
        "calibrate a.fits --model model.safetensors -o model.safetensors",
        "export fit.parquet -o fit.parquet --columns bt",
        "compare fit.csv predict.csv --matches predict.csv",
        "evaluate predict.parquet --truth truth.json -o truth.html",
        "relation derive truth.json out/truth.csv -o truth.json",
        "relation apply out/truth.csv -o out/truth.csv",
        "hsc select --sql query.csv -o query.csv --server http://127.0.0.1:{port}",
        "hsc download out/missing.csv -o out --server http://127.0.0.1:{port}",
    ],
)
def test_no_option_lets_an_output_replace_an_input(folder, words):
    before, account = contents(folder), {"HSC_SSP_CAS_USERNAME": "a", "HSC_SSP_CAS_PASSWORD": "b"}
    with Server() as server:
        arguments = [*words.format(port=server.server_port).split(), "--overwrite"]
        result = CliRunner(env=account).invoke(app, arguments)
    assert "could replace the input" in str(result.exception)
    assert contents(folder) == before


def test_the_bundled_model_is_an_input(folder, monkeypatch):
    monkeypatch.setattr("galpost.network.model_file.BUNDLED", folder / "model.safetensors")
    with pytest.raises(galpost.RequestError, match="could replace the input"):
        galpost.finetune("a.fits", "model.safetensors", inject=True, overwrite=True, pixel_scale=0.168)


def test_training_spares_a_picture_named_after_the_model(folder):
    Path("m.safetensors.png").write_text("mine")
    with pytest.raises(galpost.RequestError, match=r"m\.safetensors\.png exists"):
        galpost.train("paper-high", "m.safetensors", minutes=0)
    assert Path("m.safetensors.png").read_text() == "mine"


def test_an_opened_catalogue_is_an_input(folder):
    with pytest.raises(galpost.RequestError, match="could replace the input"):
        galpost.export(galpost.read_catalog("fit.fits").select(["bt"]), "fit.fits", overwrite=True)


def test_earlier_outputs_beside_the_inputs_are_replaced(folder):
    for _ in range(2):
        assert len(galpost.predict("gampen/cutouts", "gampen/cutouts/result.csv", overwrite=True)) == 1
        assert len(galpost.crop("a.fits", ".", overwrite=True)) == 1
    assert len(galpost.predict("catalog.csv", "predict.fits", overwrite=True)) == 1
