"""Figures from the logits of episodes, whose queries come a class at a time."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Logits = Float[np.ndarray, "episodes queries way"]

_CALIBRATION_BINS = 15
_TEMPERATURES = np.geomspace(0.05, 20, 121)


class Score(NamedTuple):
    accuracy: float
    ci95: float | None  # the half-width over episodes; one episode has none

    @classmethod
    def of(cls, accuracies: np.ndarray) -> "Score":
        count = len(accuracies)
        ci95 = 1.96 * float(accuracies.std(ddof=1)) / math.sqrt(count) if count > 1 else None
        return cls(float(accuracies.mean()), ci95)

    def __str__(self) -> str:
        return f"{self.accuracy:.1%}" + ("" if self.ci95 is None else f" ± {100 * self.ci95:.1f}")


def accuracies(logits: Logits) -> Float[np.ndarray, " episodes"]:
    return (logits.argmax(-1) == _labels(logits)).mean(1)


def probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    odds = np.exp((logits.astype(np.float64) - logits.max(-1, keepdims=True)) / temperature)
    return odds / odds.sum(-1, keepdims=True)


def best_temperature(logits: Logits) -> float:
    """The temperature under which the true labels are likeliest."""
    labels = _labels(logits)

    def likelihood(temperature: float) -> float:
        right = probabilities(logits, temperature)[:, np.arange(len(labels)), labels]
        return np.log(right + 1e-12).mean()

    return round(float(max(_TEMPERATURES, key=likelihood)), 3)


def calibration_error(logits: Logits, temperature: float) -> float:
    """The expected gap between the top probability and the accuracy, in bins of equal width."""
    confidence = probabilities(logits, temperature).max(-1)
    gaps = confidence - (logits.argmax(-1) == _labels(logits))
    totals, _ = np.histogram(confidence, _CALIBRATION_BINS, (0, 1), weights=gaps)
    return float(abs(totals).sum() / gaps.size)


def _labels(logits: Logits) -> np.ndarray:
    _, queries, way = logits.shape
    return np.arange(queries) * way // queries
