"""The sample of Ghosh et al. (2023, ApJ 953, 134), section 2.1 and appendix B, as SQL."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.errors import RequestError

DEFAULT_RERUN = "pdr2_wide"
BANDS = ("g", "r", "i", "z", "y")

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
# For each release: its table of common columns, its name for the blendedness, and its cut for a clean object.
_RELEASES = {
    "pdr2": ("smallcat", "blendedness_abs_flux", "NOT {}_cleanflags_any"),
    "pdr3": ("summary", "blendedness_abs", "{}_is_clean_allpixels"),
}
# Failed spectra are stored as negative numbers, 9.99999 or NaN, which PostgreSQL sorts above all others.
_HAS_SPECTRUM = "specz_redshift > 0 AND specz_redshift < 9"
_REDSHIFT = f"CASE WHEN {_HAS_SPECTRUM} THEN specz_redshift ELSE photoz_best END"


@dataclass(frozen=True)
class Bin:
    """Galaxies with ``low < redshift <= high``, and the band and the side of their cutouts."""

    name: str
    low: float
    high: float
    band: str
    size_arcsec: float

    def __post_init__(self) -> None:
        if not (
            re.fullmatch(r"[A-Za-z0-9_.-]+", self.name)
            and 0 <= self.low < self.high < math.inf
            and self.band in BANDS
            and 0 < self.size_arcsec < math.inf
        ):
            raise RequestError(
                f"{self} is not a bin. It needs a plain name, rising redshifts, a band among "
                f"{', '.join(BANDS)} and a positive size, as in low:0:0.25:g:30."
            )

    @classmethod
    def parse(cls, text: str) -> "Bin":
        """Read ``NAME:LOW:HIGH:BAND:SIZE``."""
        try:
            name, low, high, band, size = text.split(":")
            numbers = float(low), float(high), float(size)
        except ValueError:
            raise RequestError(
                f"The bin {text} is not NAME:LOW:HIGH:BAND:SIZE, as in low:0:0.25:g:30."
            ) from None
        return cls(name, numbers[0], numbers[1], band.lower(), numbers[2])


PAPER_BINS = (Bin("low", 0, 0.25, "g", 30), Bin("mid", 0.25, 0.5, "r", 24), Bin("high", 0.5, 0.75, "i", 16))


def release_of(rerun: str) -> str:
    if not (match := re.fullmatch(rf"({'|'.join(_RELEASES)})_[a-z_]+", rerun)):
        raise RequestError(f"{rerun!r} is not a rerun. Choose pdr2_wide, pdr2_dud, pdr3_wide or pdr3_dud.")
    return match[1]


def sample_queries(
    *,
    rerun: str = DEFAULT_RERUN,
    bins: Sequence[Bin] = PAPER_BINS,
    mag_limit: float = 23.0,
    area: tuple[float, float, float, float] | None = None,
    max_risk: float = 0.1,
    clean: bool = True,
    max_blendedness: float | None = None,
    columns: Sequence[str] = (),
) -> list[str]:
    """Return a query for each bin. A spectroscopic redshift, where there is one, alone decides the bin.

    Args:
        rerun: The release and layer.
        bins: They must not overlap.
        mag_limit: The Kron or the CModel magnitude must be brighter, in the bin's band.
        area: Least and greatest RA, then least and greatest Dec, in degrees. RA may wrap through 0.
        max_risk: The limit on ``photoz_risk_best``, for galaxies without a spectrum.
        clean: Whether to leave out galaxies with any imaging flag in the bin's band.
        max_blendedness: The limit on the share of a galaxy's light that comes from its neighbours.
        columns: Further columns of the three tables that are joined.
    """
    table, blendedness, is_clean = _RELEASES[release_of(rerun)]
    _check(bins, columns)
    texts = []
    for one in bins:
        band = one.band
        outputs = [
            "object_id, ra, dec",
            f"{_REDSHIFT} AS redshift",
            f"CASE WHEN {_HAS_SPECTRUM} THEN specz_redshift_err ELSE photoz_std_best END AS redshift_err",
            f"CASE WHEN {_HAS_SPECTRUM} THEN 'spec' ELSE 'photo' END AS redshift_source",
            "stellar_mass",
            f"a_{band} AS extinction",
            f"'{one.name}' AS z_bin",
            f"'{band}' AS hsc_band",
            f"{_number(one.size_arcsec)} AS hsc_size_arcsec",
            f"'{rerun}' AS hsc_rerun",
            *dict.fromkeys(c for c in columns if c.lower() not in ("object_id", "ra", "dec", "stellar_mass")),
        ]
        cuts = [
            f"{_REDSHIFT} > {_number(one.low)}",
            f"{_REDSHIFT} <= {_number(one.high)}",
            f"({_HAS_SPECTRUM} OR photoz_risk_best < {_number(max_risk)})",
            f"({band}_kronflux_mag < {_number(mag_limit)} OR {band}_cmodel_mag < {_number(mag_limit)})",
            f"{band}_extendedness_value = 1",
        ]
        if clean:
            cuts.append(is_clean.format(band))
        if max_blendedness is not None:
            cuts += [f"NOT m_{band}_blendedness_flag", f"m_{band}_{blendedness} < {_number(max_blendedness)}"]
        if area is not None:
            cuts += _area_cuts(*area)
        lines = [
            "SELECT\n    " + ",\n    ".join(outputs),
            f"FROM {rerun}.{table}",
            *(f"    LEFT JOIN {rerun}.{other} USING (object_id)" for other in ("specz", "photoz_mizuki")),
            "WHERE\n    " + "\n    AND ".join(cuts),
            # IDs run by tract and patch, which is the order in which the image services are quickest.
            "ORDER BY object_id;",
        ]
        texts.append("\n".join(lines))
    return texts


def _check(bins: Sequence[Bin], columns: Sequence[str]) -> None:
    if not bins or len({one.name for one in bins}) < len(bins):
        raise RequestError("Give at least one bin, and give each a name of its own.")
    for first, second in itertools.pairwise(sorted(bins, key=lambda one: one.low)):
        if second.low < first.high:
            raise RequestError(
                f"The bins {first.name} and {second.name} overlap. Each galaxy must fall in one."
            )
    for name in columns:
        if not re.fullmatch(_NAME, name):
            raise RequestError(
                f"{name!r} is not a column's name. For an expression, write a query for `sql`."
            )


def _area_cuts(ra_min: float, ra_max: float, dec_min: float, dec_max: float) -> list[str]:
    if not -90 <= dec_min < dec_max <= 90 or ra_min == ra_max:
        raise RequestError("Give the least and greatest RA, then Dec, as in `area=(149.5, 150.5, 1.7, 2.7)`.")
    cuts = [f"dec >= {_number(dec_min)} AND dec < {_number(dec_max)}"]
    if not ra_max - ra_min >= 360:
        west, east = ra_min % 360, ra_max % 360
        cuts.append(f"(ra >= {_number(west)} {'AND' if west < east else 'OR'} ra < {_number(east)})")
    return cuts


def _number(value: float) -> str:
    if not math.isfinite(value):
        raise RequestError(f"A limit must be a finite number, but one is {value}.")
    return repr(float(value))
