"""The one evaluator: any method's predictions on shapes that a protocol and a seed fix."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from maml_pointnet.data.episodes import AnyPool, EmbeddedPool, Pool, Sampler
from maml_pointnet.evaluation.metrics import Predictions
from maml_pointnet.evaluation.predictor import predictor_of
from maml_pointnet.methods.interface import Episode, Method
from maml_pointnet.models.backbone import Clouds, Params
from maml_pointnet.runtime import devices, progress
from maml_pointnet.runtime.programs import DeviceMap, jit

# For each class of an episode, its support shapes and then its queries.
Table = Int[np.ndarray, "episodes way shapes"]

_DRAWN_AT_ONCE = 100
# Lists are padded to a multiple of this, so that one compiled program serves most lengths.
_PADDING = 4096


class Evaluator:
    """Episode i depends on the seed, i and the pool alone, whatever the devices."""

    def __init__(self, method: Method) -> None:
        self.sampler, self.seed = Sampler.of(method.config), method.config.evaluation.seed
        self._predictor = predictor = predictor_of(method)
        self._adapt = jit(self._adapted)
        self._episodes = DeviceMap(self._whole_episode)
        self._query_sets = DeviceMap(self._logits)
        self._features = DeviceMap(lambda p, *args: predictor.embed(p, self._cloud(*args))[0])
        whole = functools.partial(self._cloud, all_points=True)
        self._enrolled = DeviceMap(
            lambda p, *args: predictor.embed(p, predictor.views(whole(*args)))[:, 0]
        )
        self._classes = DeviceMap(lambda p, *args: predictor.own_logits(p, self._cloud(*args)))

    def drawn(self, pool: AnyPool, count: int, protocol: str) -> Table:
        return PROTOCOLS[protocol](
            self.sampler, devices.copy_to_host(pool.members), count, self.seed
        )

    def episodes(
        self,
        params: Params,
        pool: AnyPool,
        count: int,
        protocol: str = "random",
        asked: Any = None,
        table: Table | None = None,
    ) -> Predictions:
        """Adapts to each episode's support set, and classifies its queries.

        `asked` is a pool of other versions of the same shapes, which then serve as the queries.
        """
        table = self.drawn(pool, count, protocol) if table is None else table
        support, queries = np.split(table, [self.sampler.k_shot], axis=2)
        pool = self.embedded(params, pool, np.unique(table), support)
        asked = pool if asked is None else self.embedded(params, asked, np.unique(queries), ())
        function, fixed = self._episodes, (pool, params, asked)
        if protocol == "one_support":
            adapted = self._adapt(params, pool, _padded(table), 0)
            function, fixed = self._query_sets, (adapted, params, asked)
        logits = _each(function, fixed, table, self.sampler.points_per_episode(pool), "episode")
        labels = np.indices(queries.shape)[1].reshape(len(table), -1)
        return Predictions(logits, labels, support, queries.reshape(labels.shape))

    def shapes(self, params: Params, pool: Pool, outputs: np.ndarray) -> Predictions:
        """Classifies each shape among the model's own classes, as an episode with no support set.

        `outputs` is the model's output for each class of the data set.
        """
        members = devices.copy_to_host(pool.members)
        shapes, labels = members[members >= 0], outputs[np.nonzero(members >= 0)[0]]
        logits = _each(self._classes, (params, pool), shapes, self.sampler.rows(pool), "shape")
        no_support = np.zeros((len(shapes), logits.shape[-1], 0), int)
        return Predictions(logits, labels[:, None], no_support, shapes[:, None])

    def embedded(
        self, params: Params, pool: AnyPool, shapes: Any = None, examples: Any = None
    ) -> AnyPool:
        """Embeds the pool, if the method embeds, since a shape recurs in many episodes.

        Given `shapes`, it embeds only those, and enrols only the meshes among `examples`.
        """
        if isinstance(pool, EmbeddedPool) or not self._predictor.method.embeds:
            return pool
        members = devices.copy_to_host(pool.members)
        if shapes is None:
            shapes = examples = members[members >= 0]
        is_enrolled = np.zeros(len(shapes), bool)
        if self._predictor.method.enrols and pool.is_mesh is not None:
            is_enrolled = devices.copy_to_host(pool.is_mesh)[shapes] & np.isin(shapes, examples)
        parts = [
            (rows, _each(function, (params, pool), shapes[rows], self.sampler.rows(pool), "shape"))
            for function, rows in ((self._features, ~is_enrolled), (self._enrolled, is_enrolled))
            if rows.any()
        ]
        # Padded, so that one compiled program serves most numbers of shapes.
        longest, size = parts[-1][1], min(1 << (len(shapes) - 1).bit_length(), len(pool.points))
        features = np.zeros((size, *longest.shape[1:]), longest.dtype)
        for rows, found in parts:
            features[np.flatnonzero(rows)] = found
        slots = np.zeros(len(pool.points), np.int32)
        slots[shapes] = np.arange(len(shapes))
        return EmbeddedPool(*devices.replicate((features, members, slots)))

    def _cloud(self, pool: Pool, shapes: Array, index: Array, all_points: bool = False) -> Clouds:
        shape = shapes.at[index].get(mode="clip")
        rows = pool.rows if all_points else self.sampler.rows(pool)
        return pool.take(shape[None], rows, _key(self.seed, shape))

    def _episode(self, pool: AnyPool, table: Array, index: Array) -> Episode:
        return self.sampler.episode(pool, _key(self.seed, index), table.at[index].get(mode="clip"))

    def _whole_episode(self, pool: AnyPool, params: Params, asked: AnyPool, *which: Any) -> Array:
        return self._logits(self._adapted(params, pool, *which), params, asked, *which)

    def _adapted(self, params: Params, *episode: Any) -> Any:
        inputs, labels, _ = self._episode(*episode).support
        return self._predictor.adapt(params, inputs, labels)

    def _logits(self, adapted: Any, params: Params, *episode: Any) -> Array:
        return self._predictor.logits(params, adapted, self._episode(*episode).query.inputs)


def random(sampler: Sampler, members: np.ndarray, episodes: int, seed: int) -> Table:
    """Draws new classes and shapes each time. Episode i is the same for any number of them."""
    starts = range(0, episodes, _DRAWN_AT_ONCE)
    return np.concatenate([_draw(sampler, members, seed, start) for start in starts])[:episodes]


def disjoint(sampler: Sampler, members: np.ndarray, episodes: int, seed: int) -> Table:
    """Cuts the pool into as many tasks as it gives, with no shape in two: the paper's test."""
    rng, size = np.random.default_rng(seed), sampler.k_shot + sampler.n_query
    shuffled = [rng.permutation(row[row >= 0]) for row in members]
    left = np.array([len(shapes) // size for shapes in shuffled])
    tasks = []
    while np.count_nonzero(left) >= sampler.n_way:
        # In proportion to what is left, so that the classes run out together if they can.
        classes = rng.choice(len(left), sampler.n_way, replace=False, p=left / left.sum())
        left[classes] -= 1
        tasks.append([shuffled[c][left[c] * size :][:size] for c in rng.permutation(classes)])
    return np.array(tasks, np.int32)


def one_support(sampler: Sampler, members: np.ndarray, episodes: int, seed: int) -> Table:
    """Keeps the first random episode's support set, and draws new queries each time."""
    rng, table = np.random.default_rng(seed), random(sampler, members, 1, seed).repeat(episodes, 0)
    for label, support in enumerate(table[0, :, : sampler.k_shot]):
        (row,) = members[(members == support[0]).any(1)]
        others = np.setdiff1d(row[row >= 0], support)
        for episode in table:
            episode[label, sampler.k_shot :] = rng.choice(others, sampler.n_query, replace=False)
    return table


PROTOCOLS = {"random": random, "disjoint": disjoint, "one_support": one_support}


@functools.partial(jax.jit, static_argnums=0)
def _draw(sampler: Sampler, members: Array, seed: Any, start: Any) -> Array:
    indices = start + jnp.arange(_DRAWN_AT_ONCE)
    return jax.lax.map(lambda index: sampler.shapes(members, _key(seed, index)), indices)


def _key(seed: Any, index: Any) -> Array:
    return jax.random.fold_in(jax.random.key(seed), index)


def _each(function: DeviceMap, fixed: tuple, items: np.ndarray, points: int, unit: str) -> Any:
    with progress.bar("evaluate", len(items), unit, leave=False) as bar:
        return function(*fixed, _padded(items), count=len(items), points=points, done=bar.update)


def _padded(items: np.ndarray) -> Array:
    length = -(-len(items) // _PADDING) * _PADDING
    return devices.replicate(np.resize(items, (length, *items.shape[1:])))
