"""The few-shot classifier, in scikit-learn's manner."""

import itertools
import numbers
import os
from collections.abc import Iterable, Iterator, Sized
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from data_prep import clouds as reader
from data_prep.errors import UserError
from data_prep.sampling import Cloud as Sample
from data_prep.sampling import Sampling
from maml_pointnet.config import keeps_size
from maml_pointnet.evaluation.predictor import predictor_of, probabilities
from maml_pointnet.prediction import labels as labelling
from maml_pointnet.prediction.catalogue import Catalogue
from maml_pointnet.prediction.labels import UNKNOWN, plain
from maml_pointnet.prediction.reading import Cloud, Reader, many, or_raise
from maml_pointnet.prediction.support import SupportSet
from maml_pointnet.runs import model as models
from maml_pointnet.runtime import devices

PathLike = str | os.PathLike[str]

_SETTINGS = {"up": None, "size": "auto", "unknown": None, "support_up": None, "columns": None}
_SETTINGS["support_scene"] = "no"  # these are the defaults, and a file stores each


class Answer(NamedTuple):
    label: Any
    probabilities: np.ndarray  # of `classes_`
    familiarity: float
    features: np.ndarray
    place: int  # of the label in `classes_`, or past the last for "unknown"
    points: np.ndarray  # the cloud as it was read: z-up, in the unit sphere
    fit: float = np.nan  # the score that `familiarity` ranks
    nearest: int | None = None  # the position of the likest example of the likeliest class


class LabelledScene(NamedTuple):
    numbers: np.ndarray  # of each row's object, or -1
    objects: list[Any]  # a `SceneObject` for each number
    scene: Any


class CriticalPoints(NamedTuple):
    points: np.ndarray  # [n, 3]: those that the model reads, z-up in the unit sphere
    wins: np.ndarray  # [n]: how many channels of its poolings each one wins; critical if any


