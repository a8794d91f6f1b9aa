"""Kernel ridge regression on the cues, with inner steps that choose among them.

Four regressions are fitted: with and without the up axis, each with and without size. The inner
steps descend their leave-one-out loss on the support set, which has a closed form. A query's answer
is a mixture of the four, by two gates: is it upright like the examples, and is it in their unit?
A third gate weighs that answer against the one that it gets if y is up in its file.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from maml_pointnet.methods.cues import SIMILARITIES, Cues, initial_metric, similarities, stacked
from maml_pointnet.methods.interface import Examples, Logits, Output
from maml_pointnet.methods.maml import Maml
from maml_pointnet.methods.pretraining import with_leads
from maml_pointnet.models.backbone import Params

# Each regression's use of (the up axis, size), and so the similarities that it may read.
USES = np.array([(1, 1), (1, 0), (0, 1), (0, 0)], bool)
READS = (np.array([s[:2] for s in SIMILARITIES.values()]) <= USES[:, None]).all(-1)
_FARTHEST = 3.0  # that the inner steps move any logarithm, so no rate can make them diverge
_EVEN, _WIDTH = 0.6, 0.07  # the share of wins at which half of a lead counts, and its blur
_BLOCK = 256  # the most examples in one regression, whose time grows with their cube

Scores = Float[Array, "4 queries way"]
Evidence = Float[Array, "queries 2 3"]
Gates = Float[Array, "queries 2"]


class Block(NamedTuple):
    """Examples that one regression is fitted to."""

    gram: Float[Array, "similarities rows rows"]
    members: Float[Array, "rows way"]  # one-hot, or zero for padding


class Adapted(NamedTuple):
    choice: Params
    examples: Cues  # [examples * views]
    coefficients: Float[Array, "4 examples way"]
    sizes: Float[Array, " way"]  # of each class, in a block
    has_size: Array
    lead: Float[Array, "way way"]  # how much of the first class's lead over the second counts
    trust: Float[Array, "2"]  # how far its examples open the gates to the up axis and to size


def initial_params() -> Params:
    """Gives where meta-training starts. The weights, ridges, scales and rates are logarithms."""
    weights = np.log([[similarity.weight for similarity in SIMILARITIES.values()]] * 4)
    start: Params = {"weights": weights, "ridge": [0.5, 0.5, 0, -0.3], "scale": [2.6] * 4}
    start["gates"] = [1, 1]
    rates = {"weights": 0 * weights + 2, "ridge": [-0.5] * 4, "scale": [0] * 4, "gates": [3, 4]}
    zeros = {name: np.zeros(np.shape(value)) for name, value in start.items()}
    params = {"start": start, "if_few": zeros, "if_scanned": zeros, "rates": rates}
    params |= {"evidence": [[0.7, 0.4, 0.5, 0.5], [1.5, 0.3, 0.5, 0.5]], "unequal": [0.4, 0.6, 0]}
    params |= {"z_up": [2.0, 0.3, 0.8, 0.8]}
    as_array = jax.tree.map(np.float32, params, is_leaf=lambda leaf: isinstance(leaf, list))
    return jax.tree.map(jnp.asarray, as_array) | {"metric": initial_metric()}


def adapt(head: Params, support: Examples, way: int, steps: int, second_order: bool) -> Adapted:
    """Fits the regressions. `support.inputs` is [examples, views, all], and weights of 0 pad it."""
    packed, labels, weights = support._replace(inputs=jnp.asarray(support.inputs))
    count, real = len(labels), jnp.ones(len(labels), bool) if weights is None else weights > 0
    members = jax.nn.one_hot(labels, way, dtype=packed.dtype) * real[:, None]

    # Many examples are dealt into blocks, whose fits are averaged (Zhang, Duchi and Wainwright).
    blocks = -(-count // _BLOCK)
    places = np.arange(-(-count // blocks) * blocks).reshape(-1, blocks).T
    rows = jnp.argsort(labels)[places % count]
    dealt = members[rows] * (places < count)[..., None]

    def block_of(rows: Array, members: Array) -> tuple[Block, Evidence]:
        cues, real = Cues.unpacked(packed[rows, 0]), members.any(1)
        found, both = similarities(head["metric"], cues, cues), real & real[:, None]
        evidence = _evidence(found, cues, cues, both & ~jnp.eye(len(rows), dtype=bool))
        # The best of several matches is not always a kernel. A larger diagonal makes it one.
        least = jnp.linalg.eigvalsh(lax.stop_gradient(found["any pose"] * both))[0]
        found["any pose"] += jnp.maximum(-least, 0) * jnp.eye(len(rows))
        return Block(stacked(found), members), evidence

    first = Cues.unpacked(packed[:, 0])
    has_size = first.has_size.all(where=real)
    block, evidence = block_of(rows[0], dealt[0])
    testable = block.members @ (block.members.sum(0) > 1)  # a lone example cannot be left out
    few, scanned = 5 / (5 + testable.sum()), first.scanned.mean(where=real)
    parts = (head[name] for name in ("start", "if_few", "if_scanned"))
    choice = jax.tree.map(lambda start, a, b: start + few * a + scanned * b, *parts)
    inputs = block, evidence, has_size
    if steps and count > way:
        choice = _inner_steps(head, choice, inputs, testable, steps, second_order)
    left_out, gates = _left_out(head, choice, *inputs)
    lead = _lead(left_out, block.members * testable[:, None])
    trust = testable @ jax.nn.sigmoid(gates) + jax.nn.sigmoid(choice["gates"])
    trust /= testable.sum() + 1

    if blocks == 1:
        found = _regress(choice, block)[0][None]
    else:
        found = lax.map(lambda own: _regress(choice, block_of(*own)[0])[0], (rows, dealt))
    holds = dealt.any(1)
    shares = holds / jnp.maximum(holds.sum(0), 1)
    found = (found * shares[:, None, None]).swapaxes(0, 1)
    coefficients = jnp.zeros((4, count, way), found.dtype).at[:, rows].add(found)
    examples = Cues.unpacked((packed * real[:, None, None]).reshape(-1, packed.shape[-1]))
    sizes = jnp.maximum((shares * dealt.sum(1)).sum(0), 1)
    return Adapted(choice, examples, coefficients, sizes, has_size, lead, trust)


def predict(head: Params, adapted: Adapted, packed: Float[Array, "queries all"]) -> Logits:
    """Gives logits. An example with several views answers with its likest."""
    examples = adapted.examples

    def with_one_axis_up(is_y: Array) -> tuple[Logits, Float[Array, "queries 3"]]:
        queries = Cues.unpacked(packed).with_y_up(is_y)
        found = similarities(head["metric"], queries, examples)
        kernels = _kernels(adapted.choice, stacked(found)).reshape(
            4, len(packed), adapted.coefficients.shape[1], -1
        )
        scores = _greatest(kernels) @ adapted.coefficients
        evidence = _evidence(found, queries, examples, examples.extents[None, :, 0, 0] > 0)
        has_size = adapted.has_size & (queries.has_size > 0)
        logits, _ = _mixture(head, adapted.choice, scores, adapted.sizes, evidence, has_size)
        fit = _top(scores[0]) * has_size, _top(scores[1]), 10 * _greatest(found["upright"])
        return logits, jnp.stack(fit, 1)

    logits, fit = jax.vmap(with_one_axis_up)(jnp.array([False, True]))
    z_is_up = head["z_up"][0] + (fit[0] - fit[1]) @ head["z_up"][1:]
    shares = jax.nn.log_sigmoid(jnp.stack([z_is_up, -z_is_up]))
    return with_leads(jax.nn.logsumexp(shares[..., None] + logits, 0), adapted.lead)


def _inner_steps(
    head: Params, start: Params, inputs: tuple, testable: Array, steps: int, second_order: bool
) -> Params:
    """Descends the leave-one-out loss, the more boldly the more examples vouch for it."""
    members, trust = inputs[0].members, testable.sum() / (testable.sum() + 10)
    rates = jax.tree.map(lambda rate: trust * jnp.exp(rate), head["rates"])
    fixed = {"head": head, "start": start, "rates": rates}
    params = {"fixed": fixed, "change": jax.tree.map(jnp.zeros_like, start)}
    weights = testable / jnp.maximum(members @ members.sum(0), 1) + 1e-9
    maml = Maml(_apply, _inner_rates, steps, second_order)
    return _choice(maml.inner_update(params, Examples(inputs, members.argmax(1), weights))[0])


def _inner_rates(params: Params) -> Params:
    return {"fixed": None, "change": params["fixed"]["rates"]}


def _choice(params: Params) -> Params:
    def moved(start: Array, change: Array) -> Array:
        return start + _FARTHEST * jnp.tanh(change / _FARTHEST)

    return jax.tree.map(moved, params["fixed"]["start"], params["change"])


def _apply(params: Params, inputs: tuple, *_: Any) -> Output:
    return Output(_left_out(params["fixed"]["head"], _choice(params), *inputs)[0])


def _left_out(
    head: Params, choice: Params, block: Block, evidence: Evidence, has_size: Array
) -> tuple[Logits, Gates]:
    """Gives each example's logits, and its gates, from a fit to all the others."""
    coefficients, diagonal = _regress(choice, block)
    scores = block.members - coefficients / diagonal[..., None]
    sizes = jnp.maximum(block.members.sum(0) - block.members, 1)
    return _mixture(head, choice, scores, sizes, evidence, has_size)


