"""What fine-tuning gains on a survey where the bundled model is off, and what bands and new targets give.

python benchmarks/adaptation.py FOLDER [labels] [inject] [bands]
"""

import sys
import time
from pathlib import Path

import galpost

SURVEY = Path(__file__).resolve().parents[1] / "examples" / "new_survey.toml"
LABELLED, UNSEEN = 20_000, 2000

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
    return table if table.exists() else galpost.simulate(recipe, folder, count=count, seed=seed)


def show(title: str, table: Path, **options: object) -> None:
    catalog = galpost.predict(table, **options)
    print(title)
    for name, found in galpost.score(catalog, table.with_name("truth.csv")).items():
        print(f"  {name:16} err68 {found['err68']:.4f}  cover68 {found['rank_cover68']:.1f}", flush=True)


def fine_tune(folder: Path, kind: str) -> None:
    survey, unseen = (
        simulated(SURVEY, folder / "survey", LABELLED, 1),
        simulated(SURVEY, folder / "unseen", UNSEEN, 2),
    )
    model = folder / f"{kind}.safetensors"
    how = (
        {"inject": True, "recipe": SURVEY} if kind == "inject" else {"labels": survey.with_name("truth.csv")}
    )
    show("The bundled model", unseen)
    wall, cpu = time.perf_counter(), time.process_time()
    print(galpost.finetune(survey, model, overwrite=True, **how))
    show(
        f"After {time.perf_counter() - wall:.0f} s ({time.process_time() - cpu:.0f} s of CPU)",
        unseen,
        model=model,
    )


def compare_bands(folder: Path) -> None:
    for count, bands in ((3, THREE_BANDS), (1, '[{ name = "i" }]')):
        recipe, model = folder / f"bands{count}.toml", folder / f"bands{count}.safetensors"
        recipe.write_text(SMALL_MODEL.format(survey=SURVEY, bands=bands))
        galpost.train(recipe, model, overwrite=True)
        unseen = simulated(folder / "bands3.toml", folder / "coloured", UNSEEN, 3)
        show(f"{count} band(s)", unseen, model=model, bands=["i", "r", "g"][:count])


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for part in sys.argv[2:] or ("labels", "inject", "bands"):
        compare_bands(Path(sys.argv[1])) if part == "bands" else fine_tune(Path(sys.argv[1]), part)
