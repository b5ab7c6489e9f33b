import logging
import re
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hsc_server import PASSWORD, TOKEN, USER, Server
from typer.testing import CliRunner

from galpost import RequestError, hsc, read_catalog
from galpost.cli import app
from galpost.hsc import downloading, selecting
from galpost.tables.reading import read_table

FIRST_ID = 45849776612206843


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def archive(server):
    return hsc.Archive(user=USER, password=PASSWORD, server=server.url, pause_seconds=0.001)


@pytest.fixture
def galaxies(server):
    """Nine with images, then one without a PSF, one without coverage and one beyond the bins."""
    for index in range(10):
        cutout, psf = (f"SIMPLE {kind} {index}".ljust(2880 * 3).encode() for kind in ("cutout", "psf"))
        server.images[(150.0 + index, -2.0)] = cutout, psf if index < 9 else None
    return {
        "object_id": ["../../up", "same", "same", *map(str, range(9))],
        "ra": 150.0 + np.arange(12),
        "dec": [-2.0] * 12,
        "redshift": [0.25, 0.3, *[0.6] * 9, 2.0],
    }


def check_download(result):
    rows = read_table(result.table).to_pylist()
    assert (result.count, len(rows), result.missing) == (10, 10, 3)
    for index, row in enumerate(rows):
        cutout = (result.table.parent / row["file_name"]).read_bytes()
        assert (cutout.split(), len(cutout)) == ([b"SIMPLE", b"cutout", str(index).encode()], 2880 * 3)
        if index < 9:
            assert (result.table.parent / row["psf_file"]).read_text().split()[1:] == ["psf", str(index)]
    reasons = read_table(result.missing_table)["reason"].to_pylist()
    assert reasons[:2] == ["no PSF", "no coverage"]
    assert "none of the paper's bins" in reasons[2]


def test_selection_applies_the_papers_cuts(server, archive):
    kept = [
        ("low", {"photoz_best": 0.25}),
        ("low", {"spectra": [0.1], "photoz_risk_best": 0.9}),
        ("mid", {"spectra": [0.3, 0.6], "r_kronflux_mag": 24}),
        ("high", {"spectra": [9.99999], "g_cleanflags_any": 1, "m_i_blendedness_abs_flux": 0.5}),
        ("high", {"spectra": [-1], "ra": 359.5}),
    ]
    dropped = [{"spectra": [0.9]}, {"photoz_risk_best": 0.1}, {"i_cleanflags_any": 1}, {"photoz_best": None}]
    dropped += [{"i_extendedness_value": 0}, {"i_kronflux_mag": 23, "i_cmodel_mag": 23.5}]
    for index, values in enumerate([values for _, values in kept] + dropped):
        server.add_galaxy(FIRST_ID + index, **values)
    table = hsc.select(archive=archive, columns=["tract"]).to_pydict()
    assert table["object_id"] == [str(FIRST_ID + index) for index in range(5)]
    assert table["z_bin"] == [name for name, _ in kept]
    assert table["redshift"] == [0.25, 0.1, 0.3, 0.6, 0.6]
    assert table["redshift_source"] == ["photo", "spec", "spec", "photo", "photo"]
    assert table["redshift_err"] == [0.03, 1e-4, 1e-4, 0.03, 0.03]
    assert table["extinction"] == pytest.approx([0.03, 0.03, 0.02, 0.01, 0.01])
    assert table["tract"] == [9813] * 5
    assert hsc.select(archive=archive, area=(-1, 1, 0, 5))["ra"].to_pylist() == [359.5]
    assert len(hsc.select(archive=archive, max_blendedness=0.1)) == 4
    with pytest.raises(RequestError, match="No galaxy"):
        hsc.select(archive=archive, mag_limit=15)


def test_selection_retries_and_reports(server, archive):
    server.add_galaxy(1)
    server.faults = [502, None, 502, None, None, "cut", "cut quietly"]
    table = hsc.select(archive=archive, sql="SELECT object_id, ra FROM pdr2_wide.smallcat")
    assert table.to_pylist() == [{"object_id": "1", "ra": 150}]
    assert server.requests[0][1]["skip_syntax_check"]
    with pytest.raises(RequestError, match="no such column"):
        hsc.select(archive=archive, columns=["colour"])


@pytest.mark.parametrize("fault", [None, 502])
def test_ctrl_c_cancels_the_queries(server, archive, monkeypatch, fault):
    def interrupt(seconds):
        server.faults = [fault]
        raise KeyboardInterrupt

    monkeypatch.setattr(selecting, "time", SimpleNamespace(sleep=interrupt))
    with pytest.raises(KeyboardInterrupt):
        hsc.select(archive=archive)
    cancelled = [fields["id"] for action, fields in server.requests if action == "cancel"]
    assert cancelled == ([1, 2] if fault else [0, 1, 2])


def test_each_release_has_its_own_column_for_clean_objects():
    for rerun, cut in (("pdr2_wide", "AND NOT i_cleanflags_any"), ("pdr3_wide", "AND i_is_clean_allpixels")):
        query = hsc.queries(rerun=rerun)[2]
        assert (cut in query, query.count("clean")) == (True, 1)


