"""What a column's heading says: which position it holds, and in which unit."""

import re
from collections.abc import Collection, Mapping, Sequence

_UNITS = {
    "deg": "deg(?:rees?)?|dms|ddmmss+",
    "rad": "rad(?:ians?)?",
    "hourangle": "hourangle|hours?|hrs?|h",
    "arcmin": "arcmin(?:utes?)?",
    "arcsec": "arcsec(?:onds?)?",
    "mas": "mas",
}
_OWNER = "(?P<owner>coord|target|obj|object|gal|galaxy|source|skycentroid)?"
_ABOUT = f"(?:j?20000?|icrs|fk5|mean|stack|obj|gal|decimal|in|hms|hhmmss+|{'|'.join(_UNITS.values())})*"
_CENTRE = "(?:win|peak|psf|model)?"  # Source Extractor's ways to find one
_EXTRACTED = f"{{}}{_CENTRE}(?:j2000|sky)|{{}}{_CENTRE}world"
_PIXEL = f"{{0}}(?:in)?(?:px|pix|pixels?)|{{0}}{_CENTRE}image|{{0}}centroid"
# These are matched against `letters`. A column that they leave out may still be `position_like`.
_POSITIONS = {
    "ra": re.compile(f"{_OWNER}(?:ra|rightascension|{_EXTRACTED.format('alpha', 'x')})({_ABOUT})"),
    "dec": re.compile(f"{_OWNER}(?:declination|decl?|de|{_EXTRACTED.format('delta', 'y')})({_ABOUT})"),
    "x": re.compile(_PIXEL.format("x")),
    "y": re.compile(_PIXEL.format("y")),
}
_MINUTES = re.compile("(ra|dec?)(m|min|minutes|arcmin)")  # of an angle that is split over three columns
_TWINS = {
    "ra|alpha": ("dec", "de", "decl", "delta"),
    "long?": ("lat",),
    "(^|(?<=^gal))l$": ("b",),
    "col(umn)?": ("row",),
    "x": ("y",),
}
_PLACE_ON_IMAGE = re.compile(
    r"(?!.*(scale|size|npix|err))([bcip]x|x(c|\d|fit|init|arcsec)"
    "|.*(cen|pos|pix|coord|image|world|peak|target|obj|gal|source).*)"
)
_GREEK = str.maketrans({"°": "deg", "\N{GREEK SMALL LETTER ALPHA}": "alpha", "δ": "delta"})
_BOTH_ANGLES = re.compile("(sky)?(coords?|coordinates?|position)|radec.*")


def letters(heading: str) -> str:
    """Return a heading without case, spaces or punctuation: ``R.A. (°)`` gives ``radeg``."""
    return re.sub(r"[\W_]+", "", heading.lower().translate(_GREEK))


def without_unit(heading: str) -> str:
    """Return a heading without the brackets at its end."""
    return re.sub(r"\s*[(\[][^(\[]*[)\]]\s*$", "", heading)


def angle_unit(heading: str) -> str:
    """Return the unit of angle that a heading gives, or nothing."""
    match = _POSITIONS["ra"].fullmatch(letters(heading)) or _POSITIONS["dec"].fullmatch(letters(heading))
    if match:
        about = re.sub("hms|hhmmss+", "", match[2])  # that is how a right ascension in parts is read anyway
        return next((unit for unit, words in _UNITS.items() if re.search(words, about)), "")
    return standard_unit(heading.removeprefix(without_unit(heading)))


def standard_unit(text: str) -> str:
    """Return the usual name of a unit of angle, or of one for each pixel; nothing for any other text."""
    word = letters(text.partition("/")[0])
    return next((unit for unit, words in _UNITS.items() if re.fullmatch(words, word)), "")


def first_pixel(heading: str) -> int:
    """Return the number that a column gives to the first pixel. Source Extractor counts from 1."""
    return int(bool(re.fullmatch(f"[xy]{_CENTRE}_image", heading.strip().lower())))


def is_position(heading: str) -> bool:
    """Return whether a heading is a usual spelling of one coordinate."""
    return any(pattern.fullmatch(letters(heading)) for pattern in _POSITIONS.values())


def position_columns(
    headings: Sequence[str], named: Collection[str], mapped: Mapping[str, str]
) -> dict[str, int]:
    """Return the places of the positions that a table spells in another way.

    Args:
        headings: The table's own.
        named: The columns that it has under their standard names, or through `mapped`.
        mapped: The caller's choice of columns, which nothing here overrules.
    """
    found: dict[str, int] = {}
    spelled = [letters(heading) for heading in headings]
    matches = {
        axis: [(place, match) for place, name in enumerate(spelled) if (match := pattern.fullmatch(name))]
        for axis, pattern in _POSITIONS.items()
    }
    if "" in (mapped.get("ra"), mapped.get("dec")) or mapped.get("x"):
        return found
    if not any(map(_MINUTES.fullmatch, spelled)) or not any(map(angle_unit, headings)):
        # The galaxy's own position comes before that of a "target", and the two are never mixed.
        for owner in dict.fromkeys([None, *(match["owner"] for _, match in matches["ra"])]):
            pair = {
                axis: next((place for place, match in matches[axis] if match["owner"] == owner), -1)
                for axis in ("ra", "dec")
                if axis not in named
            }
            if -1 not in pair.values():
                found = pair
                break
    # A plain y with no x is usually a magnitude, and gives way.
    if "x" not in named and not mapped.keys() & {"x", "y"} and matches["x"] and matches["y"]:
        found |= {axis: matches[axis][0][0] for axis in "xy"}
    return found


def position_like(headings: Sequence[str]) -> list[str]:
    """Return the headings that look like a position: alone, or as twins such as ra_host and dec_host."""
    stems = {re.sub("(deg|hms|dms|hours|[hd])$", "", letters(heading)): heading for heading in headings}
    for stem, heading in stems.items():
        for first, seconds in _TWINS.items():
            for match in re.finditer(first, stem) if first != "x" or _PLACE_ON_IMAGE.fullmatch(stem) else ():
                for twin in (stem[: match.start()] + second + stem[match.end() :] for second in seconds):
                    if twin in stems:
                        return [heading, stems[twin]]
    return [h for h in headings if is_position(h) or _BOTH_ANGLES.fullmatch(letters(without_unit(h)))]
