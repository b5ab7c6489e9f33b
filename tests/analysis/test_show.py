from dataclasses import dataclass, replace

import fitsio
import numpy as np
import pytest
from analysis.drawn_galaxies import disk_row, observed, sersic
from analysis.toy_results import AXES, toy
from typer.testing import CliRunner

import galpost
from galpost import RequestError
from galpost.catalog.measure import MeasureJob
from galpost.cli import app
from galpost.commands.runner import run
from galpost.core.estimator import Column, Measurements
from galpost.core.mixtures import Mixtures

PLACES = [(40, 50), (150, 130)]


@dataclass(frozen=True)
class PeakFinder:
    """Stands in for the network: it reports the peak pixel as the flux, and crops 20 pixels."""

    axes, components, window, batch_size = AXES, 1, 32, 8
    columns = tuple(Column(name, "") for name in ("x_centre", "y_centre", "crop_pixels"))
    provenance = property(lambda _: {})

    def measure(self, cutouts):
        count = len(cutouts)
        means = np.array([[[0.05, 0, np.log(cutout.image.max())]] for cutout in cutouts])
        posteriors = Mixtures(
            AXES,
            np.ones((count, 1)),
            means,
            np.tile(0.1 * np.eye(3), (count, 1, 1, 1)),
            np.full(count, np.nan),
        )
        x, y = np.transpose([np.add((cutout.x, cutout.y), cutout.origin) for cutout in cutouts])
        return Measurements(
            posteriors, extras={"x_centre": x, "y_centre": y, "crop_pixels": np.full(count, 20)}
        )


@pytest.fixture
def field(tmp_path, monkeypatch):
    """A folder with an image of two sources, whose peaks are 100 and 200, and a table of them."""
    rows, columns = np.indices((200, 200))
    image = np.random.default_rng(0).normal(0, 1, rows.shape)
    for number, (x, y) in enumerate(PLACES, 1):
        image += 100 * number * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 30)
    fitsio.write(tmp_path / "field.fits", image.astype(np.float32))
    (tmp_path / "in.csv").write_text(
        "object_id,file_name,x,y\n$\\a{$,field.fits,40,50\nb,field.fits,150,130\nlost,gone.fits,1,1\n"
    )
    monkeypatch.chdir(tmp_path)
    return tmp_path


def measure(source, output, **options):
    return galpost.Catalog(
        run(MeasureJob(PeakFinder()), source, output, pixel_scale=0.2, workers=1, **options)
    )


def pictures(figure):
    return [image for axes in figure.axes for image in axes.images]


def peak_of(picture):
    pixels, (left, _, bottom, _) = picture.get_array(), picture.get_extent()
    row, column = np.unravel_index(pixels.argmax(), pixels.shape)
    return left + 0.5 + column, bottom + 0.5 + row


@pytest.mark.parametrize("detect", [False, True])
def test_a_prediction_shows_its_own_galaxy_and_crop(detect, field):
    catalog = measure("field.fits" if detect else "in.csv", "out.parquet", detect=detect)
    figure = galpost.show("out.parquet", catalog["object_id"][1])
    image = pictures(figure)[0]
    assert peak_of(image) == pytest.approx(PLACES[1], abs=1)
    crop = next(patch for patch in image.axes.patches if "crop" in patch.get_label())
    assert (*crop.get_center(), crop.get_width()) == pytest.approx((*PLACES[1], 20), abs=1)
    assert any(axes.get_title().startswith("$R_e$ (arcsec)\n1.00 [0.") for axes in figure.axes)
    assert "P(0) = 31%" in [text.get_text() for axes in figure.axes for text in axes.texts]


