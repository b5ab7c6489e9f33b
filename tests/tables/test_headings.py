import math

import pytest
from reading.galaxy import DEC, RA, read, write_plain

from galpost import RequestError
from galpost.inputs.targets import open_targets
from galpost.tables.reading import read_table


def row_of(text, tmp_path, **columns):
    (tmp_path / "t.csv").write_text(text)
    return read_table(tmp_path / "t.csv", columns).to_pylist()[0]


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        *[
            (headings, "150.125,-0.25")
            for headings in (
                "RA (deg),Dec (deg)",
                "RA [°],DE [°]",
                "RAJ2000,DEJ2000",
                "_RAJ2000,_DEJ2000",
                "RA_ICRS,DE_ICRS",
                "RAdeg,DEdeg",
                "R.A.,Decl.",
                "R.A. (J2000),Dec. (J2000)",
                "RA (J2000.0),Dec (J2000.0)",
                "ALPHAPEAK_J2000,DELTAPEAK_J2000",
                "sky_centroid.ra,sky_centroid.dec",
                "\N{GREEK SMALL LETTER ALPHA} (J2000),δ (J2000)",
                "raMean,decMean",
                "X_WORLD,Y_WORLD",
                "ALPHAWIN_J2000,DELTAWIN_J2000",
                "Right Ascension,Declination",
                "coord_ra,coord_dec",
                "ra,de",
            )
        ],
        ("RA (hours),Dec (deg)", f"{150.125 / 15},-0.25"),
        ("RA [rad],Dec [radians]", f"{math.radians(150.125)},{math.radians(-0.25)}"),
        ("RAJ2000,DEJ2000", f"hours,deg\n{150.125 / 15},-0.25"),
        ("RA (h:m:s),Dec (d:m:s)", "10:00:30,-00:15:00"),
        ("RA (d:m:s),Dec (d:m:s)", "150:07:30,-00:15:00"),
        ("target_ra,target_dec,RAJ2000,DEJ2000", "1,2,150.125,-0.25"),
        ("RAJ2000,DEJ2000,ra,dec", "1,2,150.125,-0.25"),
    ],
)
def test_usual_spellings_of_a_position_give_degrees(headings, cells, tmp_path):
    row = row_of(f"A title\n{headings}\n{cells}\n", tmp_path)
    assert (row["ra"], row["dec"]) == pytest.approx((150.125, -0.25), abs=1e-9)
    assert set(headings.split(",")) <= row.keys()


def test_a_bad_cell_leaves_the_other_rows_in_their_unit(tmp_path):
    assert float(row_of("RA (h),Dec\n10,1\nunknown,2\n", tmp_path)["ra"]) == 150


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("X_IMAGE,Y_IMAGE,y\n11,21.5,24", {}),
        ("X_IMAGE,Y_IMAGE\n11,21.5", {"x": "X_IMAGE", "y": "Y_IMAGE"}),
        ("xcentroid,ycentroid\n10,20.5", {}),
        ("x (pix),y (pix)\n10,20.5", {}),
    ],
)
def test_pixel_positions_count_from_zero(text, columns, tmp_path):
    row = row_of(text, tmp_path, **columns)
    assert (row["x"], row["y"]) == (10, 20.5)


def test_other_headings_may_have_units_and_any_punctuation(tmp_path):
    row = row_of("objectId,FileName,Pixel scale (mas/pix),Zero point [mag]\n007,a.fits,30,25\n", tmp_path)
    assert row == {"object_id": "007", "file_name": "a.fits", "pixel_scale": 0.03, "zeropoint": 25}


def test_the_target_is_where_the_table_says(tmp_path):
    table = {"file_name": [write_plain(tmp_path / "a.fits")], "ra": [RA], "dec": [DEC + 3 / 3600]}
    spelled = {"file_name": table["file_name"], "RA (h)": [RA / 15], "DEJ2000": table["dec"]}
    assert read(spelled).y == pytest.approx(read(table).y)
    assert read(spelled, columns={"ra": ""}).y == pytest.approx(read(table).y - 3 / 0.168)


@pytest.mark.parametrize(
    "headings",
    [
        "ra_host dec_host",
        "RAB1950 DEB1950",
        "RAh RAm RAs DEd DEm DEs",
        "ra_deg ra_min dec_deg dec_min",
        "GLON GLAT",
        "alpha delta",
        "l b",
        "longitude latitude",
        "column row",
        "x_fit y_fit",
        "X1 Y1",
        "bx by",
        "xc yc",
        "cen_x cen_y",
        "objc_colc objc_rowc",
        "coordinates",
        "RAJ2000",
    ],
)
def test_a_position_that_was_not_taken_is_refused_by_name(headings, tmp_path):
    table = {"file_name": [write_plain(tmp_path / "a.fits")], **{name: [1] for name in headings.split()}}
    with pytest.raises(RequestError, match=f"has ({'|'.join(headings.split())})"):
        open_targets(table, {})
    assert len(open_targets(table, {"columns": {"ra": ""}})) == 1


def test_a_place_on_the_image_is_a_position_under_any_heading(tmp_path):
    table = {"file_name": [write_plain(tmp_path / "a.fits")], "z": [0.3], "c1": [DEC], "c2": [RA]}
    assert len(open_targets(table, {})) == 1  # the centre, which is measured anyway
    with pytest.raises(RequestError, match="'ra': 'c2', 'dec': 'c1'"):
        open_targets(table | {"c1": [DEC + 3 / 3600]}, {})


def test_other_columns_are_no_position(tmp_path):
    names = "radius rad ratio h_alpha delta_mag y e1x e1y cxx cxy size_x size_y position_angle fit_x fit_y"
    names += " mag_x mag_y nx ny vx vy a b"
    table = {"file_name": [write_plain(tmp_path / "a.fits")], **{name: [1] for name in names.split()}}
    assert open_targets(table, {}).schema.names == ["object_id", *table]
