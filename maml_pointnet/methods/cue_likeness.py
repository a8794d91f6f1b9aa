"""How alike two clouds are by all the cues, as one number that is 1 for equal clouds.

The head's scores only rank the classes. This says whether a scan is like any of them at all.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from maml_pointnet.methods import cue_head
from maml_pointnet.methods.cues import SIMILARITIES, Cues, similarities, stacked
from maml_pointnet.models.backbone import Params

_EMPHASIS = np.float32([1 + name.startswith("any pose") for name in SIMILARITIES])
_SHARPNESS = 2.0  # so that a class of several kinds is met at the nearest, not at their mean
_SIZE_IN_A_SEARCH = 0.25


def adapted(
    head: Params, fitted: cue_head.Adapted, packed: Float[Array, "queries all"]
) -> Float[Array, "queries examples views"]:
    """Weighs the cues as the examples chose to. A trial with y up would let strangers in."""
    found = stacked(similarities(head["metric"], Cues.unpacked(packed), fitted.examples))
    examples = fitted.coefficients.shape[1]
    # A mesh's views stand as it does, and so cannot show what a scan's other pose would cost.
    is_upright = found.shape[-1] == examples
    trust = fitted.trust * jnp.stack([is_upright, fitted.has_size])
    likeness = jnp.tensordot(_weights(fitted.choice, trust), found, 1)
    return jnp.exp(_SHARPNESS * (likeness - 1)).reshape(len(packed), examples, -1)


def unadapted(head: Params, a: Cues, b: Cues) -> Float[Array, "a b"]:
    """Takes the better of the likenesses with and without the up axis, so no pose hides a twin."""
    found = stacked(similarities(head["metric"], a, b))
    size = _SIZE_IN_A_SEARCH * (a.has_size.all() & b.has_size.all())
    upright, any_pose = (
        jnp.tensordot(_weights(head["start"], jnp.stack([up, size])), found, 1) for up in (1, 0)
    )
    return jnp.maximum(upright, any_pose)


def _weights(choice: Params, trust: Float[Array, "2"]) -> Float[Array, " similarities"]:
    """Mixes the four regressions' weights, by the trust in the up axis and in size."""
    weights = jnp.exp(choice["weights"]) * cue_head.READS * _EMPHASIS
    shares = jnp.where(cue_head.USES, trust, 1 - trust).prod(1)
    return shares @ (weights / weights.sum(1, keepdims=True))
