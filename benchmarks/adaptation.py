"""What fine-tuning gains on a survey where the bundled model is off, and what bands and new targets give.

python benchmarks/adaptation.py FOLDER [bundled] [labels] [inject] [bands]
"""

import sys
import time
from pathlib import Path

import galpost
from galpost.tables.reading import read_table

SURVEY = Path(__file__).resolve().parents[1] / "examples" / "new_survey.toml"
LABELLED, UNSEEN, STEPS = 4000, 1000, 300
SHOWN = ("bt", "re_arcsec", "flux", "sersic_n", "angle_deg", "nucleus_share", "disk_re_arcsec")
LABELS = ["object_id", "bt", "re_arcsec", "mag"]

SMALL_MODEL = """
extends = "{survey}"
targets = ["bt", "re_arcsec", "flux", {{ name = "disk_re_arcsec", transform = "log", scaling = "length" }}]
band = {bands}
[network]
channels = 4
width = 128
depth = 2
components = 3
[training]
steps = 1000
batch_size = 96
reuse = 3
learning_rate = 0.004
validation = 3000
"""
THREE_BANDS = """[
    { name = "i" },
    { name = "r", disk_colour = 0.3, bulge_colour = 0.6, colour_scatter = 0.1 },
    { name = "g", disk_colour = 0.7, bulge_colour = 1.5, colour_scatter = 0.15 },
]"""


def simulated(recipe: Path, folder: Path, count: int, seed: int) -> Path:
    table = folder / "catalog.csv"
    return table if table.exists() else galpost.simulate(recipe, folder, count=count, seed=seed, workers=1)


def show(title: str, table: Path, **options: object) -> None:
    catalog = galpost.predict(table, workers=1, **options)
    print(title)
    for name, found in galpost.score(catalog, table.with_name("truth.csv")).items():
        if name in SHOWN:
            print(f"  {name:16} err68 {found['err68']:.4f}  cover68 {found['rank_cover68']:.1f}", flush=True)


def fine_tune(folder: Path, kind: str) -> None:
    survey, unseen = (
        simulated(SURVEY, folder / "survey", LABELLED, 1),
        simulated(SURVEY, folder / "unseen", UNSEEN, 2),
    )
    (folder / "quasars.toml").write_text(f'extends = "{SURVEY}"\nnucleus = 0.8')
    quasars = simulated(folder / "quasars.toml", folder / "quasars", UNSEEN // 2, 3)
    model = None if kind == "bundled" else folder / f"{kind}.safetensors"
    if model:
        labels = read_table(survey.with_name("truth.csv")).select(LABELS)
        how = {"inject": True, "recipe": SURVEY} if kind == "inject" else {"labels": labels}
        start = time.process_time()
        print(galpost.finetune(survey, model, steps=STEPS, overwrite=True, **how))
        print(f"That took {time.process_time() - start:.0f} s of CPU")
    show(kind, unseen, model=model)
    show(f"{kind}, on quasars", quasars, model=model, nucleus=True)


def compare_bands(folder: Path) -> None:
    for count, bands in ((3, THREE_BANDS), (1, '[{ name = "i" }]')):
        recipe, model = folder / f"bands{count}.toml", folder / f"bands{count}.safetensors"
        recipe.write_text(SMALL_MODEL.format(survey=SURVEY, bands=bands))
        galpost.train(recipe, model, overwrite=True)
        unseen = simulated(folder / "bands3.toml", folder / "coloured", UNSEEN, 3)
        show(f"{count} band(s)", unseen, model=model, bands=["i", "r", "g"][:count])


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for part in sys.argv[2:] or ("bundled", "labels", "inject", "bands"):
        compare_bands(Path(sys.argv[1])) if part == "bands" else fine_tune(Path(sys.argv[1]), part)
