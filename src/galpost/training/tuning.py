"""A search for the hyper-parameters that give the lowest validation loss."""

import json
from pathlib import Path

from ..core.errors import RequestError
from ..core.options import PathName
from ..files.atomic import atomic_path, check_destination
from ..files.guard import guarded
from .models import Model
from .optimisation import Diverged
from .recipe import RecipeName, load_recipe
from .stages import running, train_on_simulations


@guarded
def tune(
    recipe: RecipeName,
    output: PathName,
    *,
    trials: int = 12,
    steps: int | None = None,
    device: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> dict[str, float]:
    """Train short runs with settings that Optuna proposes, and write a recipe with the best of them.

    Args:
        recipe: A TOML file, or the name of a shipped recipe. Its own settings are the first trial.
        output: The recipe to write, which extends that one.
        trials: How many runs to make.
        steps: The length of each; by default a tenth of the recipe's.
        device, workers, overwrite, progress: As for `train`.

    Returns:
        The best settings, and their ``validation`` loss.

    >>> _ = Path("tiny.toml").write_text('''extends = "paper-high"
    ... network = {channels = 2, width = 16, depth = 1}
    ... training = {steps = 2, batch_size = 8, validation = 8}''')
    >>> galpost.tune("tiny.toml", "best.toml", trials=1)["batch_size"]
    8
    """
    try:
        import optuna
    except ImportError:
        raise RequestError("The search needs Optuna. Install galpost[tune].") from None
    base, path = load_recipe(recipe), Path(output)
    parent = str(Path(recipe).absolute()) if Path(recipe).is_file() else str(recipe)
    check_destination(path, overwrite)
    settings, length = base.training, steps or max(base.training.steps // 10, 1)
    ranges = {
        "learning_rate": (settings.learning_rate / 8, settings.learning_rate * 8),
        "weight_decay": (1e-5, 0.3),
        "batch_size": (max(settings.batch_size // 2, 1), settings.batch_size * 2),
        **({"momentum": (0.8, 0.995)} if settings.optimiser != "adamw" else {}),
    }

    def objective(trial: optuna.Trial) -> float:
        chosen = {
            name: (trial.suggest_int if name == "batch_size" else trial.suggest_float)(name, *ends, log=True)  # type: ignore[arg-type]
            for name, ends in ranges.items()
        }
        # Every trial sees as many galaxies, so that a larger batch gains nothing from that alone.
        count = max(length * settings.batch_size // chosen["batch_size"], 1)
        model = Model.untrained(base.changed("training", **chosen, steps=count, checks=1))
        with running(model, device, workers, progress) as run:
            return train_on_simulations(model, run)[-1]["validation"]

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=5))
    study.enqueue_trial(
        {name: min(max(getattr(settings, name), low), high) for name, (low, high) in ranges.items()}
    )
    study.optimize(objective, trials, catch=(Diverged,))
    if not study.get_trials(states=[optuna.trial.TrialState.COMPLETE]):
        raise RequestError("Every trial diverged. Lower the recipe's learning_rate.")
    lines = [f"extends = {json.dumps(parent, ensure_ascii=False)}", "", "[training]"]
    with atomic_path(path) as temporary:
        text = "\n".join(lines + [f"{name} = {value!r}" for name, value in study.best_params.items()])
        temporary.write_text(text + "\n", encoding="utf-8")
    return {**study.best_params, "validation": study.best_value}
