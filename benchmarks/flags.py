"""How often `predict` raises each flag where it should, and where it should not.

python benchmarks/flags.py [GALAXIES]
"""

import sys

import numpy as np
from simulations import FIELD, measured, survey

from galpost.simulation.description import LogUniformRadii, Simulation


def print_flags(count: int) -> None:
    isolated, wide = (
        FIELD.model_copy(update={"neighbours": 0}),
        FIELD.model_copy(update={"stamp_pixels": ((256, 256),)}),
    )

    def sized(low: float, high: float) -> LogUniformRadii:
        return LogUniformRadii(law="log-uniform", arcsec=(low, high))

    def by_signal(low: float, high: float, **changes: object) -> Simulation:
        return survey(
            **{"magnitude": None, "signal_to_noise": (low, high), "faintest_signal_to_noise": 0} | changes
        )

    either, small = ("blended", "irregular"), sized(0.2, 1)
    cases = [
        ("Close pairs", either, survey(conditions=isolated, merging=1), lambda t: True),
        (
            "Mergers, with disturbed disks",
            either,
            survey(conditions=isolated, merging=1, disturbed=1),
            lambda t: True,
        ),
        ("Smooth, isolated galaxies", either, survey(conditions=isolated), lambda t: True),
        ("Neighbours give over 10% of the light", ("blended",), survey(merging=0.3), lambda t: t["blended"]),
        (
            "Neighbours give under 5%",
            ("blended",),
            survey(merging=0.3),
            lambda t: t["neighbour_share"] < 0.05,
        ),
        ("Disturbed disks", ("irregular",), survey(disturbed=1), lambda t: t["irregular"]),
        ("Ordinary spirals", ("irregular",), survey(spiral=1), lambda t: True),
        ("Stars", ("point_like",), survey(radius=sized(1e-3, 1e-3)), lambda t: True),
        ("Galaxies larger than 0.3 arcsec", ("point_like",), survey(), lambda t: t["re_arcsec"] > 0.3),
        ("Empty sky", ("no_source",), by_signal(0.01, 0.01, radius=small), lambda t: True),
        (
            "Galaxies with signal-to-noise 10 to 30",
            ("no_source",),
            by_signal(10, 30, radius=small),
            lambda t: True,
        ),
        (
            "Radius as large as the stamp",
            ("edge",),
            survey(conditions=wide, radius=sized(16, 30), magnitude=(13, 19)),
            lambda t: t["re_major_arcsec"] > 128 * 0.168,
        ),
        (
            "Signal-to-noise twice the limit",
            ("out_of_range",),
            by_signal(2e6, 3e6, radius=small),
            lambda t: True,
        ),
        (
            "Signal-to-noise half the limit",
            ("out_of_range", "no_source"),
            by_signal(2, 2.5, radius=small),
            lambda t: True,
        ),
        ("Survey galaxies", ("out_of_range",), survey(), lambda t: True),
    ]
    print("\n| Targets | Flag | Flagged | Of |\n|---|---|---|---|")
    for title, flags, simulation, wanted in cases:
        scenes, catalog = measured(simulation, count)
        hits = [
            bool({*flags} & {*text.split(",")})
            for s, text in zip(scenes, catalog["flags"], strict=True)
            if wanted(s.truth)
        ]
        print(
            f"| {title} | {' or '.join(f'`{flag}`' for flag in flags)} | {np.mean(hits):.1%} | {len(hits)} |",
            flush=True,
        )


if __name__ == "__main__":
    print_flags(int(sys.argv[1]) if sys.argv[1:] else 500)
