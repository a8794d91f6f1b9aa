"""Tasks for meta-training the cues' head, which vary in sensor, pose and the meaning of size.

The backbone is fixed by then, so they are drawn from a bank of shapes that is embedded once. The
sizes are made up: CAD collections have none.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from maml_pointnet.methods.cues import Cues
from maml_pointnet.methods.interface import Episode, Examples
from maml_pointnet.models import sensors
from maml_pointnet.models.backbone import Clouds

_SCANS, _BITES = 4, 2  # of each shape in the bank, after the whole of it
VERSIONS = 1 + _SCANS + _BITES
_SHOTS, _QUERIES = 5, 4


class Bank(NamedTuple):
    cues: Float[Array, "shapes 2 versions all"]  # upright or tilted; whole, scanned or bitten
    labels: Int[Array, " shapes"]


def damaged(clouds: Clouds, scanned: np.ndarray, bitten: np.ndarray, key: PRNGKeyArray) -> Clouds:
    """Scans the clouds of one mask, and hides a part of those of another."""
    scan_key, bite_key = jax.random.split(key)
    clouds, _ = sensors.sometimes(sensors.scan, jnp.asarray(1.0 * scanned), clouds, scan_key)
    return sensors.sometimes(sensors.bite, jnp.asarray(1.0 * bitten), clouds, bite_key)[0]


def versions(shape: Clouds, key: PRNGKeyArray) -> Clouds:
    """Makes the clouds that the bank holds of a batch of one shape."""
    damage_key, pose_key, axis_key = jax.random.split(key, 3)
    shape, index = shape._replace(radius=jnp.ones(1, shape.points.dtype)), np.arange(VERSIONS)
    copies = jax.tree.map(lambda part: part.repeat(VERSIONS, 0), shape)
    upright = damaged(copies, (index > 0) & (index <= _SCANS), index > _SCANS, damage_key)
    # Half are in any pose, and half lie on a side.
    axis, sign, any_pose = jax.random.bernoulli(axis_key, shape=(3, VERSIONS, 1, 1))
    rolled = jnp.where(axis, jnp.roll(upright.points, 1, -1), jnp.roll(upright.points, 2, -1))
    points = jnp.where(
        any_pose, sensors.posed(upright, pose_key).points, jnp.where(sign, rolled, -rolled)
    )
    return jax.tree.map(
        lambda *parts: jnp.concatenate(parts), upright, upright._replace(points=points)
    )


def draw(bank: Bank, way: int, key: PRNGKeyArray) -> Episode:
    """Draws a task. Examples of weight 0 are padding."""
    keys = jax.random.split(key, 5)
    lots = iter(jax.random.uniform(keys[0], (24,)))
    shape = way, _SHOTS + _QUERIES
    column = np.arange(shape[1])
    is_query = (column > 0) & (column <= _QUERIES)  # so that a small class has one of each

    def chance(share: float) -> Array:
        return next(lots) < share

    def between(low: float, high: float) -> Array:
        return low * (high / low) ** next(lots)

    shapes, real = _shapes(bank.labels, shape, keys[1])
    are_bitten = chance(0.3)
    version = jax.random.randint(keys[2], shape, 0, _SCANS)
    version = 1 + jnp.where(are_bitten, _SCANS + version % _BITES, version)
    # In a catalogue of parts a class is one shape, and the others may be of its kind.
    are_parts, are_alike, are_scans = chance(0.15), chance(0.5), chance(0.55)
    parts = jnp.where(are_alike & real[0, :way].all(), shapes[0, :way, None], shapes[:, :1])
    shapes, real = jnp.where(are_parts, parts, shapes), real | are_parts
    version *= are_scans & (is_query | chance(0.85))
    version = jnp.where(are_parts, np.where(is_query, 3 + column % 2, 1 + (column > 0)), version)
    pose = next(lots)
    is_tilted = (pose < 0.15) | ((pose > 0.94) & is_query)
    cues = Cues.unpacked(bank.cues[shapes, is_tilted.astype(int), version])
    cues = cues.with_y_up(jnp.broadcast_to((pose > 0.8) & (pose <= 0.94) & is_query, shape))

    # A sensor measures true sizes. Whole shapes often have arbitrary ones, or are normalised.
    noise = jax.random.normal(keys[3], (2, *shape))
    of_class, of_shape = between(0.15, 1.5) * noise[0, :, :1], between(0.03, 0.35) * noise[1]
    true = cues.log_radius + of_class + of_shape * ~are_parts
    arbitrary = between(0.15, 3) * noise[1] * chance(0.75)
    meaning = next(lots) * ~((are_scans | are_parts) & chance(0.7))
    other_unit = chance(0.08) * jnp.log(between(10, 100)) * is_query
    log_radius = jnp.where(meaning < 0.4, true, arbitrary) + other_unit
    cues = cues._replace(log_radius=log_radius, has_size=cues.has_size * (meaning < 0.75))

    kind, uneven = next(lots), jax.random.randint(keys[4], (way, 1), 1, 1 + _SHOTS)
    shots = jnp.select([kind < 0.3, kind < 0.4, kind < 0.5, kind < 0.8], [1, 2, 3, _SHOTS], uneven)
    shots = jnp.where(are_parts, shots.clip(max=2), shots)
    packed, weights = cues.packed(), real & (is_query | (np.cumsum(~is_query) <= shots))

    def examples(columns: np.ndarray) -> Examples:
        inputs = packed[:, columns].reshape(-1, 1, packed.shape[-1])
        labels = jnp.arange(way).repeat(int(columns.sum()))
        return Examples(inputs, labels, weights[:, columns].ravel().astype(packed.dtype))

    return Episode(examples(~is_query), examples(is_query))


def _shapes(labels: Array, shape: tuple[int, int], key: PRNGKeyArray) -> tuple[Array, Array]:
    """Draws distinct shapes of distinct classes, and masks those that a class had too few for."""
    class_key, member_key = jax.random.split(key)
    is_first = jnp.argmax(labels == labels[:, None], 1) == jnp.arange(len(labels))
    classes = labels[lax.top_k(jax.random.uniform(class_key, labels.shape) + is_first, shape[0])[1]]
    order = jax.random.uniform(member_key, labels.shape) + 2 * (labels == classes[:, None])
    ranks, shapes = lax.top_k(order, shape[1])
    return shapes, ranks >= 2
