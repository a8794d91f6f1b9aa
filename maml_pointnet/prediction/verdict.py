"""Says how far a classifier's own examples bear it out."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maml_pointnet.prediction.classifier import FewShotClassifier

_MOST_MISTAKES_SHOWN = 10


class Mistake(NamedTuple):
    """Positions among the examples, and among the classes."""

    example: int
    filed: int
    label: int  # what the other examples take it for
    nearest: int  # the likest of those


def census(classifier: FewShotClassifier) -> str:
    sizes = collections.Counter(map(str, classifier.catalogue_.labels))
    return "examples: " + ", ".join(
        f"{name} {sizes[name]}" for name in map(str, classifier.classes_)
    )


class Verdict:
    def __init__(self, classifier: FewShotClassifier) -> None:
        self._classifier, self._support = classifier, classifier.support
        self._tried, self._found = self._support.leave_one_out()
        self._is_wrong = self._found != self._support.labels[self._tried]

    def accuracy(self) -> str:
        if not len(self._tried):
            return "leave-one-out accuracy: unknown, as it needs two examples of a class"
        return f"leave-one-out accuracy: {_share(~self._is_wrong)}"

    def mistakes(self, most: int | None = None) -> list[Mistake]:
        support, found = self._support, []
        for row, label in np.column_stack([self._tried, self._found])[self._is_wrong][
            :most
        ].tolist():
            affinities = support.affinities(support.ask(support.example(row))).max(1)
            nearest = support.nearest(affinities, label)
            found.append(Mistake(row, int(support.labels[row]), label, nearest))
        return found

    def lines(self) -> Iterator[str]:
        classes, names = self._classifier.classes_, self._classifier.catalogue_.names
        labels, distinct = self._support.labels, self._support.distinct
        if len(copies := np.setdiff1d(np.arange(len(names)), distinct)):
            yield f"Note: {len(copies)} examples repeat another, such as {names[copies[0]]}."
        yield self.accuracy()
        if not len(self._tried):
            return
        for label in np.unique(tried := labels[self._tried]):
            yield f"  {classes[label]}: {_share(~self._is_wrong[tried == label])}"
        for row, filed, label, _ in self.mistakes(_MOST_MISTAKES_SHOWN):
            yield f"  {classes[filed]} taken for {classes[label]}: {names[row]}"
        if len(lone := classes[np.bincount(labels[distinct]) == 1]):
            yield f"  not tested, for having one example: {', '.join(map(str, lone))}"


def _share(is_right: np.ndarray) -> str:
    return f"{is_right.mean():.1%} ({is_right.sum()} of {len(is_right)})"
