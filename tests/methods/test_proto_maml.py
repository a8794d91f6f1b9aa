import jax
import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.preprocessing import normalize

from maml_pointnet.methods.interface import Episode, Examples, Output
from maml_pointnet.methods.pretraining import Pretraining
from maml_pointnet.methods.proto_maml import ProtoMaml
from maml_pointnet.methods.whitening import Whitening

pytestmark = pytest.mark.usefixtures("float64")
RNG = np.random.default_rng(0)
LABELS = np.array([0, 0, 0, 1, 2, 2])
SUPPORT, QUERY = (Examples(RNG.normal(size=(6, 8)), LABELS) for _ in range(2))
HEAD = {"rate": 0.3, "support_scale": 1.2, "query_scale": 2.0}


def identity(params, inputs, statistics, key):
    return Output(inputs)


def plain_loss(head, steps):
    """Logistic regression by gradient descent from the class means."""
    rate, support_scale, query_scale = np.exp([head[name] for name in HEAD])
    x, y = normalize(SUPPORT.inputs), np.eye(3)[LABELS]
    weights = normalize(y.T @ x)
    for _ in range(steps):
        errors = softmax(support_scale * x @ weights.T, axis=1) - y
        weights -= 2.0 * rate * support_scale * errors.T @ x / len(x)
    return log_loss(LABELS, softmax(query_scale * normalize(QUERY.inputs) @ weights.T, axis=1))


@pytest.mark.parametrize("steps", [0, 1, 5])
def test_loss_and_meta_gradient_equal_plain_logistic_regressions(steps):
    method = ProtoMaml(identity, 3, 2.0, steps)
    fixed = {"backbone": None, "statistics": None, "whitening": Whitening.identity(8, 2)}

    loss, grads = jax.value_and_grad(
        lambda head: method.loss(fixed | {"head": head}, Episode(SUPPORT, QUERY), None)[0]
    )(HEAD)

    assert float(loss) == pytest.approx(plain_loss(HEAD, steps), rel=1e-9)
    for name, value in HEAD.items():
        above, below = (plain_loss(HEAD | {name: value + h}, steps) for h in (1e-6, -1e-6))
        assert float(grads[name]) == pytest.approx((above - below) / 2e-6, abs=1e-7)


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
    losses, key = Pretraining(identity, scale=7.0, dropout=0.0), jax.random.key(0)
    params = {"backbone": None, "classes": RNG.normal(size=(3, 8))}

    chances = softmax(7 * normalize(SUPPORT.inputs) @ normalize(params["classes"]).T, axis=1)
    smoothed = 0.9 * log_loss(LABELS, chances) - 0.1 * np.log(chances).mean()
    assert float(losses.class_loss(params, SUPPORT, key)[0]) == pytest.approx(smoothed)

    found, _ = losses.episode_loss(params, Episode(SUPPORT, QUERY), key, 3)
    assert float(found) == pytest.approx(plain_loss(HEAD | {"query_scale": np.log(7)}, 0))
