"""Opening files with CFITSIO, which takes brackets in a name as orders, such as to write a copy."""

import os
import re
import weakref

import fitsio

from ..core.options import PathName

# Brackets choose HDUs or outputs, a final +N an HDU, and fitsio expands variables.
_ORDERS = re.compile(r"[\[\]()$%*?]|://|\+\d+$|\s$")


def open_fits(path: PathName, mode: str = "r") -> fitsio.FITS:
    """Open a file. One whose name could be taken as orders goes by its descriptor's, which Windows lacks."""
    if not _ORDERS.search(name := os.path.abspath(path)):  # noqa: PTH100
        return fitsio.FITS(name, mode)
    descriptor = os.open(path, os.O_RDWR if mode == "rw" else os.O_RDONLY)
    try:
        file = fitsio.FITS(f"/dev/fd/{descriptor}", mode)
    except OSError:
        os.close(descriptor)
        raise
    weakref.finalize(file, os.close, descriptor)
    return file
