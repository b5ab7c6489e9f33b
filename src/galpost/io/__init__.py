"""Reading tables, images and PSFs, and writing catalogues."""
