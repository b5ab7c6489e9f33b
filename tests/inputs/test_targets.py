import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from reading.galaxy import DEC, FWHM, NOISE, RA, SCALE, galaxy, read_all, write, write_hsc, write_plain

from galpost import Images, RequestError, inspect
from galpost.inputs.targets import open_targets
from galpost.tables.writers import parquet


def column(source, name, **options):
    return [row[name] for row in open_targets(source, options).rows()]


def test_default_ids_are_file_names(tmp_path):
    a, b = write_hsc(tmp_path / "a.fits"), write_hsc(tmp_path / "b.fits")
    assert column([a, b, a], "object_id") == ["a.fits_1", "b.fits", "a.fits_3"]
    assert column({"object_id": ["01", None], "file_name": [a, b]}, "object_id") == ["01", "b.fits"]


def test_stems_are_safe_and_never_shared(tmp_path):
    rng = np.random.default_rng(0)
    ids = [
        "42",
        "J1000+02.5",
        "same",
        "same",
        "Case",
        "case",
        "../../up",
        "/etc/x",
        "..",
        "a\\b",
        "CON",
        "nul.x",
    ]
    ids += ["-rf", "a b", "a_b", "é", "e\u0301", "x" * 500, "same~3", "dot.", "a\nb", "42\n"]
    ids += ["".join(rng.choice(list("aA1._~/ "), 2)) for _ in range(300)]
    cutouts = read_all(Images(np.ones((3, 3)), x=[1] * len(ids), y=1, object_id=ids), pixel_scale=1)
    stems = [cutout.stem for cutout in cutouts]
    assert [cutout.object_id for cutout in cutouts] == ids
    assert stems[:4] == ["42", "J1000+02.5", "same~3", "same~4"]
    assert len({stem.lower() for stem in stems}) == len(ids)
    assert all(re.fullmatch(r"[\w+][\w.+~-]{0,119}", stem, re.ASCII) and stem[-1] != "." for stem in stems)
    assert not {"CON", "nul.x"} & set(stems)


def test_long_table_streams_in_even_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 7)
    ids = [*range(49), 0]
    table = pa.table({"file_name": [write_hsc(tmp_path / "a.fits").name] * 50, "object_id": ids})
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    targets = open_targets(tmp_path / "t.parquet", {})
    assert (len(targets), targets.schema.names) == (50, ["object_id", "file_name"])
    assert [len(batch) for batch in targets.batches(16)] == [16, 16, 16, 2]
    assert [c.stem for c in read_all(tmp_path / "t.parquet", 4)] == ["0~1", *map(str, ids[1:-1]), "0~50"]


def test_fingerprint_follows_rows_options_and_arrays(tmp_path):
    path, table = write_hsc(tmp_path / "a.fits"), tmp_path / "t.csv"

    def fingerprints():
        for rows in ("file_name\na.fits\n", "file_name\na.fits\na.fits\n"):
            table.write_text(rows)
            yield open_targets(table, {}).fingerprint
        yield open_targets(table, {"zeropoint": 20}).fingerprint
        for z in (1, 2):
            yield open_targets({"file_name": [path], "z": [z]}, {}).fingerprint
            yield open_targets(z * galaxy().image, {"pixel_scale": 1}).fingerprint

    assert len(set(fingerprints())) == 7
    assert list(fingerprints()) == list(fingerprints())


def test_gampen_folder_and_its_splits(tmp_path):
    for folder in ("cutouts", "splits"):
        (tmp_path / folder).mkdir()
    write_plain(tmp_path / "cutouts" / "1.fits")
    for name in ("info.csv", "splits/balanced-test.csv"):
        (tmp_path / name).write_text("object_id,file_name,R_e\n1,1.fits,0.5\n")
    for source in (tmp_path, tmp_path / "info.csv", tmp_path / "splits" / "balanced-test.csv"):
        np.testing.assert_array_equal(read_all([str(source)])[0].image[0], galaxy().image)


