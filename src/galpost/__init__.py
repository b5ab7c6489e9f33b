"""Bayesian bulge-to-total ratios, radii and fluxes of galaxies."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, since PyTorch takes seconds to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
