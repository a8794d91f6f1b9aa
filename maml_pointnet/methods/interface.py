"""What a method needs of a network, and what the loop and the evaluator need of a method."""

from typing import Any, NamedTuple, Protocol

from jaxtyping import Array, Float, Int, PRNGKeyArray

Params = Any  # any tree of arrays


class Examples(NamedTuple):
    inputs: Any  # whatever the network reads, with examples along each leaf's first axis
    labels: Int[Array, " examples"]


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
    def loss(self, params: Params, episode: Episode, key: PRNGKeyArray, /) -> tuple[Array, Array]:
        """One training episode's loss and accuracy."""

    def classify(self, params: Params, support: Examples, queries: Any, /) -> Array:
        """Logits for each query, which depend on no other query."""
