"""A model adapted to a user's examples, and what those examples say of each other and of a query.

Queries go through one at a time, so no answer can depend on another.
"""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from maml_pointnet.evaluation.predictor import Reply, predictor_of, select
from maml_pointnet.models.geometry import size_ratio
from maml_pointnet.prediction.familiarity import Familiarity
from maml_pointnet.runs.model import Model

# Each fold costs a whole adaptation. Up to the root of this many, each example is a fold.
_FOLDS_TIMES_EXAMPLES, _FEWEST_FOLDS = 10_000, 5
# Two samplings of one surface are less alike than this; one scan in two formats is more.
_COPY_COSINE = 0.999
_COPY_LOG_SIZE = 0.01
_FEWEST_SLOTS, _FEW, _LARGEST_STEP = 16, 32, 256


class SupportSet:
    """`inputs` are the examples as the model embeds them, and `labels` number their classes."""

    def __init__(self, model: Model, inputs: Any, labels: Int[np.ndarray, " examples"]) -> None:
        self.model, self.labels, self.params = model, labels, model.on_device
        self.predictor = predictor_of(model.for_task({"n_way": int(labels.max()) + 1}).method)
        method, self._views = self.predictor.method, np.zeros(len(labels), int)
        if method.enrols:
            self._views = (inputs[:, 1:] != inputs[:, :1]).any(-1).sum(1)
            inputs = inputs if self._views.any() else inputs[:, :1]
        self.inputs = inputs

        if method.embeds:
            features = np.concatenate([*map(self.predictor.signature, self._each())])
            # Copies would make a class seem better known than it is.
            self.distinct = _distinct(features, labels, method.log_sizes(inputs))
            # In an order of their own, so that the one in which they came changes nothing.
            keys = (1000 * features[self.distinct].sum(1)) % 1, labels[self.distinct]
            self._rows = self.distinct[np.lexsort(keys)]
            self.adapted = self._adapted(self._rows)
        else:
            self.adapted = self.predictor.adapt(self.params, inputs, labels)
            features = np.concatenate([self.ask(example).features for example in self._each()])
            self.distinct = self._rows = _distinct(features, labels)
        self._features = features[self._rows]
        self._familiarities: dict[bool, Familiarity] = {}

    def ask(self, query: Any) -> Reply:
        """Starts work on a batch of one query."""
        return self.predictor.answer(self.params, self.adapted, query)

    def affinities(self, reply: Reply) -> Float[np.ndarray, "distinct views"]:
        if reply.affinities is None:
            return self._features @ np.asarray(reply.features).T
        return np.asarray(reply.affinities)[0, : len(self._rows)]

    def nearest(self, affinities: Float[np.ndarray, " distinct"], label: int) -> int:
        """Gives the position of a class's likest example."""
        return int(self._rows[np.where(self.labels[self._rows] == label, affinities, -9).argmax()])

    def familiarity(self, is_mesh: bool) -> Familiarity:
        """Gives the standard for a query. A scan cannot fit a mesh as well as another mesh does."""
        labels, views = self.labels[self._rows], self._views[self._rows]
        if is_whole := is_mesh and bool(views.any()):
            views = views * (np.bincount(labels)[labels] == 1)
        if is_whole not in self._familiarities:
            leniency = self.predictor.method.leniency
            self._familiarities[is_whole] = Familiarity(labels, views, self._probe, leniency)
        return self._familiarities[is_whole]

    def example(self, position: int, view: int = 0) -> Any:
        """Gives an example as a query."""
        one = select(self.inputs, slice(position, position + 1))
        return one[:, view : view + 1] if self.predictor.method.enrols else one

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives the positions of the examples that can be tried, and the class that each gets."""
        rows, labels = self._rows, self.labels[self._rows]
        tried = rows[np.bincount(labels)[labels] > 1]
        tried = tried[np.argsort(self.labels[tried], kind="stable")]  # so that folds part classes
        folds = min(len(tried), max(_FEWEST_FOLDS, _FOLDS_TIMES_EXAMPLES // len(rows)))
        found = np.zeros(len(self.labels), int)
        for fold in (tried[start::folds] for start in range(folds)):
            adapted = self._adapted(rows[~np.isin(rows, fold)])
            replies = [self.predictor.answer(self.params, adapted, self.example(r)) for r in fold]
            found[fold] = [np.argmax(np.asarray(reply.logits)) for reply in replies]
        return np.sort(tried), found[np.sort(tried)]

    def _each(self) -> Any:
        return map(self.example, range(len(self.labels)))

    def _probe(self, index: int, view: int) -> np.ndarray:
        if not self.predictor.method.embeds:
            return self._features @ self._features[index, :, None]
        return self.affinities(self.ask(self.example(self._rows[index], view)))

    def _adapted(self, rows: np.ndarray) -> Any:
        """Adapts to some examples. If it can, it pads them, as each new number is compiled for."""
        slots, room = len(rows), len(self._rows)
        if self.predictor.method.takes_padding:
            step = min(max(_FEWEST_SLOTS, 1 << (room - 1).bit_length()), _LARGEST_STEP)
            slots = -(-room // step) * step
        padded, real = np.resize(rows, slots), np.arange(slots) < len(rows)
        is_light = self.predictor.method.takes_padding and slots <= _FEW
        adapt = self.predictor.adapt_to_few if is_light else self.predictor.adapt
        return adapt(self.params, select(self.inputs, padded), self.labels[padded], real)

    def __reduce__(self) -> tuple:
        """Pickles the examples alone, as compiled functions cannot be. A copy adapts again."""
        return SupportSet, (self.model, self.inputs, self.labels)


def _distinct(
    features: Float[np.ndarray, "examples width"], labels: np.ndarray, log_sizes: Any = None
) -> np.ndarray:
    """Gives the positions of all but copies within a class, which would vouch for each other."""
    kept: list[int] = []
    log_sizes = np.zeros(len(labels)) if log_sizes is None else np.asarray(log_sizes)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        own, sizes = features[members], log_sizes[members]
        for i, position in enumerate(members):
            same_size = abs(size_ratio(sizes[:i] - sizes[i])) < _COPY_LOG_SIZE
            if not (same_size & (own[:i] @ own[i] >= _COPY_COSINE)).any():
                kept.append(int(position))
    return np.sort(kept)
