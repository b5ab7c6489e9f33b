"""CPU time of a training step of a recipe, by its parts.

python benchmarks/training_speed.py [RECIPE]
"""

import itertools
import sys
import time

import torch
from survey_tools import cpu_seconds

from galpost.training.examples import examples_from
from galpost.training.models import Model
from galpost.training.optimisation import Run, optimise
from galpost.training.recipe import load_recipe
from galpost.training.stages import TRAINING, SimulatedScenes

CHUNKS, STEPS = 8, 6


def main(name: str = "default") -> None:
    torch.set_num_threads(1)
    # With so much reuse, the steps that are timed draw no scenes.
    recipe = load_recipe(name).changed("training", steps=STEPS, checks=1, reuse=1e6, pool=1000)
    model, source, scenes = Model.untrained(recipe), SimulatedScenes(recipe, TRAINING), []
    examples = examples_from(model, source(CHUNKS))  # compiles the kernels
    model.network.standardise(examples.features, examples.targets)
    drawing = cpu_seconds(lambda: scenes.extend(itertools.chain(*map(source, range(CHUNKS)))))
    preparing = cpu_seconds(lambda: examples_from(model, scenes))
    times: list[float] = []
    optimise(model, source, examples.take(slice(2)), Run(0, lambda *_: times.append(time.process_time())))
    size, step, each = recipe.training.batch_size, (times[-1] - times[0]) / (STEPS - 1), 1e3 / len(scenes)
    print(f"A scene: {drawing * each:.2f} ms to draw, {preparing * each:.2f} to prepare")
    print(f"A step of {size}: {step:.2f} s, or {1e3 * step / size:.2f} ms a scene")


if __name__ == "__main__":
    main(*sys.argv[1:])
