"""Measures the bundled model on alike classes, unequal classes and dirty scans.

python -m benchmarks.hard_input

It needs data/shapenet.h5, and prints the tables of docs/model.md.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

import jax
import numpy as np

from benchmarks.subjects import SHAPENET, corpus, on_all_of
from data_prep.errors import run_command
from maml_pointnet import FewShotClassifier
from maml_pointnet.data.splits import distinct_shapes
from maml_pointnet.evaluation.predictor import Predictor, probabilities
from maml_pointnet.runs import model
from maml_pointnet.runtime import launch, programs
from maml_pointnet.runtime.tables import print_header, print_row

_QUERIES, _EPISODES = 10, 100


@functools.cache
def _classes() -> dict[str, np.ndarray]:
    """Each class's features."""
    data = corpus(SHAPENET).data
    features, kept = np.asarray(on_all_of(SHAPENET, model.load()).pool[0]), distinct_shapes(data)
    return {n: features[kept & (data.label == i)] for i, n in enumerate(data.class_names)}


@functools.cache
def _head(inner_steps: int | None) -> Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]:
    """From two-class episodes' examples, labels and queries to the probabilities."""
    bundled = model.load()
    steps = {} if inner_steps is None else {"inner_steps": inner_steps}
    predictor = Predictor(bundled.for_task({"n_way": 2} | steps).method)

    def logits(examples: jax.Array, labels: jax.Array, queries: jax.Array) -> jax.Array:
        adapted = predictor.adapt(bundled.params, examples, labels)
        return predictor.logits(bundled.params, adapted, queries)

    compiled = programs.jit(jax.vmap(logits, (0, None, 0)))
    return lambda *episodes: probabilities(np.asarray(compiled(*episodes)), bundled.temperature)


def _chances(
    pair: Sequence[np.ndarray], shots: Sequence[int], inner_steps: int | None = None
) -> np.ndarray:
    """[episodes, 2, queries]: the probability that each query of the two classes gives its own."""
    rng = np.random.default_rng(0)
    first = rng.random((_EPISODES, len(pair[0]))).argsort()
    second = (
        first[:, ::-1] if pair[0] is pair[1] else rng.random((_EPISODES, len(pair[1]))).argsort()
    )
    drawn = [
        f[order[:, : k + _QUERIES]]
        for f, order, k in zip(pair, (first, second), shots, strict=True)
    ]
    examples = np.concatenate([features[:, _QUERIES:] for features in drawn], axis=1)
    queries = np.concatenate([features[:, :_QUERIES] for features in drawn], axis=1)
    found = _head(inner_steps)(examples, np.repeat([0, 1], shots), queries)
    return np.stack([found[:, :_QUERIES, 0], found[:, _QUERIES:, 1]], axis=1)


def alike() -> None:
    print_header("two classes, 5 shots", "pairs", "mean gain", "worst pair", "one class as two")
    classes, gains = _classes(), {}
    for names in itertools.combinations(classes, 2):
        pair = [classes[name] for name in names]
        after, before = ((_chances(pair, (5, 5), steps) > 0.5).mean() for steps in (None, 0))
        gains[" / ".join(names)] = 100 * (after - before)
    worst, mean = min(gains, key=gains.__getitem__), np.mean(list(gains.values()))
    halves = [_chances((f, f), (5, 5)) for f in classes.values() if len(f) >= 30]
    top = 0.5 + abs(np.array(halves) - 0.5).mean()
    print_row(
        "ShapeNet", str(len(gains)), f"{mean:+.2f}", f"{gains[worst]:+.2f}, {worst}", f"{top:.2f}"
    )


def unequal() -> None:
    print_header("examples", "small class's recall", "large class's recall")
    classes = _classes().values()
    pairs = [pair for pair in itertools.permutations(classes, 2) if len(pair[1]) >= 60]
    for shots in ((1, 1), (1, 5), (1, 50), (3, 3), (3, 50)):
        recalls = np.mean([_chances(pair, shots) > 0.5 for pair in pairs], axis=(0, 1, 3))
        print_row("{} against {}".format(*shots), *(f"{100 * recall:.1f}" for recall in recalls))


def dirty() -> None:
    data, rng = corpus(SHAPENET).data, np.random.default_rng(0)
    scans = [
        points[:count] + np.array([0, 3, 0])
        for points, count in zip(data.points, data.num_points, strict=True)
    ]
    is_example = np.array(
        [(data.label[:i] == label).sum() < 5 for i, label in enumerate(data.label)]
    )
    classifier = FewShotClassifier().fit(
        itertools.compress(scans, is_example), data.label[is_example]
    )
    queries = list(itertools.compress(scans, ~is_example))

    def scatter(share: float, reach: float) -> Callable[[int], np.ndarray]:
        return lambda n: rng.uniform(-reach, reach, (int(share * n), 3)) + np.array([0, 3, 0])

    additions = {
        "nothing": scatter(0, 0),
        "as many rows of 0 0 0": lambda n: np.zeros((n, 3)),
        **{
            f"{share:.0%} more points, within {reach} radii": scatter(share, reach)
            for share in (0.02, 0.08)
            for reach in (10, 3, 1.5)
        },
    }
    print_header("added to each query", "accuracy")
    for name, rows in additions.items():
        changed = (np.vstack([scan, rows(len(scan))]) for scan in queries)
        print_row(name, f"{100 * classifier.score(changed, data.label[~is_example]):.1f}")


def main() -> None:
    launch.start_jax(tasks=8)
    alike()
    unequal()
    dirty()


if __name__ == "__main__":
    run_command(main)
