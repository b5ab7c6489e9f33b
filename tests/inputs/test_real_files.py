from reading.galaxy import read_all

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