def test_the_command_writes_pdf_and_png_and_keeps_existing_files(field):
    measure("in.csv", "out.csv")
    command = ["show", "out.csv", "-o", "one.pdf"]
    assert "`images`" in str(CliRunner().invoke(app, command).exception)
    command += ["--images", "in.csv", "--pixel-scale", "0.2"]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert (field / "one.pdf").read_bytes().startswith(b"%PDF")
    assert "`overwrite=True`" in str(CliRunner().invoke(app, command).exception)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"object_id": "nobody"}, "no rows with object_id 'nobody'"),
        ({"object_id": "lost"}, "gone.fits"),
        ({"quantities": ["size"]}, "no quantity 'size'"),
        ({"quantities": ["mag"]}, "has no mag"),
        ({"output": "one.jpg"}, ".html for a gallery, or .png or .pdf"),
    ],
)
def test_bad_requests(options, message, field):
    with pytest.raises(RequestError, match=message):
        galpost.show(measure("in.csv", None), **options)


def test_the_gallery_puts_the_worst_galaxy_first_and_survives_lost_images(field):
    catalog = measure("in.csv", "out.parquet")
    truth = {"object_id": catalog["object_id"].tolist(), "flux": [90, 20, 5]}
    gallery = galpost.evaluate("out.parquet", truth=truth).sections[-1].plots[0].draw()
    assert np.array([peak_of(picture) for picture in pictures(gallery)[::3]]) == pytest.approx(
        np.array(PLACES[::-1]), abs=1
    )
    (field / "in.csv").unlink()
    assert "`images`" in galpost.evaluate("out.parquet", truth=truth).sections[-1].text
    assert "`images`" in galpost.show("out.parquet").get_suptitle()


def test_a_fit_shows_a_model_that_leaves_only_noise(field):
    figure = galpost.show(
        galpost.fit("in.csv", pixel_scale=0.2, psf_fwhm_arcsec=0.5, profile="sersic", workers=1), "b"
    )
    image, model, residual = pictures(figure)
    assert all(picture.colorbar for picture in (image, model, residual))
    assert np.std(residual.get_array()) == pytest.approx(1, abs=0.25)
    assert peak_of(model) == pytest.approx(PLACES[1], abs=0.1)
    assert np.std(image.get_array() - model.get_array()) == pytest.approx(1, abs=0.25)


def test_the_command_writes_a_gallery(field):
    measure("in.csv", "out.parquet")
    command = [
        "show",
        "out.parquet",
        "-o",
        "all.html",
        "--where",
        "flux > 1",
        "--sort",
        "-flux",
        "--count",
        "1",
    ]
    assert "1 of 2 galaxies with flux > 1, highest flux first" in CliRunner().invoke(app, command).output
    assert '"object_id":["b"]' in (field / "all.html").read_text()


def test_the_figure_has_a_compass_a_scale_a_profile_and_its_neighbours_marked():
    light = sersic(1, 2e4, 1.2, 0.5, 30) + sersic(1, 2e3, 0.2, 1, 0).shift(-2.4, 3.6)
    turned = observed(light, sky_matrix=0.2 * np.array([[0.0, 1], [1, 0]]))
    row = {name: [value] for name, value in disk_row(2e4, 1.2, 0.5).items()} | {"object_id": ["galaxy"]}
    figure = galpost.show(row, images=[turned])
    marks = {text.get_text(): text.get_position() for text in pictures(figure)[0].axes.texts}
    assert marks["N"][0] > 0 == marks["N"][1]
    assert marks["E"][1] > 0 == marks["E"][0]
    assert "2\N{DOUBLE PRIME}" in marks
    named = {text for axes in figure.axes for text in axes.get_legend_handles_labels()[1]}
    assert named == {"Half-light ellipse", "Neighbour", "Disk", "Data"}


def test_a_posterior_displays_itself_and_makes_a_corner_plot(tmp_path):
    posterior = galpost.Catalog(toy(1)[0]).posterior(2**55)
    page = galpost.Posterior(posterior.mixture, "<b>x</b>")._repr_html_()
    assert "&lt;b&gt;x" in page
    assert page.count("<svg") == 4
    assert f"<td>{posterior.median('mag'):.4g}</td>" in page
    pure_disk = replace(posterior.mixture, means=posterior.mixture.means - [9, 0, 0])
    galpost.show(galpost.Posterior(pure_disk, "disk"), output=tmp_path / "corner.png")
    assert (tmp_path / "corner.png").read_bytes().startswith(b"\x89PNG")
