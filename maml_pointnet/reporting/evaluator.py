"""The one evaluator: any method's accuracy on episodes that a seed fixes."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from data_prep.errors import UserError
from maml_pointnet.data.episodes import Pool, Sampler
from maml_pointnet.methods.interface import Method, Params
from maml_pointnet.reporting import progress
from maml_pointnet.training import devices


class Score(NamedTuple):
    accuracy: float
    ci95: float | None  # the half-width over episodes; one episode has none

    @classmethod
    def of(cls, accuracies: np.ndarray) -> "Score":
        count = len(accuracies)
        ci95 = 1.96 * float(accuracies.std(ddof=1)) / math.sqrt(count) if count > 1 else None
        return cls(float(accuracies.mean()), ci95)

    def __str__(self) -> str:
        return f"{self.accuracy:.1%}" + ("" if self.ci95 is None else f" ± {100 * self.ci95:.1f}")


class Evaluator:
    """Episode i depends on the seed, i and the pool alone, whatever the devices."""

    def __init__(self, method: Method, sampler: Sampler, mesh: Mesh, seed: int) -> None:
        self.sampler = sampler
        self.seed = seed
        self._method = method
        self._mesh = mesh
        self._block = jax.jit(
            jax.shard_map(
                self._on_device,
                mesh=mesh,
                in_specs=PartitionSpec(),
                out_specs=PartitionSpec(),
                check_vma=False,
            )
        )

    def accuracies(self, params: Params, pool: Pool, episodes: int, title: str) -> np.ndarray:
        """The share of queries that each episode gets right."""
        size = self._mesh.size * self._chunk(pool)
        correct: list[np.ndarray] = []
        with progress.bar(title, episodes, "episode", leave=False) as bar:
            blocks = (self._block(params, pool, np.int32(n)) for n in range(0, episodes, size))
            for block in devices.fetch_late(blocks, self._mesh):
                correct.extend(block[: episodes - len(correct)])
                bar.update(len(correct) - bar.n)
        if np.isnan(correct).any():
            raise UserError(
                "the model's outputs are not finite. Train again with a lower inner_lr or meta_lr."
            )
        return np.array(correct, np.float64) / (self.sampler.n_way * self.sampler.n_query)

    def _chunk(self, pool: Pool) -> int:
        return devices.tasks_at_once(self._mesh, self.sampler.points_per_episode(pool))

    def _on_device(self, params: Params, pool: Pool, start: Array) -> Array:
        def count_correct(index: Array) -> Array:
            key = jax.random.fold_in(jax.random.key(self.seed), index)
            support, query = self.sampler.episode(pool, key)
            logits = self._method.classify(params, support, query.inputs)
            correct = (logits.argmax(-1) == query.labels).sum()
            return jnp.where(jnp.isfinite(logits).all(), correct, jnp.nan)

        chunk = self._chunk(pool)
        indices = start + chunk * lax.axis_index(devices.AXIS) + jnp.arange(chunk)
        return lax.all_gather(devices.map_tasks(count_correct, indices), devices.AXIS, tiled=True)
