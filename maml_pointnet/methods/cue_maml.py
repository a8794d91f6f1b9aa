"""The bundled model's method, for scans in any pose, of one side, and at their true size.

A pre-trained backbone gives a cloud's `cues`. `cue_head` adapts to a support set by choosing among
them, and is meta-trained on `cue_tasks` by the exact second-order gradient.
"""

import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from maml_pointnet.methods import cue_head, cue_likeness, cue_tasks
from maml_pointnet.methods.cues import Cues
from maml_pointnet.methods.embedding import Embedding, Features, unit
from maml_pointnet.methods.interface import Draw, Examples, Logits, Loss, Output, Stage
from maml_pointnet.methods.pretraining import Pretrained
from maml_pointnet.methods.protonet import Whitening
from maml_pointnet.models import sensors
from maml_pointnet.models.backbone import Clouds, Params
from maml_pointnet.runtime import devices, programs

Packed = Float[Array, "clouds views all"]

_BATCH = 8  # clouds whose features are measured at once
_STANCES = 4  # upright, upside down, on its end and on its side
_TILTED = 0.4  # the share of the backbone's training clouds that are not upright
_TRAINING_WAY = 5


class Projection(NamedTuple):
    """Whitens features, and keeps their leading principal components."""

    centre: Float[Array, " width"]
    matrix: Float[Array, "width rank"]

    @classmethod
    def fit(cls, features: Features, labels: Int[Array, " rows"], classes: int, rank: int) -> Self:
        whitening = Whitening.fit(features, labels, classes, features.shape[1])
        whitened, shrunk = whitening(features), whitening.directions
        leading = jnp.linalg.eigh(whitened.T @ whitened)[1][:, ::-1][:, :rank]
        return cls(whitening.centre, leading - shrunk @ (shrunk.T @ leading))

    def __call__(self, features: Float[Array, "*clouds width"]) -> Float[Array, "*clouds rank"]:
        return unit((features - self.centre) @ self.matrix)


