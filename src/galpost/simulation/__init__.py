"""The renderer, and the simulated galaxies and skies drawn with it."""
