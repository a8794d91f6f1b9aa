from itertools import combinations

import jax
import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import cdist, sqeuclidean, squareform
from scipy.special import softmax
from scipy.stats import sem
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.preprocessing import normalize

from maml_pointnet.methods.embedding import unit
from maml_pointnet.methods.interface import Episode, Examples
from maml_pointnet.methods.proto_maml import ProtoMaml
from maml_pointnet.methods.protonet import ProtoNet, Whitening
from tests.reference import on_features

pytestmark = pytest.mark.usefixtures("float64")
RNG = np.random.default_rng(0)
LABELS = np.array([0, 0, 0, 1, 2, 2])
SUPPORT, QUERY = (Examples(RNG.normal(size=(6, 8)), LABELS) for _ in range(2))
HEAD = {"rate": 0.3, "support_scale": 1.2, "query_scale": 2.0}


def proto_maml(steps, **changes):
    return on_features(ProtoMaml, inner_lr=2.0, inner_steps=steps, **changes)


def plain_loss(head, steps, support=SUPPORT):
    """Softmax regression by gradient descent from the class means, written out with loops."""
    rate, support_scale, query_scale = np.exp([head[name] for name in HEAD])
    x, q, y = normalize(support.inputs), normalize(QUERY.inputs), np.eye(3)[support.labels]
    members = [x[support.labels == c] for c in range(3)]
    sizes, means = y.sum(0), np.array([rows.mean(0) for rows in members])
    evenness, noise = sizes.min() / sizes.max(), 1 + 1 / sizes
    centres = means / np.linalg.norm(means, axis=1, keepdims=True) ** evenness
    start, scores = (
        -cdist(z, centres, "sqeuclidean") / 2 / noise / np.mean(1 / noise) for z in (x, q)
    )
    if steps:
        errors = [np.sum(sem(rows) ** 2) if len(rows) > 1 else 0 for rows in members]
        overlap = squareform(
            [
                min(1, (errors[a] + errors[b]) / sqeuclidean(means[a], means[b]))
                for a, b in combinations(range(3), 2)
            ]
        ) + np.eye(3)
        weights = 1 / (3 * y @ sizes)
        spread = np.linalg.norm(np.cov(x.T, aweights=weights, ddof=0))
        x, q = (
            np.column_stack([z - means.mean(0), np.full(len(z), np.sqrt(spread / 4))])
            for z in (x, q)
        )
        limit = 3 / (support_scale**2 * np.linalg.norm(x.T * weights @ x))
        rate = limit * np.tanh(2.0 * rate / limit) * (1 - overlap.min()) * evenness
        change = np.zeros((9, 3))
        for _ in range(steps):
            wrong = softmax(support_scale * (start + x @ change), axis=1) - y
            change -= rate * support_scale * x.T * weights @ wrong
        scores += q @ change
        scores = [(row - row.max()) * (1 - 0.9 * overlap[row.argmax()] ** 8) for row in scores]
    return log_loss(LABELS, softmax(query_scale * np.array(scores), axis=1))


@pytest.mark.parametrize("steps", [0, 1, 5])
def test_loss_and_meta_gradient_equal_plain_softmax_regressions(steps):
    method = proto_maml(steps)
    fixed = {"backbone": None, "statistics": None, "whitening": Whitening.identity(8, 2)}

    loss, grads = jax.value_and_grad(
        lambda head: method.head_loss(fixed | {"head": head}, Episode(SUPPORT, QUERY), None)[0]
    )(HEAD)

    assert float(loss) == pytest.approx(plain_loss(HEAD, steps), rel=1e-9)
    for name, value in HEAD.items():
        above, below = (plain_loss(HEAD | {name: value + h}, steps) for h in (1e-6, -1e-6))
        assert float(grads[name]) == pytest.approx((above - below) / 2e-6, abs=1e-7)
        assert grads[name] or not steps


