"""The report's charts: learning curves, and accuracy against shots and against inner steps."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.reporting import published
from maml_pointnet.reporting.recipes import Recipe
from maml_pointnet.training.metrics_log import Line

_MOST_MARKERS = 30


def learning_curves(lines: list[Line]) -> Figure | None:
    trained = [line for line in lines if line.get("loss") is not None]
    if not trained:
        return None
    steps = [line["step"] for line in trained]
    style = {"marker": "." if len(steps) <= _MOST_MARKERS else "", "color": "0.45"}
    figure = Figure(figsize=(6.4, 2.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    left.plot(steps, [line["loss"] for line in trained], **style)
    left.set(xlabel="step", ylabel="training loss", xlim=(0, 1.04 * steps[-1]))
    left.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    right.plot(steps, [100 * line["accuracy"] for line in trained], label="training", **style)
    scores = {
        line["step"]: Score(line["validation_accuracy"], line["validation_ci95"])
        for line in lines
        if line.get("validation_accuracy") is not None
    }
    if scores:
        _scores(right, scores, "C0", "validation")
    right.set(xlabel="step", ylabel="accuracy (%)")
    right.legend(fontsize="small")
    return figure


def against_shots(recipes: list[Recipe]) -> Figure | None:
    """A panel for each number of ways, of random test episodes."""
    panels: dict[int, dict[int, dict[int, Score]]] = {}
    for index, recipe in enumerate(recipes):
        for question, found in recipe.figures(borrowed=True).items():
            if question[2:] == ("test", "random", None):
                curve = panels.setdefault(question.n_way, {}).setdefault(index, {})
                curve[question.k_shot] = found.score
    if not panels:
        return None
    figure = Figure(figsize=(2.6 + 4 * len(panels), 3.8), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (way, curves) in zip(row, sorted(panels.items()), strict=True):
        paper = {k: value for (n, k), value in published.MAML["test"].items() if n == way}
        if paper and not all(recipes[index].runs[0].is_synthetic for index in curves):
            axes.plot(list(paper), list(paper.values()), "k:x", label="the paper (ModelNet40)")
        for index, curve in curves.items():
            _scores(axes, curve, f"C{index}", _label(recipes[index]))
        axes.set(title=f"{way}-way", xlabel="shots")
    return _finished(figure, "test")


def against_inner_steps(recipes: list[Recipe]) -> Figure | None:
    curves: dict[tuple[int, int, int], dict[int, Score]] = {}
    for index, recipe in enumerate(recipes):
        for question, found in recipe.figures().items():
            if question.inner_steps is not None and question.part == "validation":
                curves.setdefault((index, *question[:2]), {})[question.inner_steps] = found.score
    if not curves:
        return None
    figure = Figure(figsize=(7.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for (index, way, shot), curve in curves.items():
        recipe = recipes[index]
        trained = f"{way}×{shot}, trained with {recipe.runs[0].config.inner_steps}"
        _scores(axes, curve, f"C{index}", f"{_label(recipe)}\n{trained}")
    axes.set(xlabel="inner steps")
    return _finished(figure, "validation")


def _label(recipe: Recipe) -> str:
    return recipe.title + ", on synthetic shapes" * recipe.runs[0].is_synthetic


def _scores(axes: Axes, scores: dict[int, Score], colour: str, label: str) -> None:
    values, widths = 100 * np.array([(s.accuracy, s.ci95 or 0) for s in scores.values()]).T
    marker = "o" if len(scores) <= _MOST_MARKERS else ""
    axes.errorbar(list(scores), values, widths, color=colour, label=label, marker=marker, ms=4)


def _finished(figure: Figure, part: str) -> Figure:
    handles: dict[str, Artist] = {}
    for axes in figure.axes:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(color="0.92")
        handles |= {label: h for h, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.axes[0].set_ylabel(f"{part} accuracy (%)")
    legend = figure.legend(handles.values(), list(handles), loc="outside right upper")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
