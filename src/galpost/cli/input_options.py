"""The arguments that describe an input."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Input = Annotated[
    list[str], Argument(metavar="INPUT...", help="A table, a folder of FITS files, or FITS files.")
]


def input_options(
    psf_file: Annotated[Path | None, Option(help="PSF image for all rows.")] = None,
    pixel_scale: Annotated[float | None, Option(help="Arcseconds a pixel.")] = None,
    zeropoint: Annotated[float | None, Option(help="Magnitude of a flux of 1.")] = None,
) -> dict[str, Any]:
    return dict(locals())
