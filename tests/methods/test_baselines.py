import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.metrics import log_loss
from sklearn.preprocessing import normalize

from data_prep.errors import UserError
from maml_pointnet.methods.interface import Episode, Examples
from maml_pointnet.methods.scratch import Scratch
from maml_pointnet.methods.siamese import Siamese
from maml_pointnet.methods.supervised import Supervised
from maml_pointnet.models.backbone import Encoding
from maml_pointnet.training.step import cyclic_rate
from tests.reference import on_features

RNG = np.random.default_rng(0)
LABELS = np.array([0, 0, 0, 1, 2, 2])
SUPPORT, QUERY = (Examples(RNG.normal(size=(6, 9)), LABELS) for _ in range(2))
KEY = jax.random.key(0)


def test_the_siamese_network_is_a_balanced_logistic_regression_on_pairs(float64):
    head = {"weights": RNG.uniform(0, 1, 9), "offset": 0.1}
    params, method = {"backbone": None, "head": head}, on_features(Siamese)
    features = normalize(np.concatenate([SUPPORT.inputs, QUERY.inputs]))
    odds = 6 - 10 * cdist(features, features, "minkowski", p=1, w=head["weights"]) / 3
    pairs = np.triu_indices(12, 1)
    alike = np.tile(LABELS, 2)[pairs[0]] == np.tile(LABELS, 2)[pairs[1]]
    weights = 1 / np.bincount(alike)[alike.astype(int)]

    loss, _ = method.loss(params, Episode(SUPPORT, QUERY), KEY)
    votes = method.predict(params, Examples(features[:6], LABELS), features[6:])

    expected = log_loss(alike, expit(odds[pairs]), sample_weight=weights) + 0.25
    assert float(loss) == pytest.approx(expected)
    np.testing.assert_allclose(votes.T, [odds[6:, :6][:, c == LABELS].mean(1) for c in range(3)])


def test_training_from_scratch_is_adam_on_the_augmented_support_set():
    def scaling(params, inputs, statistics, key):
        return Encoding(params * inputs)

    scaling.width = 9
    method = on_features(
        Scratch, scaling, lambda x, key: x + 1, method="scratch", scratch__steps=4, scratch__lr=0.1
    )
    x, values, moments = SUPPORT.inputs + 1, np.r_[np.ones((1, 9)), np.zeros((3, 9))], [0, 0]
    for step in range(1, 5):
        scale, head = values[0], values[1:]
        errors = (softmax(scale * x @ head.T, axis=1) - np.eye(3)[LABELS]) / 6
        grads = np.vstack([(errors @ head * x).sum(0), errors.T @ (scale * x)])
        moments = [0.9 * moments[0] + 0.1 * grads, 0.999 * moments[1] + 0.001 * grads**2]
        mean, square = moments[0] / (1 - 0.9**step), moments[1] / (1 - 0.999**step)
        values -= 0.05 * (1 + np.cos(np.pi * (step - 1) / 4)) * mean / (np.sqrt(square) + 1e-8)

    start = np.ones(9, np.float32)
    found = method.predict(start, method.adapt(start, SUPPORT), QUERY.inputs)

    np.testing.assert_allclose(found, values[0] * QUERY.inputs @ values[1:].T, atol=1e-4)


@pytest.mark.parametrize("focus", [0, 0.5, 2])
def test_the_focal_loss_scales_each_examples_cross_entropy(float64, focus):
    head, weights = {"kernel": RNG.normal(size=(9, 3)), "bias": np.ones(3)}, RNG.uniform(size=6)
    batch = SUPPORT._replace(weights=weights)

    def loss(head):
        return on_features(Supervised, method="supervised", supervised__focus=focus).loss(
            {"backbone": None, "head": head}, batch, KEY
        )[0]

    chances = softmax(batch.inputs @ head["kernel"], axis=1)
    scaled = weights * (1 - chances[np.arange(6), LABELS]) ** focus
    expected = log_loss(LABELS, chances, sample_weight=scaled, normalize=False) / weights.sum()
    assert float(loss(head)) == pytest.approx(expected + 0.25)
    certain = head | {"kernel": 1e4 * head["kernel"]}
    assert np.isfinite(jax.grad(loss)(certain)["kernel"]).all()


def test_the_cyclic_rate_runs_in_shrinking_triangles():
    steps = np.arange(200)
    expected = np.interp(steps, [0, 50, 100, 150, 200], [0.2, 2, 0.2, 1.1, 0.2])
    np.testing.assert_allclose(cyclic_rate(2, 100, 0.1, 0.5)(steps), expected, rtol=1e-5)


def test_a_new_method_needs_no_title_and_trains_whatever_it_adds():
    class Untitled(Siamese):
        pass

    method = on_features(Untitled, method="untitled")
    assert (method.title, method.stages()[0].frozen) == ("Untitled", ("statistics",))
    with pytest.raises(UserError, match=r"group config\.untitled"):
        _ = method.settings
