import json

import fitsio
import galsim
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from scipy.optimize import brentq
from typer.testing import CliRunner

import galpost
from galpost import RequestError
from galpost.analysis.matching import match_sky
from galpost.analysis.selection import select_all
from galpost.cli import app


def quantities(first, second, **options):
    return galpost.compare(first, second, **options).numbers["quantities"]


@pytest.mark.parametrize(("ra", "dec", "counts"), [(0, 0, (150, 90)), (77, 89.99, (90, 150))])
def test_sky_matches_equal_a_search_of_all_pairs(ra, dec, counts):
    rng = np.random.default_rng(3)
    centre = SkyCoord(ra, dec, unit="deg")
    degree = centre.ra.unit
    fields = [centre.spherical_offsets_by(*rng.uniform(-0.012, 0.012, (2, n)) * degree) for n in counts]
    apart = fields[0][:, None].separation(fields[1]).arcsec
    expected = np.full(counts[0], -1)
    while apart.min() < 5:
        row, other = np.unravel_index(apart.argmin(), apart.shape)
        expected[row], apart[row], apart[:, other] = other, np.inf, np.inf
    tables = [select_all({"ra": field.ra.deg, "dec": field.dec.deg}, "table") for field in fields]
    assert (expected >= 0).sum() > 40
    assert match_sky(*tables, 5).tolist() == expected.tolist()


def test_offsets_and_agreement_of_gaussian_measurements():
    rng, count = np.random.default_rng(0), 5000
    mag, radius = rng.uniform(18, 24, count), np.exp(rng.uniform(-1, 1, count))
    first = {"object_id": np.arange(count), "mag": rng.normal(mag, 0.3), "mag_std": np.full(count, 0.3)}
    second = {"object_id": np.arange(count), "mag": rng.normal(mag, 0.4), "mag_err": np.full(count, 0.4)}
    found = quantities(
        first | {"re_arcsec": 1.1 * radius, "flux": mag}, second | {"re_arcsec": radius, "flux": mag}
    )
    assert (found["mag"]["agree68"], found["mag"]["agree95"]) == pytest.approx((68.27, 95.45), abs=2)
    assert found["mag"]["scatter"] == pytest.approx(0.5, rel=0.04)
    assert found["mag"]["bins"][4]["hi68"] - found["mag"]["bins"][4]["first"] == pytest.approx(0.3)
    assert (found["re_arcsec"]["offset"], found["re_arcsec"]["spearman"]) == pytest.approx((np.log(1.1), 1))
    assert "agree68" not in found["re_arcsec"]
    assert "flux" not in found


def test_asymmetric_intervals_reach_towards_the_other_value():
    first = {"object_id": [1, 2], "bt": [0.1, 0.1], "bt_lo68": [0.08, 0.08], "bt_hi68": [0.4, 0.4]}
    assert quantities(first, {"object_id": [1, 2], "bt": [0.35, 0.05]})["bt"]["agree68"] == 50


@pytest.mark.parametrize(
    ("second", "columns"),
    [
        ({"R": [6.104], "z": [0.5]}, {"re_major_kpc": "R", "redshift": "z"}),  # Wright's (2006) calculator
        ({"R": [4.0], "s": [4.0]}, {"re_major_kpc": "R", "kpc_per_arcsec": "s"}),
        ({"R": [20.0], "re_major_arcsec": [9.0]}, {"re_major_pixels": "R", "pixel_scale": "0.05"}),
        ({"R": [0.5], "e": [0.75]}, {"re_circularized_arcsec": "R", "ellipticity": "e"}),
    ],
)
def test_radii_are_converted(second, columns):
    found = quantities(
        {"object_id": ["007"], "re_major_arcsec": [1.0]},
        second | {"ID": ["007"]},
        columns=columns | {"object_id": "ID"},
    )
    assert found["re_major_arcsec"]["offset"] == pytest.approx(0, abs=1e-3)


