"""Draw the README's picture from the output of `make demo`: python tools/make_readme_picture.py"""

import io
import shutil
import sys
from pathlib import Path

import numpy as np
from astropy.io import fits
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

import galpost

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "demo.webp"
_SHOWN = 2  # galaxies
_ORANGE = "#e69f00"


def gallery_rows(page_file: Path) -> Image.Image:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1480, "height": 900})
        page.goto(page_file.absolute().as_uri())
        last = page.locator("article").nth(_SHOWN - 1).bounding_box()
        assert last
        clip = {
            "x": last["x"] + 8,
            "y": 0,
            "width": last["width"] - 8,
            "height": last["y"] + last["height"] - 2,
        }
        return Image.open(io.BytesIO(page.screenshot(clip=clip)))  # type: ignore[arg-type]


def field(folder: Path, side: int) -> Image.Image:
    """Return the image, with a ring around each galaxy that was found."""
    pixels, catalog = fits.getdata(folder / "field.fits"), galpost.read_catalog(folder / "catalog.parquet")
    figure = Figure(figsize=(1, 1), dpi=side)
    axes = figure.add_axes((0, 0, 1, 1))
    noise = -np.percentile(pixels, 16)
    axes.imshow(pixels, cmap="gray", norm=AsinhNorm(4 * noise, -noise, 150 * noise), origin="lower")
    galaxies = ["point_like" not in flags for flags in catalog["flags"]]
    axes.scatter(catalog["x"][galaxies], catalog["y"][galaxies], 14, "none", edgecolors=_ORANGE, lw=0.12)
    axes.set(xlim=(0, pixels.shape[1] - 1), ylim=(0, pixels.shape[0] - 1))
    axes.set_axis_off()
    figure.savefig(packed := io.BytesIO())
    return Image.open(packed)


def main(folder: Path) -> None:
    rows = gallery_rows(folder / "gallery.html")
    whole = Image.new("RGB", (rows.height + rows.width, rows.height))
    whole.paste(field(folder, rows.height))
    whole.paste(rows, (rows.height, 0))
    PICTURE.parent.mkdir(exist_ok=True)
    whole.save(PICTURE, quality=80)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo"))
