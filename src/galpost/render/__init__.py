"""From parameters and a PSF to pixels, with derivatives."""
