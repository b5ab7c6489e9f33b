"""From a row that names files to a cutout."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fitsio
import numpy as np

from ..core.cutout import Cutout, window_slices
from ..core.errors import RowError
from .options import InputOptions

_BAD_PLANES = ("BAD", "SAT", "NO_DATA", "UNMASKEDNAN")


@dataclass(frozen=True)
class FileReader:
    folder: Path
    options: InputOptions

    def read(self, row: Mapping[str, Any], window: int) -> Cutout:
        try:
            return self._read({**row, **{k: v for k, v in self.options.items() if v is not None}}, window)
        except OSError as error:
            raise RowError(str(error)) from error

    def _read(self, row: Mapping[str, Any], window: int) -> Cutout:
        with fitsio.FITS(self.folder / row["file_name"]) as file:
            planes = [hdu for hdu in file if hdu.has_data()]
            header, image = planes[0].read_header(), planes[0].read().astype(np.float32)
            zeropoint, mask, sigma = row.get("zeropoint"), ~np.isfinite(image), None
            if zeropoint is None:
                zeropoint = 2.5 * np.log10(file[0].read_header()["FLUXMAG0"])
            if len(planes) == 3:
                bits = planes[1].read_header()
                mask |= (
                    planes[1].read() & sum(1 << bits[f"MP_{n}"] for n in _BAD_PLANES if f"MP_{n}" in bits) > 0
                )
                sigma = np.sqrt(planes[2].read(), dtype=np.float32)
        if "sigma_file" in row:
            sigma = fitsio.read(self.folder / row["sigma_file"]).astype(np.float32)
        if sigma is not None:
            mask |= ~((sigma > 0) & np.isfinite(sigma))
        x, y = row.get("x", (image.shape[1] - 1) / 2), row.get("y", (image.shape[0] - 1) / 2)
        if "ra" in row:
            from astropy.wcs import WCS

            x, y = map(float, WCS(dict(header)).world_to_pixel_values(row["ra"], row["dec"]))
        psf = fitsio.read(self.folder / row["psf_file"]).astype(np.float32)
        rows, columns = window_slices(image.shape, x, y, window)
        return Cutout(
            image=image[None, rows, columns].copy(),
            mask=mask[None, rows, columns].copy(),
            sigma=None if sigma is None else sigma[None, rows, columns].copy(),
            psfs=(psf / psf.sum(),),
            x=x - columns.start,
            y=y - rows.start,
            pixel_scale=row.get("pixel_scale") or 3600 * abs(header["CD2_2"]),
            zeropoint=zeropoint,
            object_id=row["object_id"],
            origin=(columns.start, rows.start),
        )
