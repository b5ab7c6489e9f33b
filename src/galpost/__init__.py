"""Bayesian bulge-to-total ratios, radii and fluxes of galaxies."""

from typing import Any

import lazy_loader

from .core.errors import needs_extra

# The public names are listed in __init__.pyi and imported on first use, since some take seconds to load.
_imported, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    try:
        return _imported(name)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise

    def unavailable(*arguments: Any, **keywords: Any) -> None:
        """This needs the extra ``train``."""
        raise needs_extra(name)

    return unavailable
