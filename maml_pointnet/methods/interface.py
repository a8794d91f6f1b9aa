"""What a method needs of a network, and what the loop and the evaluator need of a method."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

Params = Any  # any tree of arrays


class Examples(NamedTuple):
    inputs: Any  # whatever the network reads, with examples along each leaf's first axis
    labels: Int[Array, " examples"]
    weights: Float[Array, " examples"] | None = None  # in the loss; equal by default


class Episode(NamedTuple):
    support: Examples
    query: Examples


class Output(NamedTuple):
    logits: Float[Array, "examples classes"]
    statistics: Any = None  # what the inputs were normalised by
    penalty: Float[Array, ""] | float = 0.0  # added to the loss


class Apply(Protocol):
    def __call__(
        self, params: Params, inputs: Any, statistics: Any, key: PRNGKeyArray | None, /
    ) -> Output:
        """Runs a network. Without `statistics` it measures them; without `key` it is not random."""


class Method(Protocol):
    @property
    def trained(self) -> tuple[str, ...] | None:
        """The top-level parameters that `loss` trains, if not all."""

    def loss(self, params: Params, task: Any, key: PRNGKeyArray, /) -> tuple[Array, Array]:
        """The loss and accuracy on one training episode, or on one batch."""

    def adapt(self, params: Params, support: Examples, /) -> Any:
        """What the method learns from a support set, as a tree of arrays."""

    def predict(self, params: Params, adapted: Any, queries: Any, /) -> Array:
        """Logits for each query, which depend on no other query."""

    def network_state(self, params: Params, adapted: Any, /) -> tuple[Params, Any]:
        """The parameters and statistics with which the network reads a query."""


def assess(
    output: Output, examples: Examples, smoothing: float = 0.0, focus: float = 0.0
) -> tuple[Array, Array]:
    """The mean cross-entropy plus the penalty, and the accuracy. `focus` makes the loss focal."""
    labels = examples.labels
    losses = optax.softmax_cross_entropy_with_integer_labels(output.logits, labels)
    if focus:
        # The floor keeps a power below one differentiable where an answer is certain.
        losses *= jnp.maximum(-jnp.expm1(-losses), 1e-9) ** focus
    if smoothing:
        losses += smoothing * (-jax.nn.log_softmax(output.logits).mean(-1) - losses)
    loss = jnp.average(losses, weights=examples.weights) + output.penalty
    return loss, (output.logits.argmax(-1) == labels).mean()
