import numpy as np
import pytest
from reading.galaxy import read_all

import galpost
from galpost import RequestError
from galpost.tables.reading import read_table


def test_every_real_image_and_table_is_read_or_refused_with_a_reason(real_data):
    refused = {}
    for path in real_data.rglob("*"):
        if path.parent.name == "tables":
            assert len(read_table(path)) >= 5
        elif path.suffix == ".csv":
            assert len(read_table(path)) == len(path.read_text().splitlines()) - 1
        elif path.suffix in (".fits", ".npy"):
            try:
                assert read_all(path, pixel_scale=0.2)[0].image.any()
            except RequestError as error:
                refused[path] = str(error)
    assert {path.parent.name for path in refused} == {"galfit"}
    assert all("`hdu`" in error for error in refused.values())
    assert all(read_all(path, hdu=1, pixel_scale=0.1) for path in refused)


def test_euclid_lens_is_measured_from_its_file_alone(real_data):
    result = galpost.predict(real_data / "euclid")
    (cutout,) = read_all(real_data / "euclid")
    inside = np.hypot(*np.indices((100, 100)) - 49.5) < result["re_arcsec"][0] / cutout.pixel_scale
    assert cutout.image[0][inside].sum() == pytest.approx(result["flux"][0] / 2, rel=0.25)
    assert not {"no_psf", "no_zeropoint"} & set(result["flags"][0].split(","))


def test_sdss_frame_and_its_psfield_give_the_coadds_magnitudes(real_data):
    folder = real_data / "sdss-frame"
    table = read_table(folder / "coadd.csv").to_pandas().query("16 < mag < 19.5")
    table["file_name"] = str(next(folder.glob("frame-*.fits.bz2")))
    result = galpost.predict(table, psf_file=next(folder.glob("psField*")), psf_error=0, workers=1)
    offsets, is_star = result["mag"] - table["mag"].to_numpy(), table["star"].to_numpy() == 1
    assert np.median(np.abs(offsets[is_star])) < 0.04
    assert np.median(np.abs(offsets[~is_star])) < 0.1
