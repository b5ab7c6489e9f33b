"""What one image tells about itself: its sky, noise, sources, stars and PSF."""
