"""The report's figures: its charts, Figure 1's task, and critical points."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from data_prep.store import Dataset
from maml_pointnet.data import corpus
from maml_pointnet.data.splits import split_of
from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.evaluation.results import Results
from maml_pointnet.experiments import paper
from maml_pointnet.experiments.paper import EvaluationSpec
from maml_pointnet.experiments.runs import Recipe, Run, data_name, validations
from maml_pointnet.plots.gallery import Rows, Tile
from maml_pointnet.prediction.classifier import FewShotClassifier
from maml_pointnet.runs.metrics_log import Line

_MOST_MARKERS, _POINTS = 30, 1024
_MOST_ROWS, _MOST_SHOTS, _CRITICAL_CLOUDS = 5, 5, 6
_TRANSFER = EvaluationSpec(3, 3, "transfer")


class Scene(NamedTuple):
    caption: str
    rows: Rows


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
    if scores := validations(lines):
        _scores(right, scores, "C0", "validation")
    right.set(xlabel="step", ylabel="accuracy (%)")
    right.legend(fontsize="small")
    return figure


def against_shots(recipes: list[Recipe]) -> Figure | None:
    """Charts random test episodes, with a panel for each number of ways."""
    panels: dict[int, dict[int, dict[int, Score]]] = {}
    for index, recipe in enumerate(recipes):
        for spec, found in recipe.figures(borrowed=True).items():
            if spec[2:] == ("test", "random", None, "best"):
                curve = panels.setdefault(spec.n_way, {}).setdefault(index, {})
                curve[spec.k_shot] = found.score
    if not panels:
        return None
    figure = Figure(figsize=(2.6 + 4 * len(panels), 3.8), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (way, curves) in zip(row, sorted(panels.items()), strict=True):
        cells = zip(paper.CELLS, paper.TABLE_2["test"], strict=True)
        theirs = {shot: value for (ways, shot), value in cells if ways == way}
        if theirs and not all(recipes[index].runs[0].is_synthetic for index in curves):
            axes.plot(list(theirs), list(theirs.values()), "k:x", label="the paper (ModelNet40)")
        for index, curve in curves.items():
            _scores(axes, curve, f"C{index}", _label(recipes[index]))
        axes.set(title=f"{way}-way", xlabel="shots")
    return _finished(figure, "test")


def against_inner_steps(recipes: list[Recipe]) -> Figure | None:
    curves: dict[tuple[int, int, int], dict[int, Score]] = {}
    for index, recipe in enumerate(recipes):
        for spec, found in recipe.figures().items():
            if spec.inner_steps is not None and spec.part == "validation":
                curves.setdefault((index, *spec[:2]), {})[spec.inner_steps] = found.score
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


def figure_1(runs: list[Run]) -> Scene | None:
    """Draws one task as the paper does: of a full run's 3×3 transfer, if there is one."""
    ranked = sorted(runs, key=lambda run: (_TRANSFER not in run.figures, run.departures))
    return next((_task(run, *example) for run in ranked if (example := _example(run))), None)


def critical_points(run: Run) -> Scene | None:
    classifier = FewShotClassifier(run.folder.path)
    if example := _example(run):
        _, data, support, queries = example
        labels = np.indices(support.shape)[0].ravel()
        classifier.fit([_cloud(data, shape) for shape in support.ravel()], labels)
        shapes = queries.T.ravel()
    elif run.method.protocol == "classes" and run.results and run.results["classes"]:
        data = corpus.find(run.record["data"], run.config.data).data
        test = np.flatnonzero(split_of(run.config, data).test)
        firsts = test[np.unique(data.label[test], return_index=True)[1]]
        shapes = firsts[:: max(1, len(firsts) // _CRITICAL_CLOUDS)]
    else:
        return None
    tiles = []
    for shape in shapes[:_CRITICAL_CLOUDS]:
        ((points, wins),) = classifier.critical_points([_cloud(data, shape)])
        caption = f"{_name(data, shape)}\n{(wins > 0).sum()} of {len(wins)}"
        tiles.append(Tile(points, caption, "Greys", wins))
    return Scene(_credit(run), [("", tiles)])


def _label(recipe: Recipe) -> str:
    return recipe.title + ", on synthetic shapes" * recipe.runs[0].is_synthetic


def _scores(axes: Axes, scores: dict[int, Score], colour: str, label: str) -> None:
    values, widths = 100 * np.array([(s.accuracy, s.ci95 or 0) for s in scores.values()]).T
    marker = "o" if len(scores) <= _MOST_MARKERS else ""
    axes.errorbar(list(scores), values, widths, color=colour, label=label, marker=marker, ms=4)


def _finished(figure: Figure, part: str) -> Figure:
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(color="0.92")
        handles |= {label: h for h, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.axes[0].set_ylabel(f"{part} accuracy (%)")
    legend = figure.legend(handles.values(), list(handles), loc="outside right upper")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _example(run: Run) -> tuple[Results, Dataset, np.ndarray, np.ndarray] | None:
    """Finds results with an example episode, and gives its data, support shapes and queries."""
    for results in map(run.figures.get, (_TRANSFER, EvaluationSpec(*run.cell))):
        if results and (example := results.get("example")):
            data = corpus.find(results["data"], run.config.data).data
            rows = np.vectorize(data.ids.index)
            return results, data, rows(example["support"]), rows(example["queries"])
    return None


def _task(run: Run, results: Results, data: Dataset, support: Any, queries: Any) -> Scene:
    example = results["example"]
    names = [_name(data, shapes[0]) for shapes in support]
    found = np.array(example["found"])
    wrong = found != np.arange(len(found))[:, None]
    rows = []
    # Of a task too large to draw, the mistakes are kept.
    for label in np.sort(np.argsort(~wrong.any(1), kind="stable")[:_MOST_ROWS]):
        shown = support[label, :_MOST_SHOTS]
        tiles = [Tile(_cloud(data, shape)[:_POINTS], "support", "Greys") for shape in shown]
        for index in np.sort(np.argsort(~wrong[label], kind="stable")[:_MOST_SHOTS]):
            missed = bool(wrong[label, index])
            caption = f"taken for {names[found[label, index]]}" if missed else "query"
            cloud = _cloud(data, queries[label, index])[:_POINTS]
            tiles.append(Tile(cloud, caption, "Blues", wrong=missed))
        rows.append((names[label], tiles))
    which = f"task {example['episode'] + 1}, the first with a mistake" if wrong.any() else "task 1"
    score = f"{(~wrong).sum()} of {wrong.size} queries right"
    return Scene(f"{_credit(run)} on {data_name(results['data'])}: {which}; {score}", rows)


def _credit(run: Run) -> str:
    return f"{run.name} ({run.method.title}, {run.status} run)"


def _cloud(data: Dataset, shape: int) -> np.ndarray:
    return data.points[shape, : data.num_points[shape]]


def _name(data: Dataset, shape: int) -> str:
    return data.class_names[data.label[shape]]
