"""Prototypical networks (Snell, Swersky and Zemel, 2017): a query takes the nearest class mean.

Distances are cosines between features, which are first whitened unless `whitening.rank` is 0.
"""

import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from maml_pointnet.methods.embedding import Embedding, Features, unit
from maml_pointnet.methods.interface import Draw, Episode, Examples, Logits, Loss, Output, Stage
from maml_pointnet.models.backbone import Clouds, Params
from maml_pointnet.runtime import devices, programs

_BATCH = 8  # clouds whose features are measured at once
# The covariance gets this many times its mean eigenvalue added, so small directions stay as
# they are and a few hundred describe the whole map.
_SHRINKAGE = 5.0


class ProtoNet(Embedding):
    title = "ProtoNet"
    frozen = ("statistics", "whitening")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.title = self.title if self.config.steps else "untrained features"
        self.calibration_points = self.config.whitening.points

    def init(self, key: PRNGKeyArray, classes: int) -> Params:
        whitening = Whitening.identity(self.backbone.width, self.config.whitening.rank)
        return super().init(key, classes) | {"whitening": whitening}

    def stages(self) -> list[Stage]:
        optimizer = self.optimizer(max(self.config.steps, self.config.pretrain.steps))
        return [Stage("pretrain", self.config.steps, self.loss, self.frozen, optimizer)]

    def optimizer(self, steps: int) -> optax.GradientTransformation:
        """Makes the backbone's optimiser, whose rate warms up and then decays over `steps`."""
        settings = self.config.pretrain
        rate = optax.warmup_cosine_decay_schedule(0, settings.lr, steps // 20 + 1, steps + 2)
        return optax.adamw(rate, weight_decay=settings.weight_decay)

    def loss(self, params: Params, episode: Episode, key: PRNGKeyArray) -> Loss:
        (support, query), penalty = self.embed_episode(params, episode, key)
        scores = Prototypes.of(support, self.way).nearest()(query.inputs)
        return Output(self.config.pretrain.scale * scores, penalty=penalty).loss(query)

    def embed(self, params: Params, clouds: Clouds) -> Features:
        return unit(params["whitening"](self.features(params, clouds)))

    def adapt(self, params: Params, support: Examples) -> Any:
        return Prototypes.of(support, self.way).nearest()

    def predict(self, params: Params, adapted: Any, queries: Features) -> Logits:
        return 10 * adapted(queries)

    def calibrate(self, params: Params, draw: Draw) -> Params:
        """Measures the backbone's statistics, and then the whitening."""
        params, settings = super().calibrate(params, draw), self.config.whitening
        whitening = Whitening.identity(self.backbone.width, 0)
        if settings.rank:
            batches, points = -(-settings.clouds // _BATCH), _BATCH * settings.points
            features, labels = self._batch_features(params, draw, count=batches, points=points)
            rows, classes = features.reshape(labels.size, -1), int(labels.max()) + 1
            whitening = _fit_whitening(rows, labels.ravel(), classes, settings.rank)
        return params | {"whitening": devices.replicate(whitening)}

    @functools.cached_property
    def _batch_features(self) -> programs.DeviceMap:
        def features(params: Params, draw: Draw, index: Array) -> tuple[Features, Array]:
            clouds, labels, _ = draw(_BATCH, 1 + index, self.calibration_points)
            return self.features(params, clouds), labels

        return programs.DeviceMap(features)


class Linear(NamedTuple):
    weights: Float[Array, "way width"]
    offsets: Float[Array, " way"]

    def __call__(self, features: Features) -> Float[Array, "examples way"]:
        return features @ self.weights.T + self.offsets


class Prototypes(NamedTuple):
    """What a support set says of each class."""

    sizes: Float[Array, " way"]
    means: Float[Array, "way width"]
    errors: Float[Array, " way"]  # the squared standard error of each mean; 0 for a lone example

    @classmethod
    def of(cls, support: Examples, way: int) -> "Prototypes":
        members = jax.nn.one_hot(support.labels, way, dtype=support.inputs.dtype)
        sizes = members.sum(0)
        means = members.T @ support.inputs / sizes[:, None]
        scatter = jnp.square(support.inputs - means[support.labels]).sum(1) @ members
        return cls(sizes, means, scatter / (sizes * jnp.maximum(sizes - 1, 1)))

    @property
    def evenness(self) -> Array:
        """The smallest class's size over the largest's."""
        return self.sizes.min() / self.sizes.max()

    def nearest(self) -> Linear:
        """Scores each class by minus half the squared distance to its mean.

        A mean of k examples is itself noisy, and lies 1 + 1/k times as far from a new member, in
        squares, so that is divided out. It holds for the mean as it is. Classes of one size need no
        correction, and are compared by cosine, with each mean scaled to unit length.
        """
        squares = jnp.square(self.means).sum(1) + 1e-12
        centres = self.means / squares[:, None] ** (self.evenness / 2)
        factors = 1 / (1 + 1 / self.sizes)
        factors /= factors.mean()
        return Linear(factors[:, None] * centres, -factors * (1 + jnp.square(centres).sum(1)) / 2)

    def overlap(self) -> Float[Array, "way way"]:
        """Gives the share of two means' squared distance that chance explains: 1 if alike."""
        centred = self.means - self.means.mean(0)
        squares = jnp.square(centred).sum(1)
        apart = jnp.maximum(squares + squares[:, None] - 2 * centred @ centred.T, 1e-12)
        shares = jnp.minimum((self.errors + self.errors[:, None]) / apart, 1)
        return jnp.fill_diagonal(shares, 1, inplace=False)


class Whitening(NamedTuple):
    """Shrinks the directions in which features vary within the training classes.

    What tells one chair from another seldom tells new classes apart either.
    """

    centre: Float[Array, " width"]
    directions: Float[Array, "width rank"]  # orthogonal; a squared length is the share removed

    @classmethod
    def identity(cls, width: int, rank: int) -> Self:
        return cls(jnp.zeros(width, jnp.float32), jnp.zeros((width, min(rank, width)), jnp.float32))

    @classmethod
    def fit(
        cls, features: Features, labels: Int[Array, " examples"], classes: int, rank: int
    ) -> Self:
        members = jax.nn.one_hot(labels, classes, dtype=features.dtype)
        means = members.T @ features / jnp.maximum(members.sum(0), 1)[:, None]
        residuals = features - means[labels]
        values, vectors = jnp.linalg.eigh(residuals.T @ residuals)
        kept = (1 + jnp.maximum(values, 0) / (_SHRINKAGE * values.mean() + 1e-30)) ** -0.5
        return cls(features.mean(0), (vectors * jnp.sqrt(1 - kept))[:, ::-1][:, :rank])

    def __call__(self, features: Features) -> Features:
        centred = features - self.centre
        return centred - centred @ self.directions @ self.directions.T


_fit_whitening = programs.jit(Whitening.fit, static_argnums=(2, 3))
METHOD = ProtoNet
