"""Crops and GaMPEN's formats, with the bundled model."""

import ast

import fitsio
import numpy as np
import pytest
from astropy.wcs import WCS
from scipy import stats
from typer.testing import CliRunner

import galpost
from galpost.catalog.gampen_files import skew_and_kurtosis
from galpost.cli import app
from galpost.core.mixtures import Mixtures
from galpost.core.quantities import FLUX
from galpost.inputs.targets import open_targets
from galpost.tables.reading import read_table

STEMS = {"re_arcsec": "R_e_asec", "flux": "total_flux_adus", "bt": "bt", "mag": "total_mag"}


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return galpost.simulate("paper-low", tmp_path_factory.mktemp("survey"), count=64)


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code


def test_the_retained_fraction_rises_with_the_radius(survey, tmp_path):
    assert command("crop", survey, "-o", tmp_path) == 0
    crops, truth = read_table(tmp_path / "catalog.csv"), read_table(survey.with_name("truth.csv"))
    assert stats.spearmanr(crops["s"], truth["re_arcsec"]).statistic > 0.8
    sides = [len(fitsio.read(tmp_path / name)) for name in crops["file_name"].to_pylist()]
    assert sides == pytest.approx(239 * crops["s"].to_numpy(), abs=1)
    written = ["catalog.csv", "cutouts", "examples.png", "extremes.png"]
    assert sorted(path.name for path in tmp_path.iterdir()) == written
    with pytest.raises(galpost.RequestError, match="`overwrite=True`"):
        galpost.crop(survey, tmp_path)
    with pytest.raises(galpost.RequestError, match="could replace the input"):
        galpost.crop(survey, survey.parent, overwrite=True)
    assert survey.exists()


def test_crops_keep_their_pixels_and_their_place_on_the_sky(survey, tmp_path):
    header = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 10.0, "CRVAL2": 60.0, "MAGZERO": 27.0}
    header |= {"CRPIX1": -900.0, "CRPIX2": 40.0, "CD1_2": 0.168 / 3600, "CD2_1": 0.168 / 3600}
    image = np.hstack([fitsio.read(survey.parent / "cutouts" / f"{number}.fits") for number in range(3)])
    fitsio.write(tmp_path / "field.fits", image, header=header)
    fitsio.write(tmp_path / "rms.fits", np.full_like(image, 0.04))
    (tmp_path / "in.csv").write_text(
        "object_id,file_name,sigma_file,psf_file,x,y\n"
        + "".join(
            f"{name},field.fits,rms.fits,{survey.parent}/psfs/0-0.fits,{x},119\n"
            for name, x in (("../up", 358), ("same", 597), ("same", 2), ("off", 9999))
        )
    )
    crops = galpost.crop(tmp_path / "in.csv", tmp_path / "out")
    assert crops["flags"].tolist() == ["", "", "edge", "outside_image"]
    assert len(list((tmp_path / "out" / "cutouts").iterdir())) == 3
    targets = open_targets(tmp_path / "out" / "catalog.csv", {})
    for row, x in zip(targets.rows(), (358, 597, 2), strict=False):
        back = targets.reader.read(row, 256)
        assert back.image[0, int(back.y), int(back.x)] == image[119, x]
        assert (back.sigma.mean(), len(back.psfs), back.zeropoint) == pytest.approx((0.04, 1, 27))
        here = WCS(back.wcs_cards).pixel_to_world_values(back.x, back.y)
        assert np.allclose(here, WCS(header).pixel_to_world_values(x, 119), 0, 1e-9)
    galpost.crop_galleries(crops, tmp_path / "out")
    assert (tmp_path / "out" / "extremes.png").exists()


def test_gampens_formats_describe_the_same_posteriors(survey, tmp_path):
    own, output = galpost.predict(survey), tmp_path / "summary.csv"
    assert command("predict", survey, "-o", output, "--format", "gampen", "--pdf-dir", tmp_path / "pdfs") == 0
    summary = read_table(output).to_pylist()
    assert sum(name.startswith("preds_") for name in summary[0]) == 36
    for index, row in enumerate(summary[:8]):
        draws = own.posterior(index).samples(200_000)
        table = np.load(tmp_path / "pdfs" / f"{index}.npy")
        assert table.shape == (8, 1000)
        for (name, stem), grid, density in zip(STEMS.items(), table[:4], table[4:], strict=True):
            assert row[f"preds_{stem}_mode"] == pytest.approx(own[f"{name}_mode"][index])
            interval = (own[f"{name}_lo95"][index], own[f"{name}_hi95"][index])
            assert ast.literal_eval(row[f"preds_{stem}_twosig_ci"]) == interval
            assert np.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)
            mean = np.average(grid, weights=density * np.r_[0.5, np.ones(998), 0.5])
            assert mean == pytest.approx(draws[name].mean(), abs=0.05 * draws[name].std() + 3e-4)
    with pytest.raises(galpost.RequestError, match="`overwrite=True`"):
        galpost.predict(survey, pdf_dir=tmp_path / "pdfs")


def test_skew_and_kurtosis_match_the_log_normal_law():
    posterior = Mixtures(
        (FLUX,), np.ones((1, 1)), np.full((1, 1, 1), -20.0), np.full((1, 1, 1, 1), 0.6), np.zeros(1)
    )
    assert np.ravel(list(skew_and_kurtosis(posterior, "flux").values())) == pytest.approx(
        np.ravel(stats.lognorm(0.6).stats("sk")), rel=1e-4
    )
    assert np.ravel(list(skew_and_kurtosis(posterior, "mag").values())) == pytest.approx([0, 0], abs=1e-6)
