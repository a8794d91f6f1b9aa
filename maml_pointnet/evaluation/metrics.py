"""Figures from a model's predictions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from maml_pointnet.evaluation.predictor import probabilities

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

    @classmethod
    def read(cls, results: Mapping[str, Any]) -> "Score":
        return cls(results["accuracy"], results["ci95"])

    @classmethod
    def mean(cls, folds: Sequence["Score"]) -> "Score":
        """Averages over folds, with the interval that their episodes leave."""
        widths = [fold.ci95 for fold in folds if fold.ci95 is not None]
        ci95 = math.hypot(*widths) / len(folds) if len(widths) == len(folds) else None
        return cls(sum(fold.accuracy for fold in folds) / len(folds), ci95)

    @classmethod
    def over_seeds(cls, seeds: Sequence["Score"]) -> "Score":
        """Averages runs on the same episodes. Student's interval for them adds to the episodes'."""
        if len(seeds) == 1:
            return seeds[0]
        from scipy.special import stdtrit  # slow to import

        values, widths = np.array([(seed.accuracy, seed.ci95 or 0) for seed in seeds]).T
        spread = stdtrit(len(seeds) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(seeds))
        return cls(float(values.mean()), math.hypot(spread, widths.mean()))

    def __str__(self) -> str:
        return f"{self.accuracy:.1%}" + ("" if self.ci95 is None else f" ± {100 * self.ci95:.1f}")


class Predictions(NamedTuple):
    logits: Float[np.ndarray, "episodes queries way"]
    labels: Int[np.ndarray, "episodes queries"]
    support: Int[np.ndarray, "episodes way shots"]  # the shapes, as rows of the data set
    queries: Int[np.ndarray, "episodes queries"]

    def right(self) -> np.ndarray:
        return self.logits.argmax(-1) == self.labels

    def accuracies(self) -> Float[np.ndarray, " episodes"]:
        return self.right().mean(1)

    def best_temperature(self) -> float:
        """Finds the temperature under which the true labels are likeliest.

        As in Platt's method, n shapes vouch for a label only to 1 - 1 / (n + 2). Otherwise a few
        easy ones would make every answer certain.
        """
        doubt, way = 1 / (len(np.unique(self.queries)) + 2), self.logits.shape[-1]
        targets = np.where(self.labels[..., None] == np.arange(way), 1 - doubt, doubt / (way - 1))

        def likelihood(temperature: float) -> float:
            return (targets * np.log(probabilities(self.logits, temperature) + 1e-12)).sum()

        return round(float(max(_TEMPERATURES, key=likelihood)), 3)

    def calibration_error(self, temperature: float) -> float:
        """Gives the mean gap between the top probability and the accuracy, in equal bins."""
        confidence = probabilities(self.logits, temperature).max(-1)
        gaps = confidence - self.right()
        totals, _ = np.histogram(confidence, _CALIBRATION_BINS, (0, 1), weights=gaps)
        return float(abs(totals).sum() / gaps.size)


def confusion(true: np.ndarray, found: np.ndarray, classes: int) -> Int[np.ndarray, "true found"]:
    return np.bincount(classes * true + found, minlength=classes**2).reshape(classes, -1)


def matthews(true: np.ndarray, found: np.ndarray, classes: int) -> float:
    """Gives Gorodkin's correlation of the true and the found classes; 0 if either is constant."""
    ours, theirs = (np.bincount(part, minlength=classes) / len(part) for part in (true, found))
    spread = math.sqrt((1 - ours @ ours) * (1 - theirs @ theirs))
    return float((np.mean(true == found) - ours @ theirs) / spread) if spread else 0.0
