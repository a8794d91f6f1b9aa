"""A model adapted to a user's examples, and what those examples say of each other and of a query.

Queries go through one at a time, so no answer can depend on another.
"""

from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from maml_pointnet.evaluation.predictor import predictor_of, select
from maml_pointnet.methods.embedding import unit
from maml_pointnet.models.geometry import size_ratio
from maml_pointnet.runs.model import Model

# Each costs a whole adaptation, so a limit keeps the time linear in the examples.
MOST_LEFT_OUT = 100
# Two samplings of one surface are less alike than this; one scan in two formats is more.
_COPY_COSINE = 0.999
_COPY_LOG_SIZE = 0.01
_FEWEST_SLOTS, _LARGEST_STEP = 16, 256


class SupportSet:
    """`inputs` are the examples as the model embeds them, and `labels` number their classes."""

    def __init__(self, model: Model, inputs: Any, labels: Int[np.ndarray, " examples"]) -> None:
        self.model, self.inputs, self.labels = model, inputs, labels
        self.params = jax.device_put(model.params)
        self.predictor = predictor_of(model.for_task({"n_way": int(labels.max()) + 1}).method)
        if self.predictor.method.embeds:
            features = np.asarray(self.predictor.signature(inputs))
            sizes = self.predictor.method.log_sizes(inputs)
            # Copies would make a class seem better known than it is.
            self.distinct = rows = _distinct(features, labels, sizes)
            self.adapted = self._adapted(rows, len(rows))
        else:
            self.adapted = self.predictor.adapt(self.params, inputs, labels)
            examples = (select(inputs, [row]) for row in range(len(labels)))
            features = np.concatenate([self.ask(example)[1] for example in examples])
            self.distinct = rows = _distinct(features, labels)
        self.familiarity = Familiarity(features[rows], labels[rows])

    def ask(self, query: Any) -> tuple[jax.Array, jax.Array]:
        """Gives a query's logits and unit features, each as a batch of one."""
        return self.predictor.answer(self.params, self.adapted, query)

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives the positions of some examples, and the class that each gets from the others."""
        rows, labels = self.distinct, self.labels[self.distinct]
        positions = np.flatnonzero(np.bincount(labels)[labels] > 1)
        tried, found = rows[positions[_in_turns(labels[positions], MOST_LEFT_OUT)]], []
        for row in tried:
            adapted = self._adapted(rows[rows != row], len(rows))
            logits, _ = self.predictor.answer(self.params, adapted, select(self.inputs, row[None]))
            found.append(np.argmax(logits))
        return tried, np.array(found, int)

    def _adapted(self, rows: np.ndarray, room: int) -> Any:
        """Adapts to some examples. If it can, it pads them, as each new number is compiled for."""
        slots = len(rows)
        if self.predictor.method.takes_padding:
            step = min(max(_FEWEST_SLOTS, 1 << (room - 1).bit_length()), _LARGEST_STEP)
            slots = -(-room // step) * step
        padded, real = np.resize(rows, slots), np.arange(slots) < len(rows)
        return self.predictor.adapt(
            self.params, select(self.inputs, padded), self.labels[padded], real
        )

    def __reduce__(self) -> tuple:
        """Pickles the examples alone, as compiled functions cannot be. A copy adapts again."""
        return SupportSet, (self.model, self.inputs, self.labels)


class Familiarity:
    """Ranks a cloud's similarity to the nearest class mean among the examples' own.

    Theirs are measured with each left out. A new member of a known class is then about equally
    likely to take any rank, whatever the objects are, while a stranger sinks below them all.
    """

    def __init__(
        self, features: Float[np.ndarray, "examples width"], labels: Int[np.ndarray, " examples"]
    ) -> None:
        sums = np.zeros((labels.max() + 1, features.shape[1]), features.dtype)
        np.add.at(sums, labels, features)
        self._means = unit(sums)
        similarities = features @ self._means.T
        others = unit(sums[labels] - features)
        similarities[np.arange(len(labels)), labels] = (features * others).sum(1)
        has_others = np.bincount(labels)[labels] > 1
        self._references = np.sort(similarities.max(1)[has_others])

    def __call__(self, features: Float[np.ndarray, " width"]) -> float:
        """Gives the share of the examples that fit worse; NaN if no class has two."""
        if not len(self._references):
            return np.nan
        rank = np.searchsorted(self._references, (self._means @ features).max())
        return float(rank / len(self._references))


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


def _in_turns(labels: np.ndarray, count: int) -> np.ndarray:
    """Takes up to `count` sorted positions, from each class in turn and from all over it."""
    rng, turns = np.random.default_rng(0), np.zeros(len(labels), int)
    for label in np.unique(labels):
        turns[labels == label] = rng.permutation(np.sum(labels == label))
    return np.sort(np.argsort(turns, kind="stable")[:count])
