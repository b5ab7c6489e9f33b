"""Opening files with CFITSIO, which takes brackets in a name as orders, such as to write a copy."""

import os
import weakref

import fitsio

from ..core.options import PathName


def open_fits(path: PathName, mode: str = "r") -> fitsio.FITS:
    """Open a file by a descriptor's name, so that its own name stays text."""
    descriptor = os.open(path, os.O_RDWR if mode == "rw" else os.O_RDONLY)
    try:
        file = fitsio.FITS(f"/dev/fd/{descriptor}", mode)
    except OSError:
        os.close(descriptor)
        raise
    weakref.finalize(file, os.close, descriptor)
    return file
