"""What a method is: all that training, evaluation, prediction and the report ask of one."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray
from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet.config import own_group
from maml_pointnet.models.backbone import Backbone, Clouds, Params


class Examples(NamedTuple):
    inputs: Any  # clouds or features, with examples along each leaf's first axis
    labels: Int[Array, " examples"]
    weights: Float[Array, " examples"] | None = None  # of each example; if None, equal


class Episode(NamedTuple):
    support: Examples
    query: Examples


Transform = Callable[[Clouds, PRNGKeyArray], Clouds]
Draw = Callable[..., Examples]  # (size, index, most points) to the training batch of that index
Logits = Float[Array, "queries way"]
Loss = tuple[Float[Array, ""], Float[Array, ""]]  # the loss, and the accuracy to log beside it


class Output(NamedTuple):
    logits: Logits
    statistics: Any = None  # the means and variances that batch normalisation used
    penalty: Float[Array, ""] | float = 0.0  # added to the loss

    def loss(self, examples: Examples, smoothing: float = 0.0, focus: float = 0.0) -> Loss:
        """Gives the mean cross-entropy plus the penalty. `focus` makes it a focal loss."""
        losses = optax.softmax_cross_entropy_with_integer_labels(self.logits, examples.labels)
        if focus:
            # The floor keeps a power below one differentiable where an answer is certain.
            losses *= jnp.maximum(-jnp.expm1(-losses), 1e-9) ** focus
        if smoothing:
            losses += smoothing * (-jax.nn.log_softmax(self.logits).mean(-1) - losses)
        loss = jnp.average(losses, weights=examples.weights) + self.penalty
        return loss, (self.logits.argmax(-1) == examples.labels).mean()


class Stage(NamedTuple):
    """A stretch of training with one loss and one optimiser."""

    name: str  # of its optimiser's state in a checkpoint
    end: int  # its last step
    loss: Callable[[Params, Any, PRNGKeyArray], Loss]
    frozen: tuple[str, ...] = ()  # the top-level parameters that it leaves as they are
    optimizer: optax.GradientTransformation | None = None  # if not Adam at `meta_lr`
    batch: int = 0  # above 0, `loss` gets so many `Examples` of all classes, not an `Episode`
    weighting: float | None = None  # of that batch, as in `Sampler.batch`
    prepare: Callable[[Params, Draw], Any] | None = None  # makes, once, what `loss` gets instead
    purpose: str = ""  # ends the message "Steps 1 to 9 ..."


class Method(abc.ABC):
    """A way to learn classes from a support set. What takes `params` is a pure function."""

    title: str  # in the report; by default, the class's name
    embeds = False  # whether `embed` gives features, so that a shape needs encoding only once
    enrols = False  # whether it makes more of an example that is a mesh
    takes_padding = False  # whether `adapt` ignores examples of weight 0
    fixed_way = False  # whether a model takes only the `n_way` that it was trained with
    has_inner_steps = False  # whether `adapt` reads `config.inner_steps`
    leniency = 0.0  # how far a class whose examples vary asks less of a member
    protocol = "random"  # of its own test; with "classes" it needs `classify`
    frozen: tuple[str, ...] = ()  # the top-level parameters that no gradient trains

    def __init_subclass__(cls) -> None:
        cls.title = vars(cls).get("title", cls.__name__)

    def __init__(self, backbone: Backbone, config: ConfigDict, augment: Transform) -> None:
        self.backbone, self.config, self.augment = backbone, config, augment
        self.way: int = config.n_way  # the classes of the task at hand, in prediction too

    @property
    def settings(self) -> ConfigDict:
        """The config's group of this method's own settings."""
        if (name := own_group(self.config)) not in self.config:
            raise UserError(
                f"method {self.config.method} needs a group config.{name} for its own settings. "
                "Add that to your config file."
            )
        return self.config[name]

    @property
    def backbone_steps(self) -> int:
        """How many gradients of the backbone `adapt` takes, by which a sweep is timed."""
        return 0

    def init(self, key: PRNGKeyArray, classes: int) -> Params:
        """Draws the parameters, for a run on so many training classes."""
        return self.backbone.init(key)

    def stages(self) -> list[Stage]:
        """Lists how it is trained, in order."""
        if self.config.pretrain.steps:
            raise UserError(f"method {self.config.method} has no pretrain.steps. Set that to 0.")
        return [Stage("meta", self.config.steps, self.loss, self.frozen)]

    def loss(self, params: Params, episode: Any, key: PRNGKeyArray, /) -> Loss:
        """Scores one training episode."""
        raise NotImplementedError

    def calibrate(self, params: Params, draw: Draw) -> Params:
        """Sets any parameters that are measured on training clouds. It is asked if it `embeds`."""
        return params

    def embed(self, params: Params, clouds: Clouds) -> Any:
        """Gives the inputs of `adapt` and `predict`. Each depends on one cloud alone."""
        return clouds._replace(radius=None)

    def views(self, mesh: Clouds) -> Clouds:
        """Gives an example that is a whole shape, and then scans of it. It is asked if `enrols`.

        Their embeddings are joined along the second axis, whose length is otherwise one.
        """
        raise NotImplementedError

    def signature(self, inputs: Any) -> Float[Array, "examples width"]:
        """Gives a unit vector for each of `embed`'s results. It is asked if the method `embeds`."""
        return inputs

    def log_sizes(self, inputs: Any) -> Float[Array, " examples"] | None:
        """Gives what it has kept of each cloud's true size, if anything."""
        return None

    def without_size(self, inputs: Any) -> Any:
        """Gives what `embed` would have, had the clouds' true sizes been unknown."""
        return inputs

    def similarity(self, params: Params, a: Any, b: Any) -> Float[Array, "a b"]:
        """Compares results of `embed` with no support set. Equal clouds have 1."""
        return self.signature(a) @ self.signature(b).T

    def affinity(self, params: Params, adapted: Any, queries: Any) -> Array | None:
        """Gives each query's likeness to each view of each example, if not by `signature`."""
        return None

    @abc.abstractmethod
    def adapt(self, params: Params, support: Examples, /) -> Any:
        """Learns from a support set, whose classes may be unequal. Returns any tree of arrays."""

    @abc.abstractmethod
    def predict(self, params: Params, adapted: Any, queries: Any, /) -> Logits:
        """Gives each query's logits, which depend on no other query."""

    def classify(self, params: Params, clouds: Clouds) -> Logits:
        """Gives logits for the training classes, with no support set."""
        raise NotImplementedError

    def backbone_state(self, params: Params, adapted: Any) -> tuple[Params, Any]:
        """Gives the parameters and statistics with which the backbone reads a query."""
        return adapted
