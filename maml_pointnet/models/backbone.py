"""A network and the preprocessing of its input, as the plain functions that methods call."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from data_prep.errors import UserError
from maml_pointnet.models import geometry

Params = Any  # any tree of arrays


class Clouds(NamedTuple):
    points: Float[Array, "clouds points 3"]
    mask: Bool[Array, "clouds points"]  # false for padding


class Encoding(NamedTuple):
    features: Float[Array, "clouds width"]
    statistics: Any = None  # what batch normalisation used
    penalty: Float[Array, ""] | float = 0.0  # to add to the loss


@dataclasses.dataclass(frozen=True)
class Backbone:
    module: nn.Module  # from (points, mask) to (features, penalty)
    min_max: bool = False  # scale each axis to run from 0 to 1
    radii: tuple[float, ...] = ()  # with any, `geometry.describe` replaces the coordinates
    training_points: int | None = None  # how many are described in training

    def __call__(
        self, params: Params, clouds: Clouds, statistics: Any, key: PRNGKeyArray | None
    ) -> Encoding:
        """Encodes clouds. Without `statistics` it measures them; without `key` it is not random."""
        state = {"params": params, "statistics": statistics or {}}
        rngs = {} if key is None else {"dropout": key}
        inputs = self.preprocess(clouds, training=key is not None)
        outputs, written = self.module.apply(state, *inputs, rngs=rngs, mutable="statistics")
        return Encoding(outputs[0], written.get("statistics", {}), penalty=outputs[1])

    def init(self, key: PRNGKeyArray) -> Params:
        return self.module.init(key, *self.preprocess(_one_point()))["params"]

    @functools.cached_property
    def shapes(self) -> Encoding:
        """The shapes and types of one cloud's encoding."""
        return jax.eval_shape(lambda: self(self.init(jax.random.key(0)), _one_point(), None, None))

    @property
    def width(self) -> int:
        return self.shapes.features.shape[1]

    def zero_head(self, classes: int) -> Params:
        """Makes a last layer of zeros, which one step turns into a comparison with class means."""
        shapes = {"kernel": (self.width, classes), "bias": (classes,)}
        return {name: jnp.zeros(shape, jnp.float32) for name, shape in shapes.items()}

    def winners(self, params: Params, clouds: Clouds, statistics: Any) -> Int[Array, "clouds all"]:
        """Finds the critical points: the one that wins each channel of each pooling."""
        variables = {"params": params, "statistics": statistics}
        _, written = self.module.apply(variables, *self.preprocess(clouds), mutable="winners")
        if not written:
            raise UserError("only a backbone that uses layers.pooled has critical points.")
        return jnp.concatenate(jax.tree.leaves(written), axis=1)

    def preprocess(
        self, clouds: Clouds, training: bool = False
    ) -> tuple[Float[Array, "clouds kept width"], Bool[Array, "clouds kept"]]:
        """Gives what the network reads. Nothing here is learned, and each step sees all points."""
        points, mask = clouds
        if self.min_max:
            low = jnp.where(mask[..., None], points, jnp.inf).min(1, keepdims=True)
            high = jnp.where(mask[..., None], points, -jnp.inf).max(1, keepdims=True)
            points = (points - low) / jnp.maximum(high - low, 1e-6)
        if not self.radii:
            return points, mask
        # Episodes put the real points first, in random order, so this drops points at random.
        kept = mask[:, : self.training_points if training else None]
        describe = functools.partial(geometry.describe, count=kept.shape[1], radii=self.radii)
        return lax.map(lambda cloud: describe(*cloud), (points, mask)).mT, kept


def apply_head(head: Params, features: Float[Array, "rows width"]) -> Float[Array, "rows classes"]:
    return features @ head["kernel"] + head["bias"]


def _one_point() -> Clouds:
    return Clouds(jnp.zeros((1, 1, 3), jnp.float32), jnp.ones((1, 1), bool))
