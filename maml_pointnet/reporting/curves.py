"""The picture of a run's learning curves."""

from pathlib import Path

from matplotlib.figure import Figure

from data_prep import atomic
from maml_pointnet.training.metrics_log import Line


def plot_learning_curves(lines: list[Line], title: str, path: Path) -> None:
    trained = [line for line in lines if line.get("loss") is not None]
    validated = [line for line in lines if line.get("validation_accuracy") is not None]
    steps = [line["step"] for line in trained]

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle(title, parse_math=False)
    left, right = figure.subplots(1, 2, sharex=True)
    left.plot(steps, [line["loss"] for line in trained])
    left.set(xlabel="step", ylabel="query loss on training classes")
    right.plot(steps, [100 * line["accuracy"] for line in trained], label="training classes")
    right.errorbar(
        [line["step"] for line in validated],
        [100 * line["validation_accuracy"] for line in validated],
        [100 * (line["validation_ci95"] or 0) for line in validated],
        marker="o",
        capsize=3,
        label="validation classes, 95% interval",
    )
    right.set(xlabel="step", ylabel="query accuracy (%)")
    right.legend(loc="lower right")
    with atomic.replacing(path) as stream:
        figure.savefig(stream, format="png", dpi=110)