def test_files_in_a_folder_pair_up(tmp_path):
    (tmp_path / "arch-1-2").mkdir()
    cutouts = [f"arch-1-2/{line}-cutout-HSC-I-9813-pdr2_wide.fits" for line in (2, 3, 10)]
    psfs = [
        f"{line}-psf-calexp-pdr2_wide-HSC-I-9813-4,3-{ra}-{DEC}.fits"
        for line, ra in ((2, RA), (2, 9), (3, 9))
    ]
    for name in (*cutouts, "ngc1.fits", "grms.fits"):
        write_hsc(tmp_path / name)
    for name in (*psfs, "ngc1_psf.fits", "psf.fits"):
        write(tmp_path / name, galaxy().psf)
    write(tmp_path / "ngc1.weight.fits", galaxy().sigma)
    (tmp_path / "._ngc1.fits").write_text("left by macOS")
    assert column(tmp_path, "file_name") == [*cutouts, "grms.fits", "ngc1.fits"]
    assert column(tmp_path, "psf_file") == [psfs[0], None, None, None, "ngc1_psf.fits"]
    assert column(tmp_path, "invvar_file")[-1] == "ngc1.weight.fits"


def test_bad_sources(tmp_path):
    (tmp_path / "t.csv").write_text("name,z\na,1\n")
    for source, words in [
        (tmp_path, "no FITS"),
        (tmp_path / "absent.csv", "does not exist"),
        (tmp_path / "t.csv", "no file_name column.*name, z"),
        ([tmp_path / "t.csv"] * 2, "one table"),
        ([], "empty"),
        (3, "Cannot read"),
    ]:
        with pytest.raises(RequestError, match=words):
            open_targets(source, {})


def test_inspect_says_where_values_came_from(tmp_path):
    files = [
        write_hsc(tmp_path / "a.fits"),
        write_hsc(tmp_path / "b.fits", variance=galaxy().sigma),
        "none.fits",
    ]
    psf = write(tmp_path / "psf.fits", galaxy().psf)
    report = inspect({"file_name": files, "zeropoint": [None, 25, None]}, psf_file=psf)
    good, wrong, absent = (findings for _, findings in report.rows)
    assert (good["pixel scale"].value, good["pixel scale"].origin) == (pytest.approx(SCALE), "header: WCS")
    assert (good["zero point"].origin, wrong["zero point"].origin) == ("header: FLUXMAG0", "column zeropoint")
    assert good["mask"].origin.endswith("a.fits[2], bits 0, 1, 8, 12")
    assert good["PSF"].value == pytest.approx(FWHM, rel=0.04)
    assert good["sky scatter"].value == pytest.approx(1, rel=0.05)
    assert wrong["sky scatter"].value == pytest.approx(NOISE**0.5, rel=0.05)
    assert str(report).count("they disagree") == 1
    assert "none.fits" in absent["error"].text


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        *[(name, {}, count) for name, count in (("cosmos.csv", 25), ("kids.csv", 5), ("sdss.csv", 5))],
        *[(name, {}, count) for name, count in (("hsc-wide", 18), ("hsc-deep", 24), ("hsc-spiral", 1))],
        ("hsc-npy", {"pixel_scale": 0.168}, 1),
        ("kids", {"pixel_scale": 0.2}, 5),
    ],
)
def test_real_images_agree_with_their_noise_maps_and_have_psfs(name, options, count, real_data):
    report = inspect(real_data / name, rows=99, **options)
    assert len(report.rows) == count
    for _, findings in report.rows:
        assert 0.6 < findings["sky scatter"].value < 1.5
        assert 0.4 < findings["PSF"].value < 1.6
        assert findings["mask"].value < 0.2


def test_negative_wings_of_real_psfs_are_removed(real_data):
    for cutout in read_all(real_data / "kids.csv"):
        offsets = np.arange(25) - 12
        assert abs(cutout.psfs[0][np.hypot(offsets, offsets[:, None]) > 7].sum()) < 0.02