@pytest.mark.parametrize(
    ("faults", "message"),
    [([401], "credentials"), ([406], "406"), ([307], "redirects"), ([502] * 5, "5 times")],
)
def test_refusals_never_show_the_password(server, archive, galaxies, tmp_path, caplog, faults, message):
    caplog.set_level(logging.DEBUG)
    for call in (hsc.select, lambda archive: hsc.download(galaxies, tmp_path, archive=archive)):
        server.faults = list(faults)
        with pytest.raises(RequestError, match=message) as refusal:
            call(archive=archive)
        assert not server.requests
        assert not re.search(f"sesame|{TOKEN}", f"{refusal.value} {archive} {caplog.text}")


def test_bad_requests_contact_nothing(server, archive, galaxies, tmp_path, monkeypatch):
    monkeypatch.delenv("HSC_SSP_CAS_PASSWORD", raising=False)
    for change, message in [
        ({"password": None}, "Set HSC_SSP_CAS_PASSWORD"),
        ({"server": server.url.replace("http:", "ftp:")}, "https"),
        ({"server": server.url.replace("//", "//a:b@")}, "must not hold credentials"),
    ]:
        with pytest.raises(RequestError, match=message):
            hsc.select(archive=replace(archive, **change))
    overlapping = [hsc.Bin("a", 0, 0.3, "g", 9), hsc.Bin("b", 0.2, 1, "r", 9)]
    for cuts in ({"bins": overlapping}, {"columns": ["a; b"]}, {"rerun": "x"}, {"sql": "x", "clean": False}):
        with pytest.raises(RequestError):
            hsc.select(archive=archive, **cuts)
    for options in ({"connections": 5}, {"band": "q"}, {"size_arcsec": -1}):
        with pytest.raises(RequestError):
            hsc.download(galaxies, tmp_path, archive=archive, **options)
    assert not server.requests


@pytest.mark.parametrize("fault", [None, 502, "cut", "cut quietly", "omit", "odd names"])
def test_download_outlasts_a_faulty_server(server, archive, galaxies, tmp_path, fault):
    folder = tmp_path / "a" / "b" / "c" / "d"
    server.faults = [fault] if fault == "omit" else [fault] * 3
    check_download(hsc.download(galaxies, folder, archive=archive))
    files = [path for path in tmp_path.rglob("*") if not path.is_dir()]
    assert len(files) == 10 + 9 + 3
    assert all(folder in path.parents and b"sesame" not in path.read_bytes() for path in files)
    first = server.requests[0][1]
    assert [(row["filter"], row["sw"]) for row in first[:3]] == [
        ("HSC-G", "15arcsec"),
        ("HSC-R", "12arcsec"),
        ("HSC-I", "8arcsec"),
    ]
    assert {row["mask"] for row in first} == {row["variance"] for row in first} == {"true"}


def test_download_resumes_in_batches(server, archive, galaxies, tmp_path, monkeypatch):
    monkeypatch.setattr(downloading, "BATCH_ROWS", 2)
    server.faults = [None] * 4 + [401] * 99
    with pytest.raises(RequestError, match="credentials"):
        hsc.download(galaxies, tmp_path, archive=archive, connections=1)
    done = {row["ra"] for _, rows in server.requests for row in rows}
    server.faults, server.requests = [], []
    check_download(hsc.download(galaxies, tmp_path, archive=archive))
    assert len(done) == 4
    assert not done & {row["ra"] for _, rows in server.requests for row in rows}
    assert 1 < server.most_active <= 4
    with pytest.raises(RequestError, match="overwrite"):
        hsc.download(galaxies, tmp_path, archive=archive, band="z")


def test_commands_chain_on_real_files(server, real_data, tmp_path):
    for index, psf in enumerate(sorted((real_data / "hsc-deep").glob("*-psf-*"))):
        (cutout,) = psf.parent.glob(f"{psf.name.partition('-')[0]}-cutout-*")
        ra, dec = map(float, psf.stem.split("-")[-2:])
        server.add_galaxy(FIRST_ID + index, ra=ra, dec=dec)
        server.images[ra, dec] = cutout.read_bytes(), psf.read_bytes()
    cli = CliRunner(env={"HSC_SSP_CAS_USERNAME": USER, "HSC_SSP_CAS_PASSWORD": PASSWORD})
    service = ["--server", server.url, "--pause", "0.001"]
    assert cli.invoke(app, ["hsc", "select", "--dry-run", *service]).output.count("SELECT") == 3
    assert not server.requests
    sample, folder = str(tmp_path / "sample.csv"), str(tmp_path / "images")
    for command in (["select", "-o", sample], ["download", sample, "-o", folder]):
        cli.invoke(app, ["hsc", *command, *service], catch_exceptions=False)
    assert cli.invoke(app, ["predict", f"{folder}/catalog.csv", "-o", f"{folder}/out.fits"]).exit_code == 0
    catalog = read_catalog(f"{folder}/out.fits")
    assert list(catalog["object_id"]) == [str(FIRST_ID + index) for index in range(24)]
    assert not list(catalog.errors())
    assert "no_psf" not in catalog.flag_counts()
    assert 17 < np.median(catalog["mag"]) < 22
    assert np.isfinite(catalog["re_kpc"]).all()
