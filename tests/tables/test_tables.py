import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy import units
from astropy.coordinates import Angle, SkyCoord
from astropy.table import QTable, Table

from galpost import RequestError
from galpost.tables import text_tables
from galpost.tables.positions import degrees
from galpost.tables.reading import read_table
from galpost.tables.writers import write_table

ROWS = {
    "object_id": ["007", "42305088563206491"],
    "ra": [150.125, 10.5],
    "dec": [-0.25, 3.0],
    "note": ["é", None],
}
PLAIN = "object_id,ra,dec,note\n007,150.125,-0.25,é\n42305088563206491,10.5,3,\n"
HEADER, BODY = PLAIN.split("\n", 1)
TEXTS = {
    "plain": PLAIN,
    "no final newline": PLAIN.rstrip(),
    "byte-order mark": "\ufeff" + PLAIN,
    "windows": PLAIN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": PLAIN.replace("\n", "\r"),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "pipes": PLAIN.replace(",", "|"),
    "spaces after commas": PLAIN.replace(",", " , "),
    "quotes after spaces": '"object_id", "ra", "dec", "note"\n"007", 150.125, -0.25, "é"\n'
    '"42305088563206491", 10.5, 3, ""\n',
    "upper case": "Object ID,RA,Dec,note\n" + BODY,
    "titles and blanks": "My sample,,,\nmade in 2024\n\n"
    + PLAIN.replace("é\n", "é\n,,,\n\n  \n")
    + "\n,,,\n",
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "hsc": f"# sql: SELECT object_id, ra, dec, note\n# FROM pdr2_wide.forced\n# {PLAIN}",
    "rows commented out": f"{HEADER}\n#8,1,2,no\n{BODY}# 9,1,2,\n",
    "a title that names columns": f"Galaxies by RA and Dec, 2024\n{PLAIN}",
    "a row of units": f"{HEADER}\n-,[deg],degrees,text\n{BODY}",
    "minus signs": PLAIN.replace("-", "\u2212"),
    "comments": f"# a, b, c, d\n{HEADER}\n# none\n{BODY}# end\n",
    "topcat ascii": "#  object_id   ra      dec   note\n"
    '  007  150.125 -0.25 é\n  42305088563206491 10.5 3 ""\n',
    "vizier": '#RESOURCE=yCat\n#Column\tra\t(A11)\n\nobject_id\tra\tdec\tnote\n \t"h:m:s"\t"d:m:s"\t\n'
    "------\t-----\t----\t-\n007\t10 00 30.0\t-00 15 00\té\n42305088563206491\t00 42 00\t+03 00 00\t \n\n",
}


def table_of(text, tmp_path, **columns):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(tmp_path / "t.csv", columns)


def assert_rows(table, expected=ROWS):
    assert table.column_names == list(expected)
    for name, values in expected.items():
        assert table[name].to_pylist() == (pytest.approx(values) if name in ("ra", "dec") else values)


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(name, tmp_path):
    assert_rows(table_of(TEXTS[name], tmp_path))


def test_gzipped_text(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(PLAIN.encode()))
    assert_rows(read_table(tmp_path / "t.csv.gz"))


@pytest.mark.parametrize("name", ["t.fits", "t.fits.gz", "t.ecsv", "t.vot", "t.tbl", "memory"])
def test_astropy_formats_keep_ids_and_units(name, tmp_path):
    table = Table(
        {"OBJECT_ID": np.ma.array([2**62 + 1, 0], mask=[False, True]), "size": [1.5, 2] * units.kpc}
    )
    table["RA"], table["DEC"] = [np.pi, 0] * units.rad, [3, 4] * units.deg
    if name != "memory":
        table.write(tmp_path / name, format={"t.vot": "votable", "t.tbl": "ascii.ipac"}.get(name))
    result = read_table(table if name == "memory" else tmp_path / name)
    assert_rows(
        result, {"object_id": [str(2**62 + 1), None], "size": [1.5, 2], "ra": [180, 0], "dec": [3, 4]}
    )
    assert result.schema.field("size").metadata[b"unit"] == b"kpc"


