"""`predict` against `fit`, on every galaxy brighter than magnitude 23 in some real images.

    python benchmarks/real_fields.py fields.csv

The table names the images and their PSFs. A source is a galaxy unless both methods call it point-like.
"""

import sys

import numpy as np

import galpost
from galpost.analysis.scoring.pairs import Agreement
from galpost.analysis.scoring.scores import err68, percent
from galpost.core.quantities import BT, MAG, RE

FAINTEST = 23


def main(table: str) -> None:
    both = galpost.predict(table, detect=True, workers=1), galpost.fit(table, detect=True, workers=1)
    bright = np.fmin(*(catalog["mag"] for catalog in both)) < FAINTEST
    stars = np.all([["point_like" in flags for flags in catalog["flags"]] for catalog in both], axis=0)
    unflagged = np.all([catalog["flags"] == "" for catalog in both], axis=0)
    print(f"| Galaxies | Count | err68 | Median offset | Agree at 68% | At 95% |\n{'|---' * 6}|")
    for title, rows in (("All", bright & ~stars), ("Unflagged", bright & unflagged)):
        figures = []
        for quantity in (BT, RE, MAG):
            values = [catalog[quantity.name][rows] for catalog in both]
            intervals = [
                {k: tuple(c[f"{quantity.name}_{end}{k}"][rows] for end in ("lo", "hi")) for k in ("68", "95")}
                for c in both
            ]
            agreement, offsets = Agreement(quantity, *values, *intervals), values[0] - values[1]
            shares = (f"{percent(agreement.within_errors(key)):.0f}" for key in ("68", "95"))
            figures.append((f"{err68(offsets):.3f}", f"{np.nanmedian(offsets):+.3f}", *shares))
        print(f"| {title} | {rows.sum()} | {' | '.join(map(' / '.join, zip(*figures, strict=True)))} |")


if __name__ == "__main__":
    main(sys.argv[1])
