"""The few-shot classifier, in scikit-learn's manner."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from data_prep import clouds as reader
from data_prep.errors import UserError
from data_prep.files import File
from data_prep.sampling import Sampling
from maml_pointnet import model as models
from maml_pointnet.evaluation.metrics import probabilities
from maml_pointnet.prediction.engine import Encoded, Engine, concatenate, select
from maml_pointnet.prediction.familiarity import Familiarity, distinct_examples
from maml_pointnet.training import checkpoints

PathLike = str | os.PathLike[str]
Cloud = ArrayLike | PathLike | File

# Each costs a whole adaptation, so a limit keeps the time linear in the examples.
MOST_LEFT_OUT = 100
_READING = ("up", "support_up", "columns")


class Answer(NamedTuple):
    label: Any
    probabilities: np.ndarray  # of `classes_`
    familiarity: float
    features: np.ndarray


class CriticalPoints(NamedTuple):
    points: np.ndarray  # [n, 3]: those that the model reads, z-up in the unit sphere
    wins: np.ndarray  # [n]: how many channels of its poolings each one wins; critical if any


class FewShotClassifier:
    """Learns classes of 3D objects from a few examples of each.

    `model` is a run folder or an exported file; by default, the bundled model. `up` is the axis
    that points up in your clouds, one of x y z -x -y -z; by default y for glTF, and otherwise z.
    `support_up` is that of the examples, if it differs. `columns`, such as "2,3,4", says where
    tables hold x, y and z. A cloud is a file's path, an array of shape [n, 3] or wider, or a
    trimesh or Open3D object, in any unit and position. Bad input raises `UserError`.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        up: str | None = None,
        *,
        support_up: str | None = None,
        columns: str | None = None,
    ) -> None:
        self.model = model
        self.up = up
        self.support_up = support_up
        self.columns = columns

    def fit(self, clouds: Iterable[Cloud], labels: ArrayLike) -> Self:
        """Adapts the model to two or more classes, with any number of examples of each."""
        clouds = list(_many(clouds))
        classes, indices = np.unique(_labels_for(len(clouds), labels), return_inverse=True)
        if len(classes) < 2:
            raise UserError(f"the examples need at least two classes, and have {len(classes)}.")
        engine = Engine(models.load(self.model))
        engine.task(len(classes))  # refuses a wrong number of classes before any reading
        encoded = list(self._encode(engine, clouds, are_examples=True))
        if faults := [str(item) for item in encoded if isinstance(item, UserError)]:
            raise UserError("\n  ".join(["mend or remove these examples:", *faults]))
        return self._adapt(engine, concatenate(encoded), indices.astype(np.int32), classes)

    def predict(self, clouds: Iterable[Cloud]) -> np.ndarray:
        return self._collect(clouds, "label").astype(self.classes_.dtype)

    def predict_proba(self, clouds: Iterable[Cloud]) -> np.ndarray:
        """A row for each cloud, and a column for each of `classes_`."""
        return self._collect(clouds, "probabilities").reshape(-1, len(self.classes_))

    def score(self, clouds: Iterable[Cloud], labels: ArrayLike) -> float:
        """The accuracy."""
        found = self.predict(clouds)
        return float(np.mean(found == _labels_for(len(found), labels)))

    def familiarity(self, clouds: Iterable[Cloud]) -> np.ndarray:
        """The share of the examples that fit the classes worse. 0 suggests none of the classes."""
        return self._collect(clouds, "familiarity")

    def embed(self, clouds: Iterable[Cloud]) -> np.ndarray:
        """A unit vector for each cloud. Only a network that adapts needs `fit` first."""
        if not hasattr(self, "classes_") and (engine := Engine(models.load(self.model))).embeds:
            return np.array([_or_raise(item)[0] for item in self._encode(engine, _many(clouds))])
        return self._collect(clouds, "features")

    def critical_points(self, clouds: Iterable[Cloud]) -> list[CriticalPoints]:
        """The points that decide each answer. As for `embed`, few models need `fit` first."""
        if not hasattr(self, "classes_") and (engine := Engine(models.load(self.model))).embeds:
            task, adapted = engine.task(2), None
        else:
            self._check_fitted()
            engine, task, adapted = self._engine, self._task, self._adapted
        found = []
        for cloud in map(
            engine.padded, map(_or_raise, read_clouds(_many(clouds), self.sampling()))
        ):
            points = np.asarray(cloud.points[cloud.mask])
            winners = task.winners(engine.params, adapted, cloud)
            found.append(CriticalPoints(points, np.bincount(winners, minlength=len(points))))
        return found

    def answers(self, clouds: Iterable[Cloud]) -> Iterator[Answer | UserError]:
        """Each cloud's answer or fault, as it comes and in constant memory."""
        self._check_fitted()
        results = (
            item if isinstance(item, UserError) else self._ask(item)
            for item in self._encode(self._engine, _many(clouds))
        )
        # Looking one ahead reads the next file while the device works on this one.
        for result, _ in itertools.pairwise(itertools.chain(results, [None])):
            yield result if isinstance(result, UserError) else self._answer(*jax.device_get(result))

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of examples, and the label that each gets from all the others.

        It passes over copies and a class's only example, and takes at most `MOST_LEFT_OUT`,
        shared evenly among the classes.
        """
        self._check_fitted()
        inputs, labels = select(self._inputs, self.distinct_), self._labels[self.distinct_]
        positions = np.flatnonzero(np.bincount(labels)[labels] > 1)
        positions = positions[_in_turns(labels[positions], MOST_LEFT_OUT)]
        left_out = functools.partial(self._task.left_out, self._engine.params, inputs, labels)
        found = [left_out(np.int32(position)) for position in positions]
        return self.distinct_[positions], self.classes_[np.array(found, int)]

    def sampling(self, of_examples: bool = False) -> Sampling:
        """How the queries, or the examples, are read."""
        return Sampling((of_examples and self.support_up) or self.up, columns=self.columns)

    def save(self, path: PathLike) -> None:
        """Writes one file, with the model and what it read of the examples."""
        self._check_fitted()
        examples = {name: getattr(self, name) for name in _READING}
        examples["labels"] = self.classes_[self._labels].tolist()
        self._engine.model.save(Path(path), self._inputs, classifier=examples)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        engine, file = Engine(models.load(path)), Path(path).expanduser()
        examples = file.is_file() and checkpoints.notes(file).get("classifier")
        if not examples:
            raise UserError(f"{path} has no examples. Pass it as FewShotClassifier(model=...).")
        classes, labels = np.unique(examples["labels"], return_inverse=True)
        tree, _ = checkpoints.load(file, {"extra": engine.template(len(labels))})
        reading = {name: examples.get(name) for name in _READING}
        return cls(path, **reading)._adapt(engine, tree["extra"], labels, classes)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("model", *_READING)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            known = ", ".join(self.get_params())
            raise ValueError(f"there is no parameter {min(unknown)!r}, only {known}")
        vars(self).update(params)
        return self

    def __getstate__(self) -> tuple[dict[str, Any], tuple]:
        """Compiled functions cannot be pickled, so a copy adapts again."""
        if not hasattr(self, "classes_"):
            return self.get_params(), ()
        return self.get_params(), (self._engine.model, self._inputs, self._labels, self.classes_)

    def __setstate__(self, state: tuple[dict[str, Any], tuple]) -> None:
        params, fitted = state
        vars(self).update(dict.fromkeys(_READING) | params)
        if fitted:
            self._adapt(Engine(fitted[0]), *fitted[1:])

    def __repr__(self) -> str:
        given = (f"{n}={value!r}" for n, value in self.get_params().items() if value is not None)
        return f"FewShotClassifier({', '.join(given)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())

    def _adapt(
        self, engine: Engine, inputs: Encoded, labels: np.ndarray, classes: np.ndarray
    ) -> Self:
        self._engine, self._task = engine, engine.task(len(classes))
        self._inputs, self._labels = inputs, labels
        if engine.embeds:
            features = np.asarray(inputs)
        else:
            self._adapt_to(np.arange(len(labels)))
            features = np.array([self._ask(select(inputs, [i]))[1] for i in range(len(labels))])
        self.distinct_ = np.array(distinct_examples(features, labels))
        if engine.embeds:
            self._adapt_to(self.distinct_)  # copies would make a class seem better known than it is
        self._familiarity = Familiarity(features[self.distinct_], labels[self.distinct_])
        self.classes_, self.model_name_ = classes, engine.model.name
        return self

    def _adapt_to(self, rows: np.ndarray) -> None:
        params = self._engine.params
        self._adapted = self._task.adapt(params, select(self._inputs, rows), self._labels[rows])
        self._ask = functools.partial(self._task.answer, params, self._adapted)

    def _encode(
        self, engine: Engine, clouds: Iterable[Cloud], are_examples: bool = False
    ) -> Iterator[Encoded | UserError]:
        for cloud in read_clouds(clouds, self.sampling(are_examples)):
            yield cloud if isinstance(cloud, UserError) else engine.encode(cloud)

    def _answer(self, logits: np.ndarray, features: np.ndarray) -> Answer:
        label, chances = choose(self._engine.model, self.classes_, logits)
        return Answer(label, chances, self._familiarity(features), features)

    def _collect(self, clouds: Iterable[Cloud], field: str) -> np.ndarray:
        return np.array([getattr(_or_raise(answer), field) for answer in self.answers(clouds)])

    def _check_fitted(self) -> None:
        if not hasattr(self, "classes_"):
            raise UserError("this classifier has no examples yet. Call fit first, or use load.")


def read_clouds(clouds: Iterable[Cloud], sampling: Sampling) -> Iterator[np.ndarray | UserError]:
    for index, cloud in enumerate(clouds):
        try:
            if isinstance(cloud, str | os.PathLike | File):
                yield reader.from_file(cloud, sampling)
            else:
                yield reader.from_array(cloud, sampling, f"cloud {index}")
        except UserError as fault:
            yield fault


def choose(model: models.Model, classes: np.ndarray, logits: np.ndarray) -> tuple[Any, np.ndarray]:
    """The likeliest class, and the probabilities of all."""
    if not np.isfinite(logits).all():
        raise UserError(f"{model.name} gives outputs that are not finite. Use another.")
    chances = probabilities(logits, model.temperature)
    return classes[chances.argmax()], chances


def _in_turns(labels: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` sorted positions, taken from each class in turn and from all over it."""
    rng, turns = np.random.default_rng(0), np.zeros(len(labels), int)
    for label in np.unique(labels):
        turns[labels == label] = rng.permutation(np.sum(labels == label))
    return np.sort(np.argsort(turns, kind="stable")[:count])


def _many(clouds: Iterable[Cloud]) -> Iterable[Cloud]:
    is_table = getattr(clouds, "ndim", None) == 2
    if is_table or isinstance(clouds, str | os.PathLike) or not isinstance(clouds, Iterable):
        raise UserError("this takes a list of clouds. For one cloud, pass [cloud].")
    return clouds


def _labels_for(count: int, labels: ArrayLike) -> np.ndarray:
    labels = np.asarray(labels)
    if labels.shape != (count,):
        raise UserError(f"{count} clouds need as many labels, not shape {labels.shape}.")
    return labels


def _or_raise(result: Any) -> Any:
    if isinstance(result, UserError):
        raise result
    return result