@pytest.mark.parametrize("extension", [".parquet", ".ecsv", ".fits"])
def test_own_catalogues_come_back_as_written(extension, tmp_path):
    about = {"format_version": 1, "long": "it's " * 60}
    fields = [("object_id", pa.string()), pa.field("re_arcsec", pa.float64(), metadata={"unit": "arcsec"})]
    schema = pa.schema([*fields, ("draws", pa.list_(pa.float32()))], {"galpost": json.dumps(about)})
    table = pa.table([["007", "=é"], [1.5, 2.5], [[1, 2], [3, 4]]], schema=schema)
    write_table(table, tmp_path / f"t{extension}", False)
    result = read_table(tmp_path / f"t{extension}")
    assert result.to_pydict() == table.to_pydict()
    assert result.schema.field("re_arcsec").metadata[b"unit"] == b"arcsec"
    assert json.loads(result.schema.metadata[b"galpost"]) == about


def test_tables_in_memory():
    for table in (ROWS, pa.table(ROWS), pd.DataFrame(ROWS), pd.DataFrame(ROWS).set_index("object_id")):
        assert_rows(read_table(table))
    table = QTable({"place": SkyCoord(ROWS["ra"], ROWS["dec"], unit="deg").galactic})
    assert_rows(read_table(table), {"ra": ROWS["ra"], "dec": ROWS["dec"]})
    assert read_table(pd.DataFrame({"object_id": [12, None]}))["object_id"].to_pylist() == ["12", None]
    with pytest.raises(RequestError, match="lost their last digits"):
        read_table(pd.DataFrame({"object_id": [42305088563206491, None]}))


def test_carried_values_are_not_altered(tmp_path):
    text = 'object_id,padded,long,gaps,flag,z,count\nNA,01,123456789012345678901,,True,NA,"1,234"\n'
    table = table_of(text + ",10,1,9007199254740993,false,0.5,12\n", tmp_path)
    assert table.to_pydict() == {
        "object_id": ["NA", None],
        "padded": ["01", "10"],
        "long": ["123456789012345678901", "1"],
        "gaps": [None, 9007199254740993],
        "flag": [True, False],
        "z": [None, 0.5],
        "count": ["1,234", "12"],
    }
    assert table_of("x;count\n1,5;1.234\n", tmp_path).to_pydict() == {"x": [1.5], "count": ["1.234"]}


def test_notes_of_several_lines_and_ids_like_comments_are_kept(tmp_path):
    text = 'object_id,note\n"#1","barred, with\ntwo arms"\n#"2",\n"#3",\n'
    assert table_of(text, tmp_path).to_pydict() == {
        "object_id": ["#1", "#3"],
        "note": ["barred, with\ntwo arms", None],
    }
    assert table_of("z,object_id\n#N/A,a\n#1,b\n2,c\n", tmp_path)["z"].to_pylist() == [None, 2]


@pytest.mark.parametrize("title", ["My targets", "sep=,", "Exported,,\n"])
def test_commented_header_may_follow_a_title(title, tmp_path):
    table = table_of(f"{title}\n# object_id,ra,dec\n7,1.5,2\n8,3,4\n", tmp_path)
    assert table.to_pydict() == {"object_id": ["7", "8"], "ra": [1.5, 3], "dec": [2, 4]}


def test_a_value_under_a_commented_header_is_no_heading(tmp_path):
    assert table_of("# object_id,band\n1,y\n2,x\n", tmp_path)["band"].to_pylist() == ["y", "x"]


@pytest.mark.parametrize(
    ("cells", "ids"),
    [("12.0 13.0", ["12", "13"]), ("12.0 12.1", ["12.0", "12.1"]), ('"12.0" "13.0"', ["12.0", "13.0"])],
)
def test_whole_ids_lose_the_point_that_floats_gave_them(cells, ids, tmp_path):
    assert table_of("\n".join(["object_id", *cells.split()]), tmp_path)["object_id"].to_pylist() == ids