def test_semi_major_radii_are_never_taken_for_circular_ones():
    image = galsim.Sersic(2, half_light_radius=0.3**0.5).shear(q=0.3, beta=0 * galsim.degrees)
    pixels = image.drawImage(nx=400, ny=400, scale=0.005, method="sb").array * 0.005**2
    distance = 0.005 * np.hypot(*(np.indices(pixels.shape) - 199.5))
    circle = brentq(lambda radius: pixels[distance < radius].sum() - 0.5, 0.1, 0.99)
    first = {"object_id": [1], "re_arcsec": [circle], "mag": [20]}
    second = {"object_id": [1], "re_major_arcsec": [1.0], "mag": [20]}
    assert quantities(first, second | {"axis_ratio": [0.3]})["re_arcsec"]["offset"] == pytest.approx(
        0, abs=0.005
    )
    assert "Radii were not compared" in str(galpost.compare(first, second))


def test_placeholders_are_missing_values():
    first = {"object_id": [1, 2, 3], "mag": [20.0, 21, 22], "mag_err": [0.1, -99, 0.1]}
    found = quantities(first, {"object_id": [1, 2, 3], "mag": [20.0, 25, 99]})["mag"]
    assert (found["count"], found["agree68"]) == (2, 100)


def test_gampen_summary_table():
    table = {
        "object_id": [1, 2],
        "preds_R_e_asec_median": [1.0, 2.0],
        "preds_R_e_asec_sig_ci": ["(0.9, 1.2)", "(1.9, 2.1)"],
    }
    assert quantities(table, {"object_id": [1, 2], "re_arcsec": [1.15, 1.5]})["re_arcsec"]["agree68"] == 50


@pytest.mark.parametrize("band", ["g", "r"])
def test_simard_excerpt(band, real_data):
    path = real_data / "tables" / "simard2011_excerpt.fits"
    raw = fitsio.read(path)[:2]
    ours = {"ra": raw["_RA"].tolist(), "dec": raw["_DE"].tolist()}
    ours |= {
        "g": {
            "bt": [0.54, 0.49],
            "mag": [17.72, 15.99],
            "re_arcsec": [0.85 / 0.456, 1.5 / 0.446],
            "re_major_arcsec": [0.99 / 0.456, 1.99 / 0.446],
        },
        "r": {
            "bt": [0.47, 0.51],
            "mag": [17.18, 15.22],
            "re_arcsec": [0.97 / 0.456, 1.47 / 0.446],
            "re_major_arcsec": [1.16 / 0.456, 1.95 / 0.446],
        },
    }[band]
    found = quantities(ours, path, band=band)
    assert {name: part["err68"] for name, part in found.items()} == pytest.approx(
        dict.fromkeys(list(ours)[2:], 0), abs=1e-5
    )
    assert galpost.compare(path, path).numbers["matched"] == (fitsio.read(path)["rg2d"] > 0).sum()


def test_simard_columns_as_vizier_spells_them():
    table = {"objID": [5], "Scale": [2.0], "rg2d": [17.0], "(B/T)r": [0.4], "Rchl,r": [3.0], "e": [0.5]}
    ours = {"object_id": ["5"], "bt": [0.5], "re_arcsec": [1.5], "axis_ratio": [0.5]}
    assert {name: part["offset"] for name, part in quantities(ours, table).items()} == pytest.approx(
        {"bt": 0.1, "re_arcsec": 0}
    )


def test_command_writes_page_numbers_and_pairs(tmp_path):
    first, second, page = tmp_path / "a.csv", tmp_path / "b.csv", tmp_path / "out.html"
    first.write_text("object_id,ra,dec,bt\n" + "".join(f"g{i},{i},0,{i / 40}\n" for i in range(40)))
    second.write_text("A,D,f,n\n" + "".join(f"{i},0.0005,{i / 50},{1 + i / 10}\n" for i in range(35)))
    maps = [word for pair in ("ra=A", "dec=D", "bt=f", "sersic_n=n") for word in ("--column", pair)]
    command = [
        "compare",
        str(first),
        str(second),
        *maps,
        "-o",
        str(page),
        "--matches",
        str(tmp_path / "m.csv"),
    ]
    assert isinstance(CliRunner().invoke(app, command).exception, RequestError)
    assert "Matched 35 within 2 arcsec" in CliRunner().invoke(app, [*command, "--radius", "2"]).output
    assert json.loads(page.with_suffix(".json").read_text())["sersic_relation"]["spearman"] == 1
    assert galpost.read_catalog(tmp_path / "m.csv")["separation_arcsec"] == pytest.approx(1.8)
    assert page.read_text().count("<img ") == 2
