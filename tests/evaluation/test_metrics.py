import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, matthews_corrcoef

from maml_pointnet.evaluation import metrics

LABELS = np.arange(4).repeat(5)
# Unit noise around a mean of m makes m times these the true log-odds. Here m is 2.
CALIBRATED = 2 * (np.random.default_rng(0).normal(size=(500, 20, 4)) + 2 * np.eye(4)[LABELS])


def answers(logits):
    labels = np.tile(LABELS, (len(logits), 1))
    return metrics.Predictions(logits, labels, None, np.arange(labels.size).reshape(labels.shape))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=2, max_size=40))
@pytest.mark.filterwarnings("ignore:A single label")
def test_confusion_and_mcc_agree_with_scikit_learn(pairs):
    true, found = np.array(pairs).T
    counts = metrics.confusion(true, found, 5)
    np.testing.assert_array_equal(counts, confusion_matrix(true, found, labels=range(5)))
    assert metrics.matthews(true, found, 5) == pytest.approx(
        matthews_corrcoef(true, found), abs=1e-9
    )


@pytest.mark.parametrize("temperature", [0.3, 1, 4])
def test_the_best_temperature_undoes_a_known_scale(temperature):
    found = answers(temperature * CALIBRATED).best_temperature()
    assert found == pytest.approx(temperature, rel=0.06)
    assert answers(temperature * CALIBRATED).calibration_error(found) < 0.015


def test_a_few_easy_shapes_do_not_make_every_answer_certain():
    found = answers(np.tile(np.eye(4)[LABELS], (50, 1, 1)))
    temperature = found._replace(queries=found.queries % 6).best_temperature()
    assert softmax(found.logits[0, 0] / temperature).max() == pytest.approx(7 / 8, abs=0.01)


def test_calibration_error_agrees_with_scikit_learn():
    confidence = softmax(CALIBRATED / 3, axis=-1).max(-1).ravel()
    right = (CALIBRATED.argmax(-1) == LABELS).ravel()
    accuracy, mean_confidence = calibration_curve(right, confidence, n_bins=15, strategy="uniform")
    counts = np.histogram(confidence, 15, (0, 1))[0]
    expected = np.average(abs(accuracy - mean_confidence), weights=counts[counts > 0])
    assert answers(CALIBRATED).calibration_error(3) == pytest.approx(expected)