def two_classes(shots, apart, noise, steps=5, rate=HEAD["rate"]):
    """Each query's probability of its own class, [episodes, 2, 10], on synthetic features.

    They share one direction, and vary along few others, as real features do.
    """
    rng, method = np.random.default_rng(0), proto_maml(steps, n_way=2)
    params, labels = {"head": HEAD | {"rate": rate}}, np.repeat([0, 1], shots)

    def draw(labels):
        features = rng.normal(size=(300, len(labels), 24)) * noise / 24**0.5
        return unit(features + np.eye(24)[0] + apart * (labels[:, None] - 0.5) * np.eye(24)[1])

    def logits(examples, queries):
        return method.predict(params, method.adapt(params, Examples(examples, labels)), queries)

    found = softmax(jax.jit(jax.vmap(logits))(draw(labels), draw(np.repeat([0, 1], 10))), axis=-1)
    return np.stack([found[:, :10, 0], found[:, 10:, 1]], axis=1)


@pytest.mark.parametrize(
    ("apart", "noise", "rate"), [(0.03, 0.03, 0.3), (0.4, 0.8, 0.3), (0.3, 0.3, 9.0)]
)
def test_adapting_does_not_harm_alike_classes_at_any_learned_rate(apart, noise, rate):
    before, after = ((two_classes((5, 5), apart, noise, n, rate) > 0.5).mean() for n in (0, 5))
    assert before > 0.7 and after > before - 0.01


@pytest.mark.parametrize("noise", [0.1, 1.0])
def test_two_classes_drawn_from_one_get_near_even_probabilities(noise):
    assert abs(two_classes((5, 5), 0, noise) - 0.5).mean() < 0.1


@pytest.mark.parametrize("steps", [0, 5])
def test_a_lone_example_is_as_well_recalled_against_many_as_against_one(steps):
    fair, unequal = ((two_classes((1, k), 0.5, 0.5, steps) > 0.5).mean((0, 2)) for k in (1, 200))
    assert (unequal > fair - 0.01).all()


def test_a_whitening_of_rank_0_changes_nothing():
    np.testing.assert_array_equal(Whitening.identity(8, 0)(QUERY.inputs), QUERY.inputs)


def test_whitening_is_the_inverse_root_of_the_shrunk_within_class_covariance():
    labels = RNG.integers(0, 4, 300)
    features = RNG.normal(size=(300, 6)) @ RNG.normal(size=(6, 6)) + 5 * labels[:, None]
    within = LinearDiscriminantAnalysis(store_covariance=True).fit(features, labels).covariance_
    root = fractional_matrix_power(np.eye(6) + within / (5 * np.trace(within) / 6), -0.5)

    whitening = Whitening.fit(features, labels, classes=5, rank=6)

    np.testing.assert_allclose(whitening(features), (features - features.mean(0)) @ root, atol=1e-9)
    strongest = Whitening.fit(features, labels, classes=5, rank=1).directions[:, 0]
    assert abs(normalize([strongest]) @ np.linalg.eigh(within)[1][:, -1]) == pytest.approx(1)


def test_pretraining_losses_equal_scikit_learns():
    method, key = proto_maml(0, pretrain__scale=7.0, pretrain__dropout=0.0), jax.random.key(0)
    protonet = on_features(ProtoNet, pretrain__scale=7.0)
    params = {"backbone": None, "classes": RNG.normal(size=(3, 8))}

    chances = softmax(7 * normalize(SUPPORT.inputs) @ normalize(params["classes"]).T, axis=1)
    smoothed = 0.9 * log_loss(LABELS, chances) - 0.1 * np.log(chances).mean()
    assert float(method.class_loss(params, SUPPORT, key)[0]) == pytest.approx(smoothed + 0.25)

    found, _ = protonet.loss(params, Episode(SUPPORT, QUERY), key)
    assert float(found) == pytest.approx(plain_loss(HEAD | {"query_scale": np.log(7)}, 0) + 0.25)

    even = Examples(SUPPORT.inputs, np.arange(6) % 3)
    means = normalize(np.eye(3)[even.labels].T @ normalize(even.inputs))
    by_cosine = log_loss(LABELS, softmax(7 * normalize(QUERY.inputs) @ means.T, axis=1))
    assert float(protonet.loss(params, Episode(even, QUERY), key)[0]) == pytest.approx(
        by_cosine + 0.25
    )


def test_the_heads_gradient_compares_no_two_scores_for_equality():
    """As `max` would. A compiler may round two copies of a score apart, and then it is 0/0."""
    method, params = proto_maml(2), {"head": HEAD}
    adapted = method.adapt(params, SUPPORT)
    slope = jax.grad(lambda queries: method.predict(params, adapted, queries).sum())
    assert " eq " not in str(jax.make_jaxpr(slope)(QUERY.inputs))
