"""An ordinary classifier of the training classes, with a focal loss (Lin et al., 2017)."""

import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from maml_pointnet.methods.embedding import Embedding, Features
from maml_pointnet.methods.interface import Examples, Output, Params, assess
from maml_pointnet.methods.prototypes import Linear, Prototypes


@dataclasses.dataclass(frozen=True, eq=False)
class Supervised(Embedding):
    """It trains on batches. Given a support set of other classes, it compares with their means."""

    focus: float = 0.0
    smoothing: float = 0.0
    trained: ClassVar = ("backbone", "head")

    def initial_params(self, width: int, classes: int, key: PRNGKeyArray) -> Params:
        shapes = {"kernel": (width, classes), "bias": (classes,)}
        return {"head": {name: jnp.zeros(shape, jnp.float32) for name, shape in shapes.items()}}

    def loss(self, params: Params, batch: Examples, key: PRNGKeyArray) -> tuple[Array, Array]:
        features, _, penalty = self.backbone(params["backbone"], batch.inputs, None, key)
        output = Output(_logits(params["head"], features), penalty=penalty)
        return assess(output, batch, self.smoothing, self.focus)

    def classify(self, params: Params, inputs: Any) -> Float[Array, "examples classes"]:
        """Logits for the training classes."""
        return _logits(params["head"], self.features(params, inputs))

    def adapt(self, params: Params, support: Examples) -> Linear:
        return Prototypes.of(support, self.way).nearest()

    def predict(self, params: Params, adapted: Linear, queries: Features) -> Array:
        return 10 * adapted(queries)


def _logits(head: Params, features: Features) -> Array:
    return features @ head["kernel"] + head["bias"]
