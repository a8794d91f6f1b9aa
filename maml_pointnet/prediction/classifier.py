"""The few-shot classifier, in scikit-learn's manner."""

import os
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from data_prep.errors import UserError
from data_prep.sampling import Sampling
from maml_pointnet.config import keeps_size
from maml_pointnet.evaluation.predictor import predictor_of, probabilities
from maml_pointnet.prediction.reading import Cloud, Reader, examples_like, joined, many
from maml_pointnet.prediction.support import SupportSet
from maml_pointnet.runs import files
from maml_pointnet.runs import model as models
from maml_pointnet.runtime import devices

PathLike = str | os.PathLike[str]

_READING = {"up": None, "support_up": None, "columns": None, "size": "auto"}  # with the defaults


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
    tables hold x, y and z. With `size="off"`, true size is no cue. A cloud is a file's path, an
    array of shape [n, 3] or wider, or a trimesh or Open3D object, in any unit and position. Bad
    input raises `UserError`.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        up: str | None = None,
        *,
        support_up: str | None = None,
        columns: str | None = None,
        size: str = "auto",
    ) -> None:
        self.model, self.up, self.support_up = model, up, support_up
        self.columns, self.size = columns, size

    def fit(self, clouds: Iterable[Cloud], labels: Iterable[Any]) -> Self:
        """Adapts the model to two or more classes, with any number of examples of each."""
        clouds = list(many(clouds))
        classes, indices = _classes(_labels_for(len(clouds), labels))
        if len(classes) < 2:
            raise UserError(f"the examples need at least two classes, and have {len(classes)}.")
        model = models.load(self.model)
        model.for_task({"n_way": len(classes)})  # refuses a wrong number before any reading
        self.sampling()  # and likewise a wrong `up`
        examples = list(self._reader(model, of_examples=True).embedded(clouds, as_examples=True))
        if faults := [str(item) for item in examples if isinstance(item, UserError)]:
            raise UserError("\n  ".join(["mend or remove these examples:", *faults]))
        return self._adopt(SupportSet(model, joined(examples), indices), classes)

    def predict(self, clouds: Iterable[Cloud]) -> np.ndarray:
        best = self.predict_proba(clouds).argmax(1)
        return self.classes_[best]

    def predict_proba(self, clouds: Iterable[Cloud]) -> np.ndarray:
        """Gives a row for each cloud, with a column for each of `classes_`."""
        return self._collect(clouds, "probabilities").reshape(-1, len(self.classes_))

    def score(
        self, clouds: Iterable[Cloud], labels: Iterable[Any], sample_weight: ArrayLike | None = None
    ) -> float:
        """Gives the accuracy."""
        found = self.predict(clouds)
        pairs = zip(found, _labels_for(len(found), labels), strict=True)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return float(np.average([_key(a) == _key(b) for a, b in pairs], weights=weights))

    def familiarity(self, clouds: Iterable[Cloud]) -> np.ndarray:
        """Gives the share of the examples that fit the classes worse. 0 suggests a stranger."""
        return self._collect(clouds, "familiarity")

    def embed(self, clouds: Iterable[Cloud]) -> np.ndarray:
        """Gives a unit vector for each cloud. Only a network that adapts needs `fit` first."""
        if model := self._without_examples():
            signature, embedded = predictor_of(model.method).signature, self._reader(model).embedded
            return np.array([signature(_or_raise(item))[0] for item in embedded(clouds)])
        return self._collect(clouds, "features")

    def critical_points(self, clouds: Iterable[Cloud]) -> list[CriticalPoints]:
        """Finds the points that decide each answer. As for `embed`, few models need `fit` first."""
        model, adapted = self._without_examples(), None
        if not model:
            model, adapted = self._support.model, self._support.adapted
        found = []
        for cloud in map(_or_raise, self._reader(model).clouds(clouds)):
            points = cloud.points[cloud.mask]
            winners = predictor_of(model.method).winners(model.params, adapted, cloud)[0]
            found.append(CriticalPoints(points, np.bincount(winners, minlength=len(points))))
        return found

    def answers(self, clouds: Iterable[Cloud]) -> Iterator[Answer | UserError]:
        """Yields each cloud's answer or fault, as it comes and in constant memory."""
        support = self._support
        queries = self._reader(support.model).embedded(clouds)
        results = (item if isinstance(item, UserError) else support.ask(item) for item in queries)
        for result in devices.one_ahead(results):  # reads the next file while the device works
            if isinstance(result, UserError):
                yield result
                continue
            (logits,), (features,) = jax.device_get(result)
            chances = probabilities(logits, support.model.temperature)
            label = self.classes_[chances.argmax()]
            yield Answer(label, chances, support.familiarity(features), features)

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives the positions of examples, and the label that each gets from all the others.

        It passes over copies and a class's only example, and takes at most 100, shared evenly
        among the classes.
        """
        positions, found = self._support.leave_one_out()
        return positions, self.classes_[found]

    def sampling(self, of_examples: bool = False) -> Sampling:
        """Says how the queries, or the examples, are read."""
        return Sampling((of_examples and self.support_up) or self.up, columns=self.columns)

    def save(self, path: PathLike) -> None:
        """Writes one file, with the model and what it read of the examples."""
        support = self._support
        labels = [*map(_key, self.classes_[support.labels])]
        if self.classes_.dtype.kind in "mM" or {*map(type, labels)} - {str, int, float, bool}:
            raise UserError("a file holds labels that are text or numbers. Use those, or pickle.")
        notes = {name: getattr(self, name) for name in _READING} | {"labels": labels}
        notes["enrolled"] = support.predictor.method.enrols and support.inputs.shape[1] > 1
        support.model.save(Path(path), notes, support.inputs)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        model = models.load(path)
        if not (notes := model.classifier):
            raise UserError(f"{path} has no examples. Pass it as FewShotClassifier(model=...).")
        classes, labels = _classes(_labels_for(len(notes["labels"]), notes["labels"]))
        like = examples_like(model, len(labels), notes["enrolled"])
        tree, _ = files.read_arrays(Path(path).expanduser(), {"extra": like})
        classifier = cls(path, **{name: notes[name] for name in _READING})
        return classifier._adopt(SupportSet(model, tree["extra"], labels), classes)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("model", *_READING)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            known = ", ".join(self.get_params())
            raise ValueError(f"there is no parameter {min(unknown)!r}, only {known}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        given = (f"{n}={v!r}" for n, v in self.get_params().items() if v != _READING.get(n))
        return f"FewShotClassifier({', '.join(given)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils  # only scikit-learn calls this

        tags = utils.Tags("classifier", utils.TargetTags(required=True))
        tags.classifier_tags = utils.ClassifierTags()
        tags.input_tags = utils.InputTags(two_d_array=False, three_d_array=True, string=True)
        return tags

    @property
    def _support(self) -> SupportSet:
        if hasattr(self, "classes_"):
            return self._fitted
        try:
            from sklearn.exceptions import NotFittedError
        except ImportError:
            NotFittedError = AttributeError  # like scikit-learn's, but for the name
        error = type("NotFittedError", (UserError, NotFittedError), {})
        raise error("this classifier is not fitted yet. Call fit first, or use load.")

    def _reader(self, model: models.Model, of_examples: bool = False) -> Reader:
        return Reader(model, self.sampling(of_examples), keeps_size(self.size))

    def _adopt(self, support: SupportSet, classes: np.ndarray) -> Self:
        self._fitted, self.classes_ = support, classes
        self.distinct_, self.model_name_ = support.distinct, support.model.name
        return self

    def _without_examples(self) -> models.Model | None:
        """Loads the model, if there are no examples and its features need none."""
        model = None if hasattr(self, "classes_") else models.load(self.model)
        return model if model and model.method.embeds else None

    def _collect(self, clouds: Iterable[Cloud], field: str) -> np.ndarray:
        return np.array([getattr(_or_raise(answer), field) for answer in self.answers(clouds)])


def _labels_for(count: int, labels: Any) -> np.ndarray:
    """Makes a vector of labels, of objects where NumPy would turn one type into another."""
    if hasattr(labels, "__array__"):
        labels = np.asarray(labels)
        labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    elif isinstance(labels, Iterable) and not isinstance(labels, str):
        values = np.fromiter(map(_key, labels), object)
        is_plain = {*map(type, values)} in ({str}, {bool}, {int}, {float}, {int, float})
        labels = np.array(values.tolist()) if is_plain else values
    if np.shape(labels) != (count,):
        raise UserError(f"{count} clouds need as many labels, not shape {np.shape(labels)}.")
    # Only a missing value, such as NaN or pandas' NA, is not equal to itself.
    if any(not isinstance(x, Hashable) or _key(x == x) is not True for x in labels):
        raise UserError("a label is missing or NaN, or is a list. Give each cloud one label.")
    return labels


def _classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the sorted classes and each label's place. Those with no order go by their repr."""
    keys = [*map(_key, labels)]
    firsts = {key: row for row, key in reversed([*enumerate(keys)])}
    try:
        order = sorted(firsts)
    except TypeError:
        order = sorted(firsts, key=repr)
    places = {key: place for place, key in enumerate(order)}
    return labels[[firsts[key] for key in order]], np.array([places[k] for k in keys], np.int32)


def _key(label: Any) -> Any:
    """Turns NumPy's text and numbers into Python's."""
    return label.item() if isinstance(label, np.character | np.number | np.bool) else label


def _or_raise(result: Any) -> Any:
    if isinstance(result, UserError):
        raise result
    return result