@pytest.mark.parametrize("extension", [".csv", ".ecsv"])
def test_text_that_was_guarded_from_spreadsheets_comes_back(extension, tmp_path):
    ids = ["+02-15-003", "=1+1", "'=1", "'tis", "@home", "-5"]
    write_table(pa.table({"object_id": ids, "note": ids}), tmp_path / f"t{extension}")
    assert "'+02-15-003" in (tmp_path / f"t{extension}").read_text()
    assert read_table(tmp_path / f"t{extension}").to_pydict() == {"object_id": ids, "note": ids}


def test_types_suit_the_whole_of_a_long_file(tmp_path, monkeypatch):
    monkeypatch.setattr(text_tables, "_HEAD_BYTES", 500)
    monkeypatch.setattr(text_tables, "_BLOCK_BYTES", 500)
    table = table_of("a,b,c,d\n" + "1,2,,4\n" * 500 + "1.5,two,3,true\n", tmp_path)
    assert table.slice(499).to_pydict() == {
        "a": [1, 1.5],
        "b": ["2", "two"],
        "c": [None, 3],
        "d": ["4", "true"],
    }


def test_columns_are_mapped_and_none_is_lost(tmp_path):
    table = table_of("ID,RAJ2000,ra,z,z\n007,1.5,2.5,3,4\n", tmp_path, object_id="id", ra="RAJ2000")
    assert table.to_pylist() == [{"object_id": "007", "ra": 1.5, "input_ra": 2.5, "z": 3, "input_z": 4}]
    with pytest.raises(RequestError, match=r"no column 'DE'.*object_id, ra, dec, note"):
        table_of(PLAIN, tmp_path, dec="DE")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("# only a comment\n", "empty"),
        (HEADER, "empty"),
        (HEADER + "\n,,,\n", "empty"),
        (PLAIN + "1,2\n", "'1,2' has 2 cells for 4 columns"),
        ("ra,Dec,DEC\n1,2,3\n", "2 columns called dec"),
        ("x;y\n1.234;5,5\n", "x = 1.234"),
        ('object_id,note\na,"two arms\nb,bar\nc,ring\n', "quote before 'two arms"),
        ('object_id,note\na,"two arms\nb,"bar\nc,ring\n', "quote before 'two arms"),
        ('object_id,note\na,"\nb,bar\nc,"\n', "quote before 'b,bar"),
        ('object_id, note\na, "two arms\nb, bar\n', "quote before 'two arms"),
        ('object_id note\na "two arms\nb bar\n', "quote before 'two arms"),
        ('note,object_id\n"two arms,a\nbar,b\n', "quote that is not closed"),
        pytest.param('object_id,note\na,"two arms\n' + "b,bar\n" * 800_000, "quote is not closed", id="long"),
        pytest.param("a," * 10**6 + "\n" + "1," * 10**6, "at most 10,000 columns", id="a million columns"),
        pytest.param("a," * 10**4 + "\n" + "1," * 10**4, "10,001 columns", id="too many columns"),
        pytest.param(b"object_id\n" + b"123456789\n" * 110_000 + b"\xe9\n", "cannot be decoded", id="late"),
        (b"PK\x03\x04", "Save the table as CSV"),
        (b"PAR1 and no more", "Cannot read"),
        (bytes(range(256)), "not a table, or cannot be decoded"),
    ],
)
def test_bad_table_names_its_fault(text, words, tmp_path):
    with pytest.raises(RequestError, match=words):
        table_of(text, tmp_path)


def test_sexagesimal_angles_are_those_of_astropy():
    rng = np.random.default_rng(0)
    for ra, dec in [*rng.uniform((0, -90), (360, 90), (10, 2)), (0.001, -0.001)]:
        for separator in (":", " ", None):
            style = {"sep": separator} if separator else {}
            hours = Angle(ra, "deg").to_string("hourangle", **style)
            assert degrees(hours, hours=True) == pytest.approx(ra, abs=1e-8)
            assert degrees(Angle(dec, "deg").to_string(**style), hours=False) == pytest.approx(dec, abs=1e-8)
    assert degrees("150d07m30s", hours=True) == 150.125
