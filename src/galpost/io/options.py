"""What a caller can say about the input, for all rows at once."""

from os import PathLike
from typing import TypedDict

PathName = str | PathLike[str]


class InputOptions(TypedDict, total=False):
    """Each option beats the column of the same name, which beats the header. None means not given."""

    psf_file: PathName | None
    psf_fwhm_arcsec: float | None
    variance_file: PathName | None
    sigma_file: PathName | None
    invvar_file: PathName | None
    mask_file: PathName | None
    pixel_scale: float | None
    zeropoint: float | None
