import numpy as np
import pyarrow as pa
import pytest
from toys import ToyEstimator, make_input
from typer.testing import CliRunner

from galpost import Catalog, RequestError, export, read_catalog
from galpost.catalog.measure import MeasureJob
from galpost.cli import app
from galpost.commands.runner import run
from galpost.tables import reorder


@pytest.fixture
def catalog(tmp_path):
    """Sixty galaxies, most of them crowded together, and the last without a position."""
    table = run(MeasureJob(ToyEstimator()), make_input(tmp_path, 60), None).read()
    rng = np.random.default_rng(0)
    ra = np.r_[rng.uniform(149, 151, 50), rng.uniform(0, 360, 9), np.nan]
    return Catalog(table.append_column("ra", pa.array(ra)).append_column("dec", [rng.uniform(1, 3, 60)]))


def test_command_converts_chosen_columns(catalog, tmp_path):
    catalog.write(tmp_path / "a.fits")
    arguments = [
        "export",
        str(tmp_path / "a.fits"),
        "-o",
        str(tmp_path / "b.csv"),
        "--columns",
        "object_id,bt",
    ]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert (
        read_catalog(tmp_path / "b.csv").table.to_pydict()
        == catalog.to_arrow(["object_id", "bt"]).to_pydict()
    )
    with pytest.raises(RequestError, match="no column 'size'"):
        export(catalog, tmp_path / "c.csv", columns=["size"])


def test_lsdb_opens_hats(catalog, tmp_path, monkeypatch):
    lsdb = pytest.importorskip("lsdb")
    from hats.io.validation import is_valid_catalog

    monkeypatch.setattr("galpost.catalog.hats.TILE_ROWS", 20)
    monkeypatch.setattr(reorder, "CHUNK_BYTES", 1)
    catalog = Catalog(pa.Table.from_batches(catalog.table.to_batches(7)))
    folder = tmp_path / "release"
    with pytest.raises(RequestError, match="1 have none"):
        export(catalog, folder, hats=True)
    with pytest.raises(RequestError, match="not a HATS"):
        export(catalog, tmp_path, hats=True, overwrite=True)
    export(catalog, folder, hats=True, columns=["bt"], skip_unplaced=True)
    with pytest.raises(RequestError, match="overwrite"):
        export(catalog, folder, hats=True, skip_unplaced=True)
    written = export(catalog, folder, hats=True, skip_unplaced=True, overwrite=True)
    assert len(written) == len(written["ra"]) == 59
    assert is_valid_catalog(folder, strict=True)
    opened = lsdb.open_catalog(folder)
    assert len({pixel.order for pixel in opened.get_healpix_pixels()}) > 1
    frame = opened.compute()
    assert sorted(frame["flux"]) == sorted(catalog["flux"][:59])
    assert frame.index.is_monotonic_increasing
    near = opened.cone_search(catalog["ra"][7], catalog["dec"][7], radius_arcsec=1).compute()
    assert list(near["object_id"]) == ["7"]
    assert list(near["posterior"].iloc[0]) == list(catalog["posterior"][7])
