"""Episodes, drawn on the device as a pure function of a key."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from ml_collections import ConfigDict

from data_prep.errors import UserError
from data_prep.store import Dataset
from maml_pointnet.methods.interface import Episode, Examples
from maml_pointnet.models.backbone import Clouds


class TooFewShapes(UserError):
    """The data cannot fill an episode."""


class Pool(NamedTuple):
    """The shapes that episodes may draw from. A class without members is never drawn."""

    points: Float[Array, "shapes rows 3"]
    num_points: Int[Array, " shapes"]
    members: Int[Array, "classes most"]  # each class's shapes, then -1
    radius: Float[Array, " shapes"] | None = None  # as in `Clouds`
    is_mesh: Bool[Array, " shapes"] | None = None

    @property
    def rows(self) -> int:
        return self.points.shape[1]

    def take(self, shapes: Int[Array, " clouds"], rows: int, key: PRNGKeyArray) -> Clouds:
        """Takes up to `rows` random points of each shape, before any padding."""
        shapes = shapes[:, None]
        count = self.num_points[shapes]
        # Points are stored in random order, so a run of them from a random start is a random
        # subset in random order, at no cost for sorting.
        position = jnp.arange(rows)
        chosen = (jax.random.randint(key, shapes.shape, 0, count) + position) % count
        mask = position < count
        radius = None if self.radius is None else self.radius[shapes[:, 0]]
        return Clouds(self.points[shapes, chosen] * mask[..., None], mask, radius)


class EmbeddedPool(NamedTuple):
    """A pool with a method's features in place of its clouds. It gives the same episodes."""

    features: Float[Array, "slots ..."]
    members: Int[Array, "classes most"]
    slots: Int[Array, " shapes"]  # each shape's row of `features`, if it has been embedded

    @property
    def rows(self) -> int:
        return self.features.shape[1]

    def take(self, shapes: Int[Array, " clouds"], *_: object) -> Float[Array, "clouds ..."]:
        return self.features[self.slots[shapes]]


AnyPool = Pool | EmbeddedPool


def member_table(data: Dataset, shapes: np.ndarray) -> np.ndarray:
    """Builds `Pool.members` for the masked shapes. Its size is the same for every mask."""
    table = np.full((len(data.class_names), np.bincount(data.label).max()), -1, np.int32)
    for label, row in enumerate(table):
        members = np.flatnonzero(shapes & (data.label == label))
        row[: len(members)] = members
    return table


@dataclasses.dataclass(frozen=True)
class Sampler:
    """Draws `n_way` classes, with `k_shot` support shapes and `n_query` other shapes of each."""

    n_way: int
    k_shot: int
    n_query: int
    num_points: int

    @classmethod
    def of(cls, config: ConfigDict) -> "Sampler":
        return cls(config.n_way, config.k_shot, config.n_query, config.num_points)

    def check(self, data: Dataset, shapes: np.ndarray, part: str) -> None:
        """Refuses a pool that cannot fill an episode. `part` names it in the message."""
        sizes = np.bincount(data.label[shapes], minlength=len(data.class_names))
        if (classes := np.count_nonzero(sizes)) < self.n_way:
            raise TooFewShapes(
                f"a {self.n_way}-way episode needs {self.n_way} classes, and {part} has {classes}. "
                "Lower n_way, choose another split, or add classes."
            )
        needed = self.k_shot + self.n_query
        small = [f"{data.class_names[c]} has {n}" for c, n in enumerate(sizes) if 0 < n < needed]
        if small:
            raise TooFewShapes(
                f"an episode needs {needed} shapes of a class (k_shot {self.k_shot} + n_query "
                f"{self.n_query}), but in {part} {', '.join(small)}. Lower them, or add shapes."
            )

    def rows(self, pool: AnyPool) -> int:
        """Counts the rows of each cloud in an episode. None is padding in every shape."""
        return min(self.num_points, pool.rows)

    def points_per_episode(self, pool: AnyPool) -> int:
        return self.n_way * (self.k_shot + self.n_query) * self.rows(pool)

    def episode(self, pool: AnyPool, key: PRNGKeyArray, shapes: Array | None = None) -> Episode:
        """Makes an episode of the given `shapes`, or else of those that the key draws."""
        _, support_key, query_key = jax.random.split(key, 3)
        if shapes is None:
            shapes = self.shapes(pool.members, key)
        support = self._examples(pool, shapes[:, : self.k_shot], support_key)
        return Episode(support, self._examples(pool, shapes[:, self.k_shot :], query_key))

    def shapes(self, members: Array, key: PRNGKeyArray) -> Int[Array, "way shapes"]:
        """Draws distinct shapes of distinct classes, whose random order shuffles the labels."""
        key, _, _ = jax.random.split(key, 3)  # `episode` gives the other two to the points
        class_key, member_key = jax.random.split(key)
        members = members[_choose(class_key, members[:, 0] >= 0, self.n_way)]
        chosen = _choose(member_key, members >= 0, self.k_shot + self.n_query)
        return jnp.take_along_axis(members, chosen, axis=1)

    def batch(
        self, pool: Pool, size: int, key: PRNGKeyArray, weighting: float | None = None
    ) -> Examples:
        """Draws shapes of equally likely classes, labelled by their class's rank in the pool.

        With `weighting`, the shapes are equally likely instead, and each weighs its class's size
        to minus that power.
        """
        class_key, member_key, point_key = jax.random.split(key, 3)
        sizes = (pool.members >= 0).sum(1)
        tickets = jnp.cumsum(sizes > 0 if weighting is None else sizes)
        drawn = jax.random.randint(class_key, (size,), 0, tickets[-1])
        classes = jnp.searchsorted(tickets, drawn + 1)
        labels = jnp.cumsum(sizes > 0)[classes] - 1
        weights = sizes[classes] ** -float(weighting) if weighting else None
        shapes = pool.members[classes, jax.random.randint(member_key, (size,), 0, sizes[classes])]
        return Examples(pool.take(shapes, self.rows(pool), point_key), labels, weights)

    def _examples(self, pool: AnyPool, shapes: Array, key: PRNGKeyArray) -> Examples:
        labels = jnp.repeat(jnp.arange(self.n_way), shapes.shape[1])
        return Examples(pool.take(shapes.ravel(), self.rows(pool), key), labels)


def _choose(key: PRNGKeyArray, allowed: Array, count: int) -> Array:
    """Draws `count` distinct allowed positions along the last axis, in random order."""
    scores = jax.random.uniform(key, allowed.shape, jnp.float32)
    return lax.top_k(jnp.where(allowed, scores, -1), count)[1]
