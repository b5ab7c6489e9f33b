"""From one simulated image to a catalogue and a gallery: python examples/demo.py FOLDER"""

import sys
from pathlib import Path

from simulated_field import write_field

import galpost

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
truth = write_field(folder / "field.fits")

catalog = galpost.predict(folder / "field.fits", folder / "catalog.parquet", detect=True, overwrite=True)
galaxies = "'point_like' not in flags"
galpost.show(catalog, output=folder / "gallery.html", where=galaxies, sort="mag", overwrite=True)

print(f"Measured {len(catalog)} sources in {folder / 'field.fits'}, with the PSF of its stars.")
print(galpost.compare(catalog, truth))
print(f"Wrote {folder / 'catalog.parquet'}. Open {folder / 'gallery.html'} in a browser.")
