"""From single galaxies to samples of them."""
