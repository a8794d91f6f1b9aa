import numpy as np
import pytest
from scipy.special import softmax
from sklearn.calibration import calibration_curve

from maml_pointnet.reporting import metrics

LABELS = np.arange(4).repeat(5)
# Unit noise around a mean of m makes m times these the true log-odds. Here m is 2.
CALIBRATED = 2 * (np.random.default_rng(0).normal(size=(500, 20, 4)) + 2 * np.eye(4)[LABELS])


@pytest.mark.parametrize("temperature", [0.3, 1, 4])
def test_the_best_temperature_undoes_a_known_scale(temperature):
    found = metrics.best_temperature(temperature * CALIBRATED)
    assert found == pytest.approx(temperature, rel=0.06)
    assert metrics.calibration_error(temperature * CALIBRATED, found) < 0.015


def test_calibration_error_agrees_with_scikit_learn():
    confidence = softmax(CALIBRATED / 3, axis=-1).max(-1).ravel()
    right = (CALIBRATED.argmax(-1) == LABELS).ravel()
    accuracy, mean_confidence = calibration_curve(right, confidence, n_bins=15)
    counts = np.histogram(confidence, 15, (0, 1))[0]
    expected = np.average(abs(accuracy - mean_confidence), weights=counts[counts > 0])
    assert metrics.calibration_error(CALIBRATED, 3) == pytest.approx(expected)
