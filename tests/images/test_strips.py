"""Windows that are served from strips."""

import numpy as np
import pytest
from astropy.io import fits

import galpost
from galpost.core.cutout import window_slices
from galpost.images.frames import Frame
from galpost.images.layouts import Layer
from galpost.images.masks import Mask
from galpost.images.planes import Plane
from galpost.images.strips import Strips


def blemished(kind, shape, rng):
    """Return an image with a few of every flaw whose treatment depends on the rest of a window."""
    image, variance = rng.normal(0, 1, shape).astype(">f4"), rng.uniform(1, 2, shape).astype(">f4")
    marks = np.zeros(shape, ">i4")
    for plane, value in ((image, np.nan), (image, 0), (image, 1e3), (variance, -1), (marks, 4)):
        for y, x in rng.integers(0, shape, (2, 2)):
            plane[y : y + 4, x : x + 4] = value
    image[: shape[0] // 5] += 1e3  # so much saturation that the card is not believed there
    planes = (Plane(image, "image", {"SATURATE": 500.0}), Plane(variance, "variance"), Plane(marks, "mask"))
    image, variance, marks = map(Layer, planes)
    return Frame(image, ("variance", variance), Mask(marks, kind))


def served(strips, frame, count, rng):
    """Check each window of a sweep against the image's own, and count those that share their pixels."""
    shared = 0
    for y, x in sorted(rng.uniform(0, np.subtract(frame.shape, 1), (count, 2)).tolist()):
        area = window_slices(frame.shape, x, y, 256)
        found = strips.window(frame, *area, (x, y))
        for plane, expected in zip(found, frame.section(*area, (x, y)), strict=True):
            np.testing.assert_array_equal(plane, expected, strict=True)
        shared += not found[0].flags.owndata
    return shared


@pytest.mark.parametrize("shape", [(1500, 1300), (700, 4500)])
def test_a_crowded_images_windows_are_the_same_from_strips(shape):
    rng, strips = np.random.default_rng(0), Strips(1)
    for _ in range(2):
        assert served(strips, blemished("bad", shape, rng), 200, rng) > 40


@pytest.mark.parametrize(("kind", "count"), [("segments", 100), ("bad", 5)])
def test_segments_and_a_few_targets_get_no_strips(kind, count):
    rng = np.random.default_rng(1)
    assert served(Strips(1), blemished(kind, (1500, 1300), rng), count, rng) == 0


def test_a_target_among_many_gets_the_same_row_and_crop_as_alone(tmp_path):
    rng, (down, across) = np.random.default_rng(2), np.indices((600, 600))
    image = rng.normal(0, 1, down.shape).astype("f4")
    places = np.sort(rng.uniform(130, 470, (16, 2)), 0)
    places[:, 0] = rng.permutation(places[:, 0])
    for x, y in places:
        image += 40 * np.exp(-np.hypot(across - x, down - y) / 3)
    # One core is clipped, and is masked in its own window alone.
    image[np.hypot(across - places[-2, 0], down - places[-2, 1]) < 3] = 90
    fits.writeto(tmp_path / "field.fits", image)
    options = {"pixel_scale": 0.2, "psf_fwhm_arcsec": 0.6, "psf_error": 0}
    rows = {"object_id": list("abcdefghijklmnop"), "file_name": [str(tmp_path / "field.fits")] * 16}
    rows |= {"x": places[:, 0], "y": places[:, 1]}
    last = {name: values[-2:] for name, values in rows.items()}
    among, alone = (galpost.predict(table, **options) for table in (rows, last))
    np.testing.assert_array_equal(among["posterior"][-2:], alone["posterior"])
    assert "centre_masked" in among["flags"][-2]
    for name, table in {"among": rows, "alone": last}.items():
        galpost.crop(table, tmp_path / name, **options)
    crops = [next((tmp_path / name).rglob("p.fits")) for name in ("among", "alone")]
    np.testing.assert_array_equal(*map(fits.getdata, crops))
