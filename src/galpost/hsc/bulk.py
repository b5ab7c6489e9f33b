"""Fetching a batch of files from the cutout service or the PSF picker."""

import re
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import httpx

from ..files.atomic import atomic_path
from .service import Session, TransientError

BATCH_ROWS = 990

_MEMBER = re.compile(r"(?:.*/)?(\d{1,6})-[^/]*\.fits")
_FIRST_LINE = 2  # the server counts from 1, and counts the header
_MAX_MEMBER_BYTES = 2 << 30


@dataclass(frozen=True)
class Service:
    """`path` has a place for the release, and `header` names the fields of a request's line."""

    folder: str
    path: str
    header: str


CUTOUTS = Service(
    "cutouts", "das_cutout/{}/cgi-bin/cutout", "#? rerun type filter tract ra dec sw sh image mask variance"
)
PSFS = Service("psfs", "psf/{}/cgi/getpsf?bulk=on", "#? rerun type filter tract patch ra dec centered")


def fetch(session: Session, service: Service, release: str, wanted: Mapping[Path, str]) -> None:
    """Make each file that does not exist yet from its request's line. One without coverage stays absent.

    The server tells of no coverage by leaving a member out, which a faulty reply can do too. So we ask
    for the rest again, at least once, until a whole reply brings nothing more.
    """

    def attempt(failures: int) -> bool:
        """Return whether any file arrived."""
        paths = [path for path in wanted if not path.exists()]
        listing = "\n".join([service.header, *(wanted[path] for path in paths), ""])
        try:
            with session.upload(service.path.format(release), listing) as response:
                for line, content in _members(response.iter_bytes()):
                    if 0 <= line - _FIRST_LINE < len(paths):
                        _store(paths[line - _FIRST_LINE], content)
        except (TransientError, httpx.RequestError):
            if not any(path.exists() for path in paths):
                raise
        return any(path.exists() for path in paths)

    replies = 0
    while not all(path.exists() for path in wanted):
        replies += 1
        if not session.retrying(attempt) and replies > 1:
            return


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.stat().st_size < len(content):
        with atomic_path(path) as temporary:
            temporary.write_bytes(content)


def _members(chunks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield the file for each line of the request. Nothing but that number is taken from a member's name.

    Where tracts overlap, a line has a member from each, and the largest is the least cut by an edge.
    """
    held: tuple[int, bytes] | None = None
    stream: Any = SimpleNamespace(read=lambda size: next(filter(None, chunks), b""))  # tarfile buffers it
    try:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                match = _MEMBER.fullmatch(member.name)
                if not (match and member.isfile() and member.size <= _MAX_MEMBER_BYTES):
                    continue
                if held is not None and held[0] != int(match[1]):
                    yield held
                    held = None
                content = archive.extractfile(member).read()  # type: ignore[union-attr]
                if not content.startswith(b"SIMPLE"):
                    raise TransientError("a file in its reply was not FITS")
                if held is None or len(content) > len(held[1]):
                    held = int(match[1]), content
    except tarfile.TarError as error:
        raise TransientError(f"its reply was damaged: {error}") from error
    if held is not None:
        yield held