def _lead(left_out: Logits, tested: Float[Array, "queries way"]) -> Float[Array, "way way"]:
    """Trusts a pair of classes as far as their own examples, each left out, tell them apart."""
    wins = tested.T @ jax.nn.sigmoid((left_out * tested).sum(1, keepdims=True) - left_out)
    trials = tested.sum(0)
    # One imagined win keeps classes of a single example apart.
    share = (wins + wins.T + 1) / (trials + trials[:, None] + 1)
    return 0.1 + 0.9 * jax.nn.sigmoid((share - _EVEN) / _WIDTH)


def _kernels(choice: Params, found: Float[Array, "similarities a b"]) -> Float[Array, "4 a b"]:
    """Weighs the similarities for each regression. The 1 gives it an intercept."""
    return jnp.tensordot(jnp.exp(choice["weights"]) * READS, found, 1) + 1


def _regress(choice: Params, block: Block) -> tuple[Scores, Float[Array, "4 rows"]]:
    """Gives the coefficients, and the diagonal of the inverse that leaving one out needs."""
    sizes, real = block.members.sum(0), block.members.any(1)
    # Each class weighs the same in all, however many examples it has.
    ridge = jnp.maximum(block.members @ sizes, 1) * (1 / jnp.maximum(sizes, 1)).mean(
        where=sizes > 0
    )
    ridges = (jnp.exp(choice["ridge"]) + 0.01)[:, None, None] * jnp.diag(ridge)
    inverse = jnp.linalg.inv(_kernels(choice, block.gram) * (real & real[:, None]) + ridges)
    return inverse @ block.members, jnp.diagonal(inverse, axis1=1, axis2=2)


