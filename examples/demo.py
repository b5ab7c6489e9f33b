"""Simulate a few galaxies, measure them, and draw one: python examples/demo.py FOLDER"""

import sys
from pathlib import Path

import galpost

folder = Path(sys.argv[1])
truth, picture = folder / "galaxies" / "truth.csv", folder / "posterior.png"
table = galpost.simulate("paper-high", truth.parent, count=8, overwrite=True)
catalog = galpost.predict(table, folder / "catalog.parquet", overwrite=True)
galpost.show(catalog, catalog["object_id"][0], picture, truth=truth, overwrite=True)

for object_id in catalog["object_id"]:
    posterior = catalog.posterior(object_id)
    cells = (
        "{} {:.3f} [{:.3f}, {:.3f}]".format(q, posterior.median(q), *posterior.interval(q))
        for q in ("bt", "re_arcsec", "mag")
    )
    print(object_id, *cells, sep="   ")
print(f"Wrote {folder / 'catalog.parquet'} and {picture}")
