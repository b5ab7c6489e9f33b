from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from galpost.core import psf_widths
from galpost.core.cutout import Cutout, FinePsf
from galpost.inputs.cutout_files import cutout_fields, write_cutout
from galpost.inputs.targets import open_targets
from galpost.tables.writers import write_table

CARDS = {
    "CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150.1, "CRVAL2": -2.2,
    "CRPIX1": 4000.5, "CRPIX2": -310, "CD1_1": -4e-5, "CD1_2": 2e-5, "CD2_1": 2e-5, "CD2_2": 4e-5,
}  # fmt: skip


def example(bands=1, **changes):
    rng, shape = np.random.default_rng(bands), (bands, 30, 41)
    cutout = Cutout(
        image=rng.normal(0, 1e-9, shape).astype(np.float32),
        mask=rng.random(shape) < 0.1,
        sigma=rng.uniform(1, 2, shape).astype(np.float32),
        psfs=tuple(psf_widths.moffat(3.0 + band) for band in range(bands)),
        x=20.25,
        y=11.5,
        pixel_scale=0.2,
        zeropoint=31.4,
        stem="one",
    )
    return replace(cutout, **changes)


def read_back(cutout, folder, bands=()):
    row = write_cutout(cutout, folder, bands)
    write_table(pa.Table.from_pylist([row], pa.schema(cutout_fields(bands))), folder / "in.csv", False)
    targets = open_targets(folder / "in.csv", {"bands": bands})
    return targets.reader.read(next(targets.rows()), 256)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"sigma": None, "psfs": None, "zeropoint": None},
        {"psf_from_fwhm": True, "zeropoint": 0.0},
        {"wcs_cards": CARDS, "origin": (100, 7), "psf_error": 0.03},
    ],
)
@pytest.mark.parametrize("bands", [(), ("g", "R/..")])
def test_the_reader_takes_a_cutout_back(tmp_path, changes, bands):
    cutout = example(len(bands) or 1, **changes)
    back, good = read_back(cutout, tmp_path, bands), ~cutout.mask
    assert np.array_equal(back.mask, cutout.mask)
    assert np.array_equal(back.image[good], cutout.image[good])
    assert (
        back.sigma is None if cutout.sigma is None else np.array_equal(back.sigma[good], cutout.sigma[good])
    )
    for name in ("x", "y", "pixel_scale", "zeropoint", "psf_from_fwhm"):
        assert getattr(back, name) == getattr(cutout, name)
    assert cutout.psf_from_fwhm or back.psf_error == cutout.psf_error
    widths = [[psf_widths.fwhm(psf) for psf in one.psfs or ()] for one in (back, cutout)]
    assert widths[0] == pytest.approx(widths[1], rel=0.01 if cutout.psf_from_fwhm else 1e-5)


def test_astropy_accepts_the_file_and_finds_the_same_sky(tmp_path):
    row = write_cutout(example(wcs_cards=CARDS, origin=(100, 7)), tmp_path)
    with fits.open(tmp_path / row["file_name"]) as hdus:
        hdus.verify("exception")
        assert [hdu.name for hdu in hdus] == ["IMAGE", "SIGMA", "MASK", "PSF"]
        here = WCS(hdus[0].header).pixel_to_world_values(3, 4)
    assert np.allclose(here, WCS(fits.Header(CARDS)).pixel_to_world_values(103, 11), 0, 1e-10)


def test_fine_psf_is_written_as_it_came(tmp_path):
    fine = FinePsf(psf_widths.moffat(6.0), 2.0)
    (back,) = read_back(example(fine_psfs=(fine,)), tmp_path).fine_psfs
    assert back.oversampling == 2
    np.testing.assert_allclose(back.pixels, fine.pixels, rtol=1e-6)
