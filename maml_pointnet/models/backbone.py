"""A network and the preprocessing of its input, as the plain functions that methods call."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from data_prep.errors import UserError
from maml_pointnet.models import geometry
from maml_pointnet.runtime import programs

Params = Any  # any tree of arrays

_Z_OR_Y_UP = np.array([np.eye(3), [[1, 0, 0], [0, 0, -1], [0, 1, 0]]], np.float32)


class Clouds(NamedTuple):
    points: Float[Array, "clouds points 3"]
    mask: Bool[Array, "clouds points"]  # false for padding
    radius: Float[Array, " clouds"] | None = None  # in its file's unit, or 0 if that is unknown

    def first(self, rows: int | None) -> "Clouds":
        return self._replace(points=self.points[:, :rows], mask=self.mask[:, :rows])


class Encoding(NamedTuple):
    features: Float[Array, "clouds width"]
    statistics: Any = None  # what batch normalisation used
    penalty: Float[Array, ""] | float = 0.0  # to add to the loss


class Posed(NamedTuple):
    features: Float[Array, "*clouds 8 width"]  # with z up, with y up, and in six own poses
    extents: Float[Array, "*clouds 3 3"]  # along own axes, longest first; with z up; with y up


@dataclasses.dataclass(frozen=True)
class Backbone:
    module: nn.Module  # from (points, mask) to (features, penalty)
    min_max: bool = False  # scale each axis to run from 0 to 1
    radii: tuple[float, ...] = ()  # with any, `geometry.describe` replaces the coordinates
    training_points: int | None = None  # how many are described in training
    described: int | None = None  # and otherwise
    posed: int | None = None  # and of those, in each of a cloud's own poses

    def __call__(
        self, params: Params, clouds: Clouds, statistics: Any, key: PRNGKeyArray | None
    ) -> Encoding:
        """Encodes clouds. Without `statistics` it measures them; without `key` it is not random."""
        state = {"params": params, "statistics": statistics or {}}
        rngs = {} if key is None else {"dropout": key}
        inputs = self.preprocess(clouds, training=key is not None)
        outputs, written = self.module.apply(state, *inputs, rngs=rngs, mutable="statistics")
        if not isinstance(outputs, tuple):
            name = type(self.module).__name__
            raise UserError(f"backbone {name} must return its features and a penalty, such as 0.")
        return Encoding(outputs[0], written.get("statistics", {}), penalty=outputs[1])

    def in_each_pose(self, params: Params, clouds: Clouds, statistics: Any) -> Posed:
        """Encodes each cloud with either usual axis up, and in its own poses, which need none."""
        if not self.radii:
            raise UserError("this method needs described points. Set backbone to local or hybrid.")

        def encode(surface: geometry.Surface, turn: Array) -> Array:
            inputs = surface.describe(turn).T[None], surface.real[None]
            return self.module.apply({"params": params, "statistics": statistics}, *inputs)[0]

        def of_cloud(cloud: tuple[Array, Array]) -> Posed:
            surface = geometry.Surface.of(*cloud, len(cloud[1][: self.described]), self.radii)
            ups, poses = jax.vmap(surface.own_heading)(jnp.asarray(_Z_OR_Y_UP)), surface.own_poses()
            features = [
                programs.map_clouds(functools.partial(encode, part), turns)[:, 0]
                for part, turns in ((surface, ups), (surface.first(self.posed), poses))
            ]
            extents = geometry.extents(*cloud, jnp.concatenate([poses[-1:], ups]))
            longest_first = jnp.sort(extents[0], descending=True)
            return Posed(jnp.concatenate(features), extents.at[0].set(longest_first))

        return programs.map_clouds(of_cloud, (clouds.points, clouds.mask))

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
        points, mask, _ = clouds
        if self.min_max:
            low = jnp.where(mask[..., None], points, jnp.inf).min(1, keepdims=True)
            high = jnp.where(mask[..., None], points, -jnp.inf).max(1, keepdims=True)
            points = (points - low) / jnp.maximum(high - low, 1e-6)
        if not self.radii:
            return points, mask
        # Episodes put the real points first, in random order, so this drops points at random.
        kept = mask[:, : self.training_points if training else self.described]
        describe = functools.partial(geometry.describe, count=kept.shape[1], radii=self.radii)
        return programs.map_clouds(lambda cloud: describe(*cloud), (points, mask)).mT, kept


def single(radius: np.ndarray) -> np.ndarray:
    """Makes radii float32. Any that it cannot hold is no true size, and becomes unknown."""
    return np.where((radius > 1e-30) & (radius < 1e30), radius, 0).astype(np.float32)


def apply_head(head: Params, features: Float[Array, "rows width"]) -> Float[Array, "rows classes"]:
    return features @ head["kernel"] + head["bias"]


def _one_point() -> Clouds:
    return Clouds(jnp.zeros((1, 1, 3), jnp.float32), jnp.ones((1, 1), bool))
