import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax
from sklearn.kernel_ridge import KernelRidge

from maml_pointnet.methods import cue_head, cue_tasks
from maml_pointnet.methods.cues import SIMILARITIES, Cues, initial_metric, similarities
from maml_pointnet.methods.embedding import unit
from maml_pointnet.methods.interface import Examples, Output

pytestmark = pytest.mark.usefixtures("float64")
HEAD = jax.tree.map(np.float64, cue_head.initial_params())
compare = jax.jit(similarities)


def made_up(labels, seed, noise=1.0):
    """Cues whose features and sizes scatter about those of their class."""
    rng, count = np.random.default_rng(seed), len(labels)
    centres = np.random.default_rng(0).normal(size=(9, 10, 12))[labels]
    features = unit(centres + noise * rng.normal(size=centres.shape))
    extents, log_radius = rng.uniform(1, 2, (count, 3, 3)), labels + 0.1 * rng.normal(size=count)
    shape = features[:, :2], features[:, 2:4], features[:, 4:]
    return Cues(*shape, extents, log_radius, np.ones(count), np.zeros(count))


def logits(head, support, labels, queries, steps, weights=None):
    examples = Examples(support.packed()[:, None], labels, weights)
    adapted = cue_head.adapt(head, examples, 3, steps, second_order=True)
    return cue_head.predict(head, adapted, queries.packed())


answer = jax.jit(logits, static_argnums=4)
LABELS = np.arange(3).repeat(4)
SUPPORT, QUERIES = made_up(LABELS, 1), made_up(LABELS, 2)


@given(st.integers(0, 999), st.integers(-2, 2))
def test_similarities_are_symmetric_and_blind_to_metres_or_millimetres(seed, thousands):
    cues = made_up(LABELS, seed)
    converted = cues._replace(log_radius=cues.log_radius + thousands * np.log(1000))
    with jax.enable_x64():
        found = compare(initial_metric(), cues, converted)
    assert found.keys() == SIMILARITIES.keys()
    for matrix in map(np.asarray, found.values()):
        np.testing.assert_allclose(matrix, matrix.T, atol=1e-9)
        np.testing.assert_allclose(np.diag(matrix), 1)


def test_one_regression_and_its_left_out_scores_equal_scikit_learns():
    # With the gates held open, the first regression answers alone.
    head = HEAD | {"start": HEAD["start"] | {"gates": np.full(2, 1e3)}, "unequal": np.zeros(3)}
    head["z_up"] = np.array([1e3, 0, 0, 0])
    start, targets = head["start"], np.eye(3)[LABELS]

    def kernel(a, b):
        found = compare(head["metric"], a, b)
        return 1 + np.tensordot(np.exp(start["weights"][0]), [found[n] for n in SIMILARITIES], 1)

    def scores(rows, asked):
        ridge = KernelRidge(np.exp(start["ridge"][0]) + 0.01, kernel="precomputed")
        ridge.fit(kernel(SUPPORT, SUPPORT)[rows][:, rows], targets[rows])
        return np.exp(start["scale"][0]) * ridge.predict(asked[:, rows])

    rows, gram = np.arange(12), kernel(SUPPORT, SUPPORT)
    left_out = np.concatenate([scores(rows != row, gram[[row]]) for row in rows])
    wins = 1 / (1 + np.exp(left_out - left_out[rows, LABELS, None]))
    wins = wins.reshape(3, 4, 3).sum(1)
    lead = 0.1 + 0.9 / (1 + np.exp((0.6 - (wins + wins.T + 1) / 9) / 0.07))
    plain = scores(rows, kernel(QUERIES, SUPPORT))
    expected = (plain - plain.max(1, keepdims=True)) * lead[plain.argmax(1)]

    np.testing.assert_allclose(answer(head, SUPPORT, LABELS, QUERIES, 0), expected, atol=1e-6)


def test_the_meta_gradient_is_second_order_and_equals_finite_differences():
    def loss(head):
        found = logits(head, SUPPORT, LABELS, QUERIES, 2)
        return Output(found).loss(Examples(None, LABELS))[0]

    exact = jax.jit(jax.value_and_grad(loss))
    rng, grads = np.random.default_rng(0), exact(HEAD)[1]
    for name in HEAD:
        direction = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), HEAD[name])
        above, below = (
            exact(HEAD | {name: jax.tree.map(lambda a, d, h=h: a + h * d, HEAD[name], direction)})
            for h in (1e-6, -1e-6)
        )
        slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, grads[name], direction)))
        np.testing.assert_allclose(slope, (above[0] - below[0]) / 2e-6, 1e-5, 1e-9, err_msg=name)
    assert np.any(grads["rates"]["weights"])


def test_the_inner_steps_learn_that_sizes_mean_nothing():
    losses = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        support, queries = (
            made_up(LABELS, s, 2.5)._replace(log_radius=0.4 * rng.normal(size=12))
            for s in (seed + 1, seed + 100)
        )
        found = [log_softmax(answer(HEAD, support, LABELS, queries, n), 1) for n in (0, 3)]
        losses.append([-one[np.arange(12), LABELS].mean() for one in found])
    before, after = np.mean(losses, 0)
    assert after < before


def test_no_rate_makes_the_steps_diverge():
    reckless = HEAD | {"rates": jax.tree.map(lambda rate: rate + 15, HEAD["rates"])}
    found = np.asarray(answer(reckless, SUPPORT, LABELS, QUERIES, 3))
    assert np.isfinite(found).all() and np.mean(found.argmax(1) == LABELS) > 0.8


def test_padding_changes_no_answer():
    labels = np.append(LABELS, [0, 2])
    padded = jax.tree.map(lambda a, b: np.concatenate([a, b[5:7]]), SUPPORT, QUERIES)
    found = answer(HEAD, padded, labels, QUERIES, 3, weights=1.0 * (np.arange(14) < 12))
    np.testing.assert_allclose(found, answer(HEAD, SUPPORT, LABELS, QUERIES, 3), atol=1e-6)


def test_many_examples_are_fitted_in_blocks_that_lose_no_class(monkeypatch):
    monkeypatch.setattr(cue_head, "_BLOCK", 8)
    labels = np.repeat([0, 1, 2], [20, 1, 6])
    found = answer(HEAD, made_up(labels, 3, 0.7), labels, made_up(LABELS, 4, 0.7), 0)
    np.testing.assert_array_equal(found.argmax(1), LABELS)


def test_a_tasks_queries_are_never_its_examples():
    labels = np.arange(9).repeat([1, 2, 3, 9, 12, 12, 12, 12, 12])
    cues = np.zeros((len(labels), 2, cue_tasks.VERSIONS, 10 + 12))
    cues[..., 4] = np.arange(cues[..., 0].size).reshape(cues.shape[:3])  # in place of poses
    cues[..., 5] = labels[:, None, None]
    draw = jax.jit(lambda key: cue_tasks.draw(jax.device_put(cue_tasks.Bank(cues, labels)), 5, key))
    for seed in range(200):
        support, query = jax.device_get(draw(jax.random.key(seed)))
        known, asked = (part.inputs[part.weights > 0, 0, 4:] for part in (support, query))
        assert not np.intersect1d(known[:, 0], asked[:, 0]).size
        classes = dict(zip(support.labels[support.weights > 0], known[:, 1], strict=True))
        assert [classes[label] for label in query.labels[query.weights > 0]] == [*asked[:, 1]]