class FewShotClassifier:
    """Learns classes of 3D objects from a few examples of each.

    `model` is a run folder or an exported file; by default, the bundled model. `up` is the axis
    that points up in your clouds, one of x y z -x -y -z; by default y for glTF, and otherwise z.
    With `size="off"`, true size is no cue. With `unknown=0.1`, a cloud that fits no class is
    labelled "unknown", as are about a tenth of those that do. `support_up` is the examples' up
    axis, if it differs, and `support_scene` says if they are scenes: "no", "yes" or "auto".
    `columns`, such as "2,3,4", says where tables hold x, y and z.

    A cloud is a file's path, an array of shape [n, 3] or wider, or a trimesh or Open3D object, in
    any unit and position. Bad input raises `UserError`, and changes nothing.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        up: str | None = None,
        size: str = "auto",
        unknown: float | None = None,
        *,
        support_up: str | None = None,
        support_scene: str = "no",
        columns: str | None = None,
    ) -> None:
        self.model, self.up, self.size, self.unknown = model, up, size, unknown
        self.support_up, self.support_scene, self.columns = support_up, support_scene, columns

    def fit(self, clouds: Iterable[Cloud], labels: Iterable[Any]) -> Self:
        """Learns two or more classes, from any number of examples of each."""
        clouds = list(many(clouds))
        given = labelling.vector(labels, len(clouds))
        _need_two(labelling.classes(given)[0])
        return self._learn(models.load(self.model), None, clouds, given)

    def partial_fit(
        self, clouds: Iterable[Cloud], labels: Iterable[Any], classes: Iterable[Any] | None = None
    ) -> Self:
        """Adds examples, of old classes or new. If `classes` is given, it only checks them."""
        clouds = list(many(clouds))
        given = labelling.vector(labels, len(clouds))
        if classes is not None and (stray := {*map(plain, given)} - {*map(plain, classes)}):
            raise UserError(f"the label {stray.pop()!r} is not among the classes.")
        if not clouds:
            raise UserError("there are no examples to add.")
        if hasattr(self, "classes_"):
            return self._learn(self.model_, self.catalogue_, clouds, given)
        return self._learn(models.load(self.model), None, clouds, given)

    def remove(self, label: Any, names: Iterable[PathLike] = ()) -> Self:
        """Forgets a class, or only those of its examples whose files have these names."""
        self._need_fit()
        names = [names] if isinstance(names, str | os.PathLike) else names
        old, wanted = self.catalogue_, {PurePath(name).name for name in names}
        gone = np.array([plain(own) == plain(label) for own in old.labels])
        if not gone.any():
            known = ", ".join(map(str, self.classes_))
            raise UserError(f"there is no class {plain(label)!r}, only {known}.")
        if wanted:
            # An object of a scene goes by its own name, as in frame.ply#2, or by the scene's.
            owns = [
                {PurePath(n).name for n in (name, name.rsplit("#", 1)[0])} for name in old.names
            ]
            if absent := wanted.difference(*itertools.compress(owns, gone)):
                raise UserError(f"the class {plain(label)!r} has no example {min(absent)!r}.")
            gone &= [bool(own & wanted) for own in owns]
        left = old.only(~gone)
        _need_two(labelling.classes(left.labels)[0], "would have")
        self._check(self.model_, left.labels)
        return self._adopt(self.model_, left)

    def predict(self, clouds: Iterable[Cloud]) -> np.ndarray:
        places, choices = self._collect(clouds, "place").astype(int), self.classes_
        return (labelling.joined(choices, np.array([UNKNOWN])) if self.unknown else choices)[places]

    def predict_proba(self, clouds: Iterable[Cloud]) -> np.ndarray:
        """Gives a row for each cloud, with a column for each of `classes_`."""
        return self._collect(clouds, "probabilities").reshape(-1, len(self.classes_))

    def predict_scene(self, cloud: Cloud, touching: bool = True) -> LabelledScene:
        """Finds and labels the objects on a table or on the ground, as `find_objects` does."""
        from maml_pointnet.prediction import frames  # SciPy is slow to import

        self._need_fit()
        with reader.opened(cloud, self.sampling().columns) as geometry:
            scene = frames.Scene(geometry, touching)
        objects = frames.label(scene, lambda found: [*map(or_raise, self.answers(found))])
        return LabelledScene(scene.by_row(cloud), objects, scene)

    def score(
        self, clouds: Iterable[Cloud], labels: Iterable[Any], sample_weight: ArrayLike | None = None
    ) -> float:
        """Gives the accuracy."""
        found = self.predict(clouds)
        pairs = zip(found, labelling.vector(labels, len(found)), strict=True)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return float(np.average([plain(a) == plain(b) for a, b in pairs], weights=weights))

    def familiarity(self, clouds: Iterable[Cloud]) -> np.ndarray:
        """Gives the share of the examples that fit the classes worse. 0 suggests a stranger."""
        return self._collect(clouds, "familiarity")

    def embed(self, clouds: Iterable[Cloud]) -> np.ndarray:
        """Gives a unit vector for each cloud. Only a network that adapts needs `fit` first."""
        if model := self._without_examples():
            signature, read = predictor_of(model.method).signature, self._reader(model)
            return np.array([signature(read.embed(or_raise(c)))[0] for c in read.samples(clouds)])
        return self._collect(clouds, "features")

    def critical_points(self, clouds: Iterable[Cloud]) -> list[CriticalPoints]:
        """Finds the points that decide each answer. As for `embed`, few models need `fit` first."""
        model, adapted = self._without_examples(), None
        if not model:
            model, adapted = self.support.model, self.support.adapted
        found, read = [], self._reader(model)
        for cloud in (read.padded(or_raise(sample)) for sample in read.samples(clouds)):
            points = np.asarray(cloud.points[cloud.mask])
            winners = predictor_of(model.method).winners(model.params, adapted, cloud)[0]
            found.append(CriticalPoints(points, np.bincount(winners, minlength=len(points))))
        return found

    def answers(self, clouds: Iterable[Cloud]) -> Iterator[Answer | UserError]:
        """Yields each cloud's answer or fault, as it comes and in constant memory."""
        support = self.support
        self._check(self.model_, self.classes_)
        read = self._reader(support.model)

        def ask(cloud: Sample | UserError) -> tuple[Any, Any]:
            return cloud, None if isinstance(cloud, UserError) else support.ask(read.embed(cloud))

        # An iterator may be a live camera, whose answers must not wait for its next clouds.
        each = devices.side_by_side if isinstance(clouds, Sized) else map
        for cloud, reply in each(ask, read.samples(clouds)):
            yield cloud if isinstance(cloud, UserError) else self._answer(cloud, reply)

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives the positions of examples, and the label that each gets from the others.

        It passes over copies and a class's only example. Above 100, it leaves out a few at a time.
        """
        positions, found = self.support.leave_one_out()
        return positions, self.classes_[found]

    def sampling(self, of_examples: bool = False) -> Sampling:
        """Says how the queries, or the examples, are read."""
        return Sampling((of_examples and self.support_up) or self.up, columns=self.columns)

    def save(self, path: PathLike) -> None:
        """Writes one file, with the model and what it read of the examples."""
        self._need_fit()
        settings = {name: plain(getattr(self, name)) for name in _SETTINGS}
        self.catalogue_.save(Path(path), self.model_, settings)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        model = models.load(path)
        if not (notes := model.classifier):
            raise UserError(f"{path} is a model, and has no examples. Fit a classifier with it.")
        classifier = cls(path, **{name: notes[name] for name in _SETTINGS})
        return classifier._adopt(model, Catalogue.load(Path(path).expanduser(), model))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("model", *_SETTINGS)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            known = ", ".join(self.get_params())
            raise ValueError(f"there is no parameter {min(unknown)!r}, only {known}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        given = (f"{n}={v!r}" for n, v in self.get_params().items() if v != _SETTINGS.get(n))
        return f"FewShotClassifier({', '.join(given)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils  # only scikit-learn calls this

        tags = utils.Tags("classifier", utils.TargetTags(required=True))
        tags.classifier_tags = utils.ClassifierTags()
        tags.input_tags = utils.InputTags(two_d_array=False, three_d_array=True, string=True)
        return tags

    @property
    def support(self) -> SupportSet:
        """The model, adapted to the examples when that is first needed."""
        self._need_fit()
        if self.size not in self._supports:
            _need_two(self.classes_)
            inputs, labels = self.catalogue_.inputs, labelling.classes(self.catalogue_.labels)[1]
            if not keeps_size(self.size):
                inputs = self.model_.method.without_size(inputs)
            self._supports[self.size] = SupportSet(self.model_, inputs, labels)
        return self._supports[self.size]

    @property
    def distinct_(self) -> np.ndarray:
        return self.support.distinct

    def _need_fit(self) -> None:
        if hasattr(self, "classes_"):
            return
        try:
            from sklearn.exceptions import NotFittedError
        except ImportError:
            NotFittedError = AttributeError  # like scikit-learn's, but for the name
        error = type("NotFittedError", (UserError, NotFittedError), {})
        raise error("this classifier is not fitted yet. Call fit first, or use load.")

    def _check(self, model: models.Model, labels: np.ndarray) -> None:
        """Refuses settings that do not suit these labels, before any file is read."""
        classes, rate = labelling.classes(labels)[0], self.unknown
        if model.method.fixed_way:
            model.for_task({"n_way": len(classes)})
        self.sampling()
        if rate is not None and not (isinstance(rate, numbers.Real) and 0 <= float(rate) < 1):
            raise UserError(f"unknown is {rate!r}. It must be a share below 1, such as 0.1.")
        if rate and UNKNOWN in map(plain, classes):
            raise UserError(f"a class is called {UNKNOWN!r}. Rename it, or leave `unknown` out.")

    def _learn(
        self, model: models.Model, old: Catalogue | None, clouds: list[Cloud], labels: np.ndarray
    ) -> Self:
        self._check(model, labelling.joined(old.labels, labels) if old else labels)
        new = Catalogue.of(
            self._reader(model, of_examples=True), clouds, labels, self.support_scene
        )
        return self._adopt(model, old.plus(new) if old else new)

    def _adopt(self, model: models.Model, catalogue: Catalogue) -> Self:
        self.model_, self.catalogue_ = model, catalogue
        self.classes_ = labelling.classes(catalogue.labels)[0]
        self._supports: dict[str, SupportSet] = {}
        return self

    def _answer(self, cloud: Sample, reply: Any) -> Answer:
        support, reply = self.support, jax.device_get(reply)
        chances = probabilities(reply.logits[0], support.model.temperature)
        affinities, standard = support.affinities(reply).max(1), support.familiarity(cloud.is_mesh)
        fit, best = standard.fit(affinities), int(chances.argmax())
        label, place = self.classes_[best], best
        if self.unknown and fit < standard.threshold(self.unknown):
            label, place = UNKNOWN, len(self.classes_)
        found = label, chances, standard.share(fit), reply.features[0], place, cloud.points
        return Answer(*found, fit, support.nearest(affinities, best))

    def _reader(self, model: models.Model, of_examples: bool = False) -> Reader:
        return Reader(model, self.sampling(of_examples), keeps_size(self.size))

    def _without_examples(self) -> models.Model | None:
        """Gives the model, if its features need no examples."""
        model = self.model_ if hasattr(self, "classes_") else models.load(self.model)
        return model if model.method.embeds else None

    def _collect(self, clouds: Iterable[Cloud], field: str) -> np.ndarray:
        return np.array([getattr(or_raise(answer), field) for answer in self.answers(clouds)])


def _need_two(classes: np.ndarray, verb: str = "have") -> None:
    if len(classes) < 2:
        raise UserError(f"the examples need at least two classes, and {verb} {len(classes)}.")
