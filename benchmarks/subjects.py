"""Models on pools of shapes, each embedded once for all the tasks that a benchmark tries on it."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path

import jax
import numpy as np
from scipy.spatial.transform import Rotation

from maml_pointnet.data.augment import PERTURBATIONS, perturbed
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.episodes import Pool
from maml_pointnet.data.splits import distinct_shapes, split_shapes
from maml_pointnet.evaluation.evaluator import Evaluator
from maml_pointnet.evaluation.metrics import Predictions, Score
from maml_pointnet.runs.model import Model
from maml_pointnet.runtime import devices

MODELNET40, SHAPENET = Path("data/modelnet40.h5"), Path("data/shapenet.h5")


def _turned(degrees: float) -> Callable[[Pool], Pool]:
    turn = Rotation.from_euler("x", degrees, degrees=True).as_matrix().astype(np.float32)
    return lambda pool: pool._replace(points=pool.points @ turn)


CHANGES: dict[str, Callable[[Pool], Pool]] = {
    "": lambda pool: pool,
    "y-up": _turned(90),
    "tilt": _turned(20),
    "no size": lambda pool: pool._replace(radius=None),
    "inches": lambda pool: pool._replace(radius=jax.tree.map(lambda r: 39.37 * r, pool.radius)),
    "thin": lambda pool: pool._replace(num_points=pool.num_points.clip(max=256)),
    **{name: functools.partial(perturbed, name=name, seed=0) for name in PERTURBATIONS},
}

corpus = functools.cache(Corpus)
_evaluator = functools.cache(Evaluator)


class Subject:
    """`queries` is the default number of each class, and `change` names one of `CHANGES`."""

    def __init__(
        self, model: Model, data: Path, shapes: np.ndarray, change: str = "", queries: int = 15
    ) -> None:
        # Models of different splits can then share their compiled programs.
        self.model, self.queries = model.for_task({"split": "all", "temperature": 1.0}), queries
        pool, params = CHANGES[change](corpus(data).pool(shapes)), devices.replicate(model.params)
        self.pool = _evaluator(self.model.method).embedded(params, pool)

    def predictions(
        self,
        way: int,
        shot: int,
        episodes: int = 600,
        asked: "Subject | None" = None,
        head: Model | None = None,
        **changes: int,
    ) -> Predictions:
        """`asked` supplies the queries, and `head` is another model with the same features."""
        model = head or self.model
        task = {"n_way": way, "k_shot": shot, "n_query": self.queries, "split": "all"}
        task |= {"inner_steps": model.config.inner_steps, "temperature": 1.0} | changes
        evaluator, params = _evaluator(model.for_task(task).method), devices.replicate(model.params)
        return evaluator.episodes(params, self.pool, episodes, asked=asked and asked.pool)

    def accuracies(self, *cell: int, **options: object) -> np.ndarray:
        return self.predictions(*cell, **options).accuracies()  # type: ignore[arg-type]


@functools.cache
def on_test_classes(model: Model, change: str = "") -> Subject:
    shapes = split_shapes(model.config.split, corpus(MODELNET40).data).test
    return Subject(model, MODELNET40, shapes, change)


@functools.cache
def on_all_of(data: Path, model: Model, change: str = "") -> Subject:
    shapes = distinct_shapes(corpus(data).data)
    return Subject(model, data, shapes, change, queries=15 if data == SHAPENET else 5)


def mean(folds: Iterable[np.ndarray], digits: int = 1) -> str:
    """Gives the mean of several lists of episodes in per cent, with its 95% interval."""
    value, ci95 = Score.mean([Score.of(100 * episodes) for episodes in folds])
    return f"{value:.{digits}f} ± {ci95:.{digits}f}"
