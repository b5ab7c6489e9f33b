"""Running a job over every galaxy of an input."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["hsc"])
