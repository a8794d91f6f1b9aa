"""The ways to cut a pool into test episodes. Each gives a table of shapes that a seed fixes."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from maml_pointnet.data.episodes import Sampler

# For each class of an episode, its support shapes and then its queries.
Table = Int[np.ndarray, "episodes way shapes"]

_DRAWN_AT_ONCE = 100


def episode_key(seed: int, index: Array | int) -> Array:
    return jax.random.fold_in(jax.random.key(seed), index)


def random(sampler: Sampler, members: np.ndarray, episodes: int, seed: int) -> Table:
    """New classes and shapes in each episode. Episode i is the same for any number of them."""
    starts = range(0, episodes, _DRAWN_AT_ONCE)
    return np.concatenate([_draw(sampler, members, seed, start) for start in starts])[:episodes]


def disjoint(sampler: Sampler, members: np.ndarray, episodes: int, seed: int) -> Table:
    """The paper's test: as many tasks as the pool gives, with no shape in two of them."""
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
    """The first random episode's support set, with new queries of its classes each time."""
    rng, table = np.random.default_rng(seed), random(sampler, members, 1, seed).repeat(episodes, 0)
    for label, support in enumerate(table[0, :, : sampler.k_shot]):
        (row,) = members[(members == support[0]).any(1)]
        others = np.setdiff1d(row[row >= 0], support)
        for episode in table:
            episode[label, sampler.k_shot :] = rng.choice(others, sampler.n_query, replace=False)
    return table


TABLES = {"random": random, "disjoint": disjoint, "one_support": one_support}


@functools.partial(jax.jit, static_argnums=0)
def _draw(sampler: Sampler, members: Array, seed: int, start: int) -> Array:
    def shapes(index: Array) -> Array:
        return sampler.shapes(members, episode_key(seed, index))

    return jax.lax.map(shapes, start + jnp.arange(_DRAWN_AT_ONCE))
