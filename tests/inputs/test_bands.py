"""Several bands, on one grid or many, and what else a cutout knows."""

from dataclasses import replace

import numpy as np
import pytest
from reading.galaxy import DEC, RA, SCALE, astropy_wcs, galaxy, read, read_all, wcs_cards, write, write_plain

from galpost import Images, RequestError
from galpost.core.band_names import check_model_bands

COARSE = 2 * SCALE / 3600


def two_grids(folder):
    turned = wcs_cards(18.3, 21.6, CD1_2=COARSE, CD2_1=COARSE)
    coarse = write(folder / "long.fits", (galaxy().image[::2, ::2], turned | {"MAGZERO": 25.0}))
    table = {"file_name_f150w": [write_plain(folder / "short.fits")], "file_name_f444w": [coarse]}
    return table | {"psf_fwhm_arcsec_f150w": [0.5], "psf_fwhm_arcsec_f444w": [0.7]}


def test_each_band_keeps_its_own_grid(tmp_path):
    table = two_grids(tmp_path) | {"ra": [RA + 1 / 3600], "dec": [DEC], "nucleus": ["yes"]}
    cutout = read(table, 20, bands=["F150W", "F444W"])
    assert (cutout.aligned, cutout.bands, cutout.image.shape) == (False, ("F150W", "F444W"), (1, 20, 20))
    short, long = cutout.per_band()
    assert (long.bands, long.zeropoint, long.image.shape, long.nucleus) == (("F444W",), 25, (1, 10, 10), True)
    assert (short.pixel_scale, long.pixel_scale) == pytest.approx((SCALE, 2 * SCALE))
    for band in (short, long, *cutout.wider(60).per_band()):
        sky = astropy_wcs(**band.wcs_cards).pixel_to_world_values(
            band.x + band.origin[0], band.y + band.origin[1]
        )
        assert sky == pytest.approx((RA + 1 / 3600, DEC), abs=1e-8)
    assert cutout.wider(60).other_grids[0].image.shape == (1, 30, 30)
    with pytest.raises(RequestError, match="one pixel grid"):
        check_model_bands([cutout], ["F150W", "F444W"])
    with pytest.raises(RequestError, match="pixel_scale_F444W"):
        read(table, bands=["F150W", "F444W"], pixel_scale=SCALE)


def test_without_a_wcs_grids_must_cover_the_same_sky(tmp_path):
    files = [write(tmp_path / f"{side}.fits", np.ones((side, side))) for side in (80, 40, 30)]
    table = {
        "file_name_a": files[:1],
        "pixel_scale_a": [0.1],
        "pixel_scale_b": [0.2],
        "x": [59.5],
        "y": [39.5],
    }
    _, coarse = read(table | {"file_name_b": files[1:2]}, bands=["a", "b"]).per_band()
    assert (coarse.x, coarse.y) == (29.5, 19.5)
    with pytest.raises(ValueError, match="same sky"):
        read(table | {"file_name_b": files[2:]}, bands=["a", "b"])


def test_real_nircam_channels_are_read_together(real_data):
    table = {"zeropoint": [28.0]}
    for band, scale in {"f150w": 0.02, "f444w": 0.04}.items():
        files = {"file_name": band, "sigma_file": f"{band}_err", "psf_file": f"{band.upper()}_hybrid"}
        table |= {f"{key}_{band}": [real_data / f"jwst/{name}.fits"] for key, name in files.items()}
        table[f"pixel_scale_{band}"] = [scale]
    short, long = read(table, bands=["f150w", "f444w"]).per_band()
    assert (short.x, short.y, long.x, long.y) == pytest.approx((100, 100, 50, 50))
    assert (len(short.psfs[0]), len(long.psfs[0]), long.pixel_scale) == (301, 151, 0.04)


def test_aligned_band_comes_back_in_its_own_units(tmp_path):
    table = {"file_name_g": [write_plain(tmp_path / "g.fits", 10 * galaxy().image, MAGZERO=29.5)]}
    cutout = read(table | {"file_name_r": [write_plain(tmp_path / "r.fits")]}, 30, bands=["r", "g"])
    assert cutout.zeropoints == (27, 29.5)
    _, green = cutout.wider(100).per_band()
    assert (green.zeropoint, green.bands) == (29.5, ("g",))
    np.testing.assert_allclose(green.image[0], 10 * galaxy().image, rtol=1e-6)


def test_swapped_bands_are_refused(tmp_path):
    g, i = (write_plain(tmp_path / f"{name}.fits", FILTER=name) for name in ("HSC-G", "HSC-I2"))
    with pytest.raises(RequestError, match="band i, but its header says HSC-G"):
        read({"file_name_i": [g], "file_name_g": [i]}, bands=["i", "g"])
    with pytest.raises(RequestError, match="band r, but its header says HSC-G"):
        read({"file_name_i": [i], "file_name_r": [g]}, bands=["i", "r"])
    blank = {f"file_name_{band}": [write_plain(tmp_path / f"7_{own}.fits")] for band, own in ("ig", "gi")}
    with pytest.raises(RequestError, match="band i, but its name says g"):
        read(blank, bands=["i", "g"])
    cutout = read({"file_name_i": [i], "file_name_g": [g]}, bands=["g", "i"])
    check_model_bands([cutout], ["HSC-G", "HSC-I"])
    with pytest.raises(RequestError, match=r"Give `bands=\['i', 'g'\]`"):
        check_model_bands([cutout], ["i", "g"])


def test_numbers_choose_the_layers_of_an_array():
    cube = Images(np.arange(1.0, 3).reshape(1, 2, 1, 1) * np.ones((9, 9)), pixel_scale=1)
    assert read(cube, bands=["1", "0"]).image[:, 0, 0].tolist() == [2, 1]


@pytest.mark.parametrize("as_cutout", [False, True])
def test_wider_reads_more_only_where_there_is_more_and_keeps_what_was_changed(as_cutout):
    source = Images(galaxy().image, x=20, y=70, pixel_scale=SCALE)
    small = replace(read(read(source) if as_cutout else source, 16), psf_error=0.03)
    wide = small.wider(40)
    np.testing.assert_array_equal(wide.image[0], galaxy().image[50:, :40])
    assert (wide.x, wide.y, wide.origin, wide.psf_error) == (20, 20, (0, 50), 0.03)
    whole, injected = wide.wider(4096), replace(small, image=small.image + 1)
    assert whole.image.shape == (1, 81, 81)
    assert (whole.wider(5000) is whole, wide.wider(16) is wide, injected.wider(40) is injected) == (True,) * 3


def test_nucleus_and_psf_error_come_from_options_columns_and_arrays(tmp_path):
    def stated(source, **options):
        return [(cutout.nucleus, cutout.psf_error) for cutout in read_all(source, **options)]

    table = {"file_name": [write_plain(tmp_path / "a.fits")] * 3}
    table |= {"nucleus": ["True", "0", None], "psf_error": [0.0, None, 0.04]}
    assert stated(table) == [(True, 0), (False, None), (False, 0.04)]
    assert stated(table, nucleus=False, psf_error=0.02) == [(False, 0.02)] * 3
    images = Images([galaxy().image] * 2, nucleus=[False, True], psf_error=0.1, pixel_scale=SCALE)
    assert stated(images) == [(False, 0.1), (True, 0.1)]
    with pytest.raises(RequestError, match="fraction"):
        stated(table, psf_error=2)