def _evidence(found: dict[str, Array], queries: Cues, examples: Cues, counted: Array) -> Evidence:
    """Gives signs that each query is upright, and that its size can be compared."""

    def best(similarity: Array) -> Array:
        return _greatest(jnp.where(counted, similarity, 0))

    upright = best(found["upright"])
    turned = best(jnp.einsum("qiw,ew->iqe", queries.poses, examples.upright[:, 0]).max(0))
    stands = jnp.einsum("qiw,qw->qi", queries.poses, queries.upright[:, 0]).max(1)  # on an own axis
    up = 10 * jnp.stack([upright - turned, upright - best(found["any pose"]), stands - 0.9], 1)
    near = [jnp.log(best(found[f"box {level}"]) + 1e-4) for level in (2, 1)]
    return jnp.stack([up, jnp.stack([*near, queries.scanned], 1)], 1)


def _mixture(
    head: Params, choice: Params, scores: Scores, sizes: Array, evidence: Evidence, has_size: Array
) -> tuple[Logits, Gates]:
    # A class of few examples scores its own members lower than a large one does.
    scarce = 1 / sizes - (1 / sizes).mean(-1, keepdims=True)
    gain, lift, floor = head["unequal"]
    scores = (scores + floor) * jnp.exp(gain * scarce) + 0.2 * lift * scarce

    top = _top(scores)
    leads = jnp.stack([top[1] - top[3], top[0] - top[1]], 1)[..., None]
    gates = choice["gates"] + (jnp.concatenate([evidence, leads], -1) * head["evidence"]).sum(-1)
    gates = gates.at[:, 1].set(jnp.where(has_size, gates[:, 1], -1e4))
    shares = jax.nn.log_sigmoid(jnp.where(USES[:, None], gates, -gates)).sum(-1, keepdims=True)
    logits = jnp.exp(choice["scale"])[:, None, None] * scores
    return jax.nn.logsumexp(shares + jax.nn.log_softmax(logits), 0), gates


def _top(scores: Array) -> Array:
    """A regression whose cues are sound gives some class a high score."""
    return jax.nn.logsumexp(20 * scores, -1) / 2


def _greatest(values: Array) -> Array:
    """Gives the maximum of the last axis. That of `max` can have a derivative of 0/0."""
    return jnp.take_along_axis(values, values.argmax(-1, keepdims=True), -1)[..., 0]