class CueMaml(Pretrained):
    title = "Cue-MAML"
    takes_padding = True
    leniency = 0.3

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.enrols = self.settings.views > 0
        self.calibration_points = None

    def init(self, key: PRNGKeyArray, classes: int) -> Params:
        width = self.backbone.width
        rank = min(self.config.whitening.rank, width) or width
        projection = Projection(
            jnp.zeros(width, jnp.float32), jnp.eye(width, rank, dtype=jnp.float32)
        )
        whitening = {
            "whole": projection,
            "any": projection,
            "scanned": jnp.zeros(rank + 1, jnp.float32),
        }
        own = {"whitening": whitening, "head": cue_head.initial_params()}
        return super().init(key, _STANCES * classes) | own

    def stages(self) -> list[Stage]:
        first, second = super().stages()
        steps = max(1, self.config.steps - first.end)
        rate = optax.cosine_decay_schedule(self.config.meta_lr, steps, alpha=0.05)
        optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))
        first = first._replace(loss=self.class_loss, batch=self.config.pretrain.batch)
        return [first, second._replace(optimizer=optimizer, prepare=self.bank)]

    def class_loss(self, params: Params, batch: Examples, key: PRNGKeyArray) -> Loss:
        """Each stance of a class counts as a class, since the backbone will meet them all."""
        key, stance_key = jax.random.split(key)
        return super().class_loss(params, _in_stances(batch, stance_key), key)

    def head_loss(self, params: Params, bank: cue_tasks.Bank, key: PRNGKeyArray) -> Loss:
        """Adapts the head to the support sets of a few tasks, and scores their queries."""
        way = min(_TRAINING_WAY, len(params["classes"]) // _STANCES)

        def task_loss(key: PRNGKeyArray) -> Loss:
            support, query = cue_tasks.draw(bank, way, key)
            logits = self.predict(params, self._adapt(params, support, way), query.inputs)
            assert query.weights is not None
            return Output(logits).loss(query._replace(weights=query.weights + 1e-9))

        losses, accuracies = jax.vmap(task_loss)(jax.random.split(key, self.settings.tasks))
        return losses.mean(), accuracies.mean()

    def embed(self, params: Params, clouds: Clouds) -> Packed:
        features, extents = self.backbone.in_each_pose(
            params["backbone"], clouds, params["statistics"]
        )
        whitening = params["whitening"]
        whole, posed = whitening["whole"](features[:, :2]), whitening["any"](features)
        radius = jnp.zeros_like(extents[:, 0, 0]) if clouds.radius is None else clouds.radius
        size = jnp.log(jnp.where(radius > 0, radius, 1)), (radius > 0).astype(extents.dtype)
        scanned = jnp.tanh(2 * _with_ones(posed[:, 0]) @ whitening["scanned"])
        return Cues(whole, posed[:, :2], posed[:, 2:], extents, *size, scanned).packed()[:, None]

    def views(self, mesh: Clouds) -> Clouds:
        views = sensors.from_all_around(mesh, self.settings.views)
        clouds = jax.tree.map(lambda *parts: jnp.concatenate(parts), mesh, views)
        return clouds.first(self.config.num_points)

    def adapt(self, params: Params, support: Examples) -> cue_head.Adapted:
        return self._adapt(params, support, self.way)

    def predict(self, params: Params, adapted: cue_head.Adapted, queries: Packed) -> Logits:
        return cue_head.predict(params["head"], adapted, queries[:, 0])

    def signature(self, inputs: Packed) -> Features:
        cues = Cues.unpacked(inputs[:, 0])
        return unit(jnp.concatenate([cues.upright[:, 0], unit(cues.poses.mean(1))], axis=1))

    def log_sizes(self, inputs: Packed) -> Float[Array, " clouds"]:
        return Cues.unpacked(inputs[:, 0]).log_radius

    def without_size(self, inputs: Packed) -> Packed:
        cues = Cues.unpacked(inputs)
        unknown = 0 * cues.has_size
        return cues._replace(log_radius=unknown, has_size=unknown).packed()

    def similarity(self, params: Params, a: Packed, b: Packed) -> Float[Array, "a b"]:
        views = Cues.unpacked(b.reshape(-1, b.shape[-1]))
        found = cue_likeness.unadapted(params["head"], Cues.unpacked(a[:, 0]), views)
        return found.reshape(len(a), len(b), -1).max(-1)

    def affinity(self, params: Params, adapted: cue_head.Adapted, queries: Packed) -> Array:
        return cue_likeness.adapted(params["head"], adapted, queries[:, 0])

    def calibrate(self, params: Params, draw: Draw) -> Params:
        """Measures the statistics, the two projections, and the direction in which scans differ."""
        params, count = Embedding.calibrate(self, params, draw), self.config.whitening.clouds
        batches, points = -(-count // (2 * _BATCH)), 4 * _BATCH * self.config.num_points
        found = self._measured(params, draw, count=batches, points=points)
        found = jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:]), found)
        shape = len(params["classes"]), params["whitening"]["any"].matrix.shape[1]
        return params | {"whitening": devices.replicate(_fit_whitening(*found, *shape))}

    def bank(self, params: Params, draw: Draw) -> cue_tasks.Bank:
        points = 2 * cue_tasks.VERSIONS * self.config.num_points
        return devices.replicate(
            self._banked(params, draw, count=self.settings.bank, points=points)
        )

    def _adapt(self, params: Params, support: Examples, way: int) -> cue_head.Adapted:
        config = self.config
        return cue_head.adapt(params["head"], support, way, config.inner_steps, config.second_order)

    def _key(self, index: Array) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.key(self.config.seed), ~index)

    @functools.cached_property
    def _measured(self) -> programs.DeviceMap:
        def measure(params: Params, draw: Draw, index: Array) -> list[Examples]:
            """Gives the features of whole shapes, of scans of them, and of a training batch."""
            batch, keys = draw(2 * _BATCH, 1 + index, None), jax.random.split(self._key(index), 3)
            whole = jax.tree.map(lambda part: part[:_BATCH], batch)
            is_scanned = np.arange(_BATCH) < 0.6 * _BATCH
            scans = cue_tasks.damaged(whole.inputs, is_scanned, ~is_scanned, keys[0])
            changed = _in_stances(
                batch._replace(inputs=self.augment(batch.inputs, keys[1])), keys[2]
            )
            clouds = jax.tree.map(
                lambda *p: jnp.concatenate(p), whole.inputs, scans, changed.inputs
            )
            features = jnp.split(self.features(params, clouds), [_BATCH, 2 * _BATCH])
            return [*map(Examples, features, (whole.labels, whole.labels, changed.labels))]

        return programs.DeviceMap(measure)

    @functools.cached_property
    def _banked(self) -> programs.DeviceMap:
        def entry(params: Params, draw: Draw, index: Array) -> cue_tasks.Bank:
            shape, labels, _ = draw(1, ~index, None)
            cues = self.embed(params, cue_tasks.versions(shape, self._key(~index)))
            return cue_tasks.Bank(cues.reshape(2, cue_tasks.VERSIONS, -1), labels[0])

        return programs.DeviceMap(entry)


def _in_stances(batch: Examples, key: PRNGKeyArray) -> Examples:
    """Stands some clouds on another axis, and numbers each stance of each class."""
    points, mask, _ = batch.inputs
    chances = jnp.array([1 - _TILTED] + [_TILTED / (_STANCES - 1)] * (_STANCES - 1))
    stance_key, sign_key = jax.random.split(key)
    stance = jax.random.choice(stance_key, _STANCES, batch.labels.shape, p=chances)
    spreads = points.std(1, where=mask[..., None])
    up = jnp.where(stance < 2, 2, (stance == 2) != (spreads[:, 0] > spreads[:, 1]))
    points = jnp.take_along_axis(points, (up[:, None, None] + np.arange(1, 4)) % 3, 2)
    is_flipped = jnp.where(stance < 2, stance == 1, jax.random.bernoulli(sign_key, shape=up.shape))
    points *= jnp.where(is_flipped, -1, 1)[:, None, None]
    return Examples(batch.inputs._replace(points=points), _STANCES * batch.labels + stance)


def _with_ones(features: Features) -> Array:
    return jnp.pad(features, ((0, 0), (0, 1)), constant_values=1)


@functools.partial(programs.jit, static_argnums=(3, 4))
def _fit_whitening(
    whole: Examples, scans: Examples, changed: Examples, classes: int, rank: int
) -> Params:
    found: Params = {
        name: Projection.fit(part.inputs, part.labels, classes, rank)
        for name, part in (("whole", whole), ("any", changed))
    }
    inputs = _with_ones(found["any"](jnp.concatenate([whole.inputs, scans.inputs])))
    targets = jnp.where(jnp.arange(len(inputs)) < len(whole.labels), -1.0, 1.0)
    gram = inputs.T @ inputs + 3 * jnp.eye(rank + 1)
    return found | {"scanned": jnp.linalg.solve(gram, inputs.T @ targets)}


METHOD = CueMaml
