"""What is kept of a cloud, and the ways in which two clouds can be alike.

There are three cues: the shape as it stands, the shape in any pose, and the true size. Each gives
a few similarities, which are 1 for equal clouds.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from maml_pointnet.models.backbone import Params
from maml_pointnet.models.geometry import size_ratio

_SIZE_WIDTHS = (0.02, 0.2, 2.0)  # in squared logarithms: for parts, for kinds, for a rough guess
_THINNEST = 0.015  # of the diagonal, which is added to each extent as noise would be


class Similarity(NamedTuple):
    needs_up: bool
    needs_size: bool
    weight: float  # where meta-training starts


SIMILARITIES = {
    "whole": Similarity(True, False, 0.6),
    "upright": Similarity(True, False, 0.7),
    "any pose": Similarity(False, False, 0.8),
    "proportions": Similarity(False, False, 0.05),
    "upright proportions": Similarity(True, False, 0.1),
    **{
        f"{name} {level}": Similarity(needs_up, True, weight)
        for name, needs_up in (
            ("box", False),
            ("stance", True),
            ("height", True),
            ("length", False),
        )
        for level, weight in enumerate((0.08, 0.12, 0.2))
    },
    "upright and size": Similarity(True, True, 0.3),
    "any pose and size": Similarity(False, True, 0.3),
}


class Cues(NamedTuple):
    """Any number of clouds. The features are unit vectors.

    The first two fields, and the last two rows of `extents`, hold a cloud as it stands and then as
    if y were up, since files use either axis. Similarities read the first of the two.
    """

    whole: Float[Array, "*clouds 2 width"]  # in the metric that suits whole shapes
    upright: Float[Array, "*clouds 2 width"]  # in the metric that suits any cloud
    poses: Float[Array, "*clouds 6 width"]  # the same, in its own poses
    extents: Float[Array, "*clouds 3 3"]  # as `Posed.extents`
    log_radius: Float[Array, "*clouds"]
    has_size: Float[Array, "*clouds"]  # 1 or 0
    scanned: Float[Array, "*clouds"]  # from -1 if it looks whole to 1 if it looks scanned

    def with_y_up(self, where: Array) -> Self:
        """Swaps the two up axes, for the clouds of a mask."""
        where = where[..., None, None]
        whole, upright = (jnp.where(where, part[..., ::-1, :], part) for part in self[:2])
        extents = jnp.where(where, self.extents[..., np.array([0, 2, 1]), :], self.extents)
        return self._replace(whole=whole, upright=upright, extents=extents)

    def packed(self) -> Float[Array, "*clouds all"]:
        xp: Any = self.scanned.__array_namespace__()  # NumPy's arrays stay on the host
        return xp.concatenate([part.reshape(*self.scanned.shape, -1) for part in self], -1)

    @classmethod
    def unpacked(cls, packed: Float[Array, "*clouds all"]) -> Self:
        features, numbers = packed[..., :-12].reshape(*packed.shape[:-1], 10, -1), packed[..., -12:]
        xp: Any = packed.__array_namespace__()
        whole, upright, poses = xp.split(features, [2, 4], axis=-2)
        extents = numbers[..., :9].reshape(*packed.shape[:-1], 3, 3)
        return cls(whole, upright, poses, extents, *xp.unstack(numbers[..., 9:], axis=-1))


def initial_metric() -> Params:
    """Gives the logarithms of each extent's weight, and of how sharply shape qualifies size."""
    return {
        "size": jnp.array([-0.3, -0.4, -1.7, 0.2, -1.1, -1.6], jnp.float32),
        "proportions": jnp.full(6, 1.0, jnp.float32),
        "sharpness": jnp.array([0.8, 0.3], jnp.float32),
    }


def similarities(metric: Params, a: Cues, b: Cues) -> dict[str, Float[Array, "a b"]]:
    """Gives each of `SIMILARITIES`."""
    whole, upright = a.whole[:, 0] @ b.whole[:, 0].T, a.upright[:, 0] @ b.upright[:, 0].T
    # Each pose of one cloud finds its likest pose of the other.
    pairs = jnp.einsum("aiw,bjw->ijab", a.poses, b.poses)
    any_pose = (pairs.max(0).mean(0) + pairs.max(1).mean(0)) / 2
    found = {"whole": whole, "upright": upright, "any pose": any_pose}

    ratios = _log_extents(a)[:, :, None] - _log_extents(b)[:, None]
    boxes = ratios.reshape(2, 3, *upright.shape)
    squares = jnp.square(boxes - boxes.mean(1, keepdims=True))
    proportions = jnp.exp(-(squares * jnp.exp(metric["proportions"]).reshape(2, 3, 1, 1)).sum(1))
    found["proportions"], found["upright proportions"] = proportions

    ratios += a.log_radius[:, None] - b.log_radius
    squares = jnp.square(size_ratio(ratios))
    weighted = squares * jnp.exp(metric["size"])[:, None, None]
    distances = {"box": weighted[:3].sum(0), "stance": weighted[3:].sum(0)}
    for name, distance in (distances | {"height": squares[5], "length": squares[0]}).items():
        for level, width in enumerate(_SIZE_WIDTHS):
            found[f"{name} {level}"] = (1 + distance / width) ** -2
    sharpness = jnp.exp(metric["sharpness"])
    found["upright and size"] = jnp.exp(sharpness[0] * (upright - 1)) * found["stance 1"]
    found["any pose and size"] = jnp.exp(sharpness[1] * (any_pose - 1)) * found["box 1"]
    return found


def stacked(found: dict[str, Array]) -> Float[Array, "similarities a b"]:
    return jnp.stack([found[name] for name in SIMILARITIES])


def _log_extents(cues: Cues) -> Float[Array, "6 clouds"]:
    extents = cues.extents[:, :2].reshape(-1, 6).T
    return jnp.log(extents + _THINNEST * jnp.linalg.norm(extents[:3], axis=0) + 1e-6)
