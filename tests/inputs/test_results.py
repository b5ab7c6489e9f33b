"""Every form of input, through the estimators and the command."""

import csv
import subprocess
import sys

import numpy as np
import pytest
from reading.forms import LOSSLESS, LOSSY, build, clean
from reading.galaxy import NOISE, SCALE, SIDE, galaxy, read, read_all, write, write_hsc

import galpost

QUANTITIES = ("bt", "re_arcsec", "axis_ratio", "re_major_arcsec", "mag")
FORMS = {"clean": clean} | LOSSLESS | LOSSY


@pytest.fixture(scope="module")
def cutouts(tmp_path_factory):
    inputs = [build(form, tmp_path_factory.mktemp("form")) for form in FORMS.values()]
    return [read(source, **options) for source, options in inputs]


@pytest.mark.parametrize("method", ["predict", "fit"])
def test_no_form_moves_a_result(method, cutouts):
    catalog = getattr(galpost, method)(cutouts)
    shifts = np.max([np.abs(catalog[q] - catalog[q][0]) / catalog[f"{q}_std"][0] for q in QUANTITIES], axis=0)
    limits = [1 if name in LOSSY else 0.1 for name in FORMS]
    assert {name: s for name, s, limit in zip(FORMS, shifts, limits, strict=True) if not s <= limit} == {}
    widths = np.min([catalog[f"{q}_std"] / catalog[f"{q}_std"][0] for q in QUANTITIES], axis=0)
    assert all(width > 0.8 for name, width in zip(FORMS, widths, strict=True) if "wrong_noise_map" in name)


def run(*arguments):
    return subprocess.run([sys.executable, "-m", "galpost", *arguments], capture_output=True, text=True)


def test_command_keeps_ids_and_columns_and_agrees_with_the_api(tmp_path):
    write_hsc(tmp_path / "a.fits")
    psf = write(tmp_path / "psf.fits", galaxy().psf)
    rows = ["Name;File_Name;mag", "007;a.fits;21,5", "007;a.fits[1];", "=1+1;a.fits;3", "../x;absent.fits;4"]
    (tmp_path / "t.csv").write_text("\r\n".join(rows), "utf-8-sig")
    output = tmp_path / "out.csv"
    done = run("predict", tmp_path / "t.csv", "-o", output, "--psf-file", psf, "--column", "object_id=name")
    assert done.returncode == 0, done.stderr
    with output.open() as file:
        results = list(csv.DictReader(file))
    assert [row["object_id"] for row in results] == ["007", "007", "'=1+1", "../x"]
    assert [row["input_mag"] for row in results] == ["21.5", "", "3", "4"]
    assert "absent.fits" in results[3]["error"]
    planes = galaxy()
    images = galpost.Images(planes.image, psf=planes.psf, variance=planes.variance)
    expected = galpost.predict(images, pixel_scale=SCALE, zeropoint=27)["mag"][0]
    assert [float(row["mag"]) for row in results[:3]] == pytest.approx([expected] * 3, abs=1e-3)


def test_command_refuses_a_bad_request_in_one_line(tmp_path):
    done = run("inspect", write(tmp_path / "a.fits", galaxy().image))
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "--pixel-scale" in done.stderr


@pytest.mark.parametrize("method", ["predict", "fit"])
def test_empty_centre_asks_for_a_position(method):
    image = np.random.default_rng(0).normal(0, NOISE, (201, 201))
    image[:SIDE, :SIDE] = galaxy().image
    result = getattr(galpost, method)(galpost.Images(image, psf=galaxy().psf), pixel_scale=SCALE)
    assert "ra and dec" in result["error"][0]
    assert np.isnan(result["flux"][0])


def test_table_of_crops_gives_back_its_ids(tmp_path):
    ids = ["+02-15-003", "=A1", "'x", "007"]
    galpost.crop(galpost.Images([galaxy().image] * 4, object_id=ids), tmp_path / "crops", pixel_scale=SCALE)
    assert [cutout.object_id for cutout in read_all(tmp_path / "crops" / "catalog.csv")] == ids
