"""PointNet's classification network (Qi, Su, Mo and Guibas, 2017).

points -> T-net 3×3 -> 64 -> 64 -> T-net 64×64 -> 64 -> 128 -> 1024 -> max -> 512 -> 256

A method adds its own last layer.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from maml_pointnet.models import layers
from maml_pointnet.models.layers import CloudLayer, PointLayer, Points, PooledLayer
from maml_pointnet.models.pooling import Inputs, Mask, spread_pool

Features = Float[Array, "clouds features"]


class PointNet(nn.Module):
    """Maps clouds to their features, and gives the feature transform's penalty."""

    stem: tuple[int, ...] = (64, 64)
    trunk: tuple[int, ...] = (64, 128, 1024)
    head: tuple[int, ...] = (512, 256)
    tnets: bool = True
    tnet_gain: float = 0.002
    dropout: float = 0.0
    orthogonality: float = 0.0

    @nn.compact
    def __call__(self, points: Inputs, mask: Mask) -> tuple[Features, Float[Array, ""]]:
        penalty = jnp.zeros((), points.dtype)
        x = Points.of(jnp.where(mask[..., None], points, 0), mask)
        if self.tnets and x.width == 3:  # described points are already turned to their own heading
            x = x.transformed(TNet(self.trunk, self.head, self.tnet_gain, name="input_tnet")(x))
        for index, width in enumerate(self.stem):
            x = PointLayer(width, name=f"stem_{index}")(x)
        if self.tnets:
            transform = TNet(self.trunk, self.head, self.tnet_gain, name="feature_tnet")(x)
            x = x.transformed(transform)
            if self.orthogonality:
                penalty = self.orthogonality * orthogonality_penalty(transform)
        return Encoder(self.trunk, self.head, self.dropout, name="encoder")(x), penalty


class Encoder(nn.Module):
    """Per-point layers, the maximum over points, then per-cloud layers."""

    trunk: tuple[int, ...]
    head: tuple[int, ...]
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x: Points) -> Features:
        for index, width in enumerate(self.trunk[:-1]):
            x = PointLayer(width, name=f"point_{index}")(x)
        features = PooledLayer(self.trunk[-1], name="pooled")(x)
        for index, width in enumerate(self.head):
            features = CloudLayer(width, name=f"cloud_{index}")(features)
            features = nn.Dropout(self.dropout)(features, deterministic=not self.has_rng("dropout"))
        return features


class TNet(nn.Module):
    """Predicts a square transform for each cloud, starting from the identity."""

    trunk: tuple[int, ...]
    head: tuple[int, ...]
    gain: float

    @nn.compact
    def __call__(self, x: Points) -> Float[Array, "clouds width width"]:
        features = Encoder(self.trunk, self.head, name="encoder")(x)
        offset = nn.Dense(x.width**2, kernel_init=nn.initializers.zeros, name="offset")(features)
        # A transform multiplies every point, so at the other layers' rates it would diverge.
        return jnp.eye(x.width) + self.gain * offset.reshape(-1, x.width, x.width)


def orthogonality_penalty(transform: Float[Array, "clouds width width"]) -> Float[Array, ""]:
    """Averages `|I - A A'|²`. Unsquared, the norm would have no gradient at the identity."""
    error = jnp.eye(transform.shape[-1]) - transform @ transform.mT
    return jnp.square(error).sum((1, 2)).mean()


class ShallowPointNet(nn.Module):
    """A shallow, wide PointNet: described points -> 128 -> 1536 -> max -> standardise.

    Deeper networks fit the training classes as well, and carry over less to new ones.
    """

    hidden: int
    features: int
    spreads: int = 0  # so many channels give their standard deviation over the points too

    @nn.compact
    def __call__(self, points: Inputs, mask: Mask) -> tuple[Features, float]:
        x = nn.relu(nn.Dense(self.hidden, kernel_init=nn.initializers.he_normal())(points))
        init = nn.initializers.lecun_normal(in_axis=1, out_axis=0)
        kernel = self.param("pooled", init, (self.features, self.hidden))
        parts = [layers.pooled(self, x, mask, kernel)]
        if self.spreads:
            parts.append(spread_pool(x, mask, kernel[: self.spreads]))
        x = jnp.concatenate(parts, axis=1)
        moments = self.variable("statistics", "moments", lambda: layers.cloud_moments(x))
        mean, variance = moments.value
        return (x - mean) / jnp.sqrt(variance + layers.EPSILON), 0.0
