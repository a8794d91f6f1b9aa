"""The report's tables: our figures beside the published ones, each above what it rests on."""

import collections
import io
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.experiments import paper
from maml_pointnet.experiments.paper import EvaluationSpec
from maml_pointnet.experiments.runs import Folds, Recipe, Run, data_name
from maml_pointnet.runtime.tables import Number, markdown_table, markdown_text, write_csv

FACTS = ("run", "steps", "points", "episodes", "split", "data", "classes seen", "hardware")
_OF_RUNS = ["folder", "method", "run", "steps", "points", "training", "data", "hardware", "changes"]

_TABLE_2 = {
    ("test", "random"): "",
    ("test", "disjoint"): "This is the paper's test. No shape is in two tasks.",
    ("validation", "random"): "Training picks its checkpoint on these classes.",
    ("validation", "disjoint"): "The paper validates on a single meta-batch.",
}
_PROTOCOLS = {"random": "random episodes", "disjoint": "disjoint tasks"}
_ONE_SUPPORT = "The intervals cover the queries alone. Another support set gives other figures."
_TABLE_1 = {
    "one_support": ("one support set with 100 query sets", _ONE_SUPPORT),
    "random": ("100 tasks with new classes each", ""),
}


class Cell(NamedTuple):
    value: str
    ci95: str
    facts: dict[str, str]
    remark: str = ""

    def __str__(self) -> str:
        interval, remark = self.ci95 and f" ± {self.ci95}", self.remark and f" ({self.remark})"
        return self.value + interval + remark


class Column(NamedTuple):
    title: str
    cells: dict[str, Cell]  # by row
    facts: dict[str, str]  # of all its cells
    synthetic: bool = False


class Table(NamedTuple):
    title: str
    note: str
    corner: str
    columns: list[Column]

    @property
    def header(self) -> list[str]:
        return [self.corner, *(column.title for column in self.columns)]

    @property
    def body(self) -> list[list[str]]:
        rows = dict.fromkeys(row for column in self.columns for row in column.cells)
        return [[row, *(str(c.cells.get(row, "")) for c in self.columns)] for row in rows]

    @property
    def footer(self) -> list[list[str]]:
        rows = [[fact, *(c.facts.get(fact, "") for c in self.columns)] for fact in FACTS]
        return [row for row in rows if any(row[1:])]


def few_shot_tables(recipes: list[Recipe]) -> list[Table]:
    tables = []
    for (part, protocol), note in _TABLE_2.items():
        figures = _by_task(paper.CELLS, paper.TABLE_2[part])
        if part == "test":
            figures["Siamese, task not stated"] = paper.SIAMESE
        theirs = _published("the paper", figures, data="ModelNet40", **paper.BUDGET)
        title = f"Table 2: {part} classes, {_PROTOCOLS[protocol]}"
        tables += _tables(title, note, "ways × shots", [theirs], _columns(recipes, part, protocol))
    for protocol, (title, note) in _TABLE_1.items():
        facts = {"data": "ShapeNet", "episodes": "100"}
        papers = [
            _published(f"the paper: {name}", _by_task(paper.TRANSFER_CELLS, row), **facts)
            for name, row in paper.TABLE_1[protocol].items()
        ]
        ours = _columns(recipes, "transfer", protocol)
        tables += _tables(f"Table 1: transfer, {title}", note, "ways × shots", papers, ours)
    return tables


def supervised_tables(runs: list[Run]) -> tuple[list[Table], list[Table]]:
    """Tabulates all supervised runs together, and then each one's classes."""
    columns, by_class = [], []
    for run in runs:
        if run.method.protocol == "classes" and run.figures:
            facts = _facts([Folds([run], [run.results or {"data": run.record["data"]}])])
            facts |= {"episodes": "", "classes seen": "", "points": f"{run.record['num_points']:,}"}
            cells = {}
            title = run.name + (f" ({', '.join(run.departures)})" if run.departures else "")
            if results := run.figures.get(EvaluationSpec(*run.cell)):
                cells["test accuracy"] = _cell(Score.read(results), facts)
                mean = Score(results["mean_class_accuracy"], None)
                cells["mean class accuracy"] = _cell(mean, facts)
                cells["MCC"] = Cell(f"{results['mcc']:.3f}", "", facts)
                accuracies = results["class_accuracy"].items()
                each = {name: _cell(Score(value, None), facts) for name, value in accuracies}
                column = Column("test accuracy", each, {})
                by_class.append(Table(f"Accuracy by class: {title}", "", "class", [column]))
            if found := run.figures.get(EvaluationSpec(*run.cell, "validation")):
                cells["validation accuracy"] = _cell(Score.read(found), facts)
            columns.append(Column(title, cells, facts, run.is_synthetic))
    others = [
        _published(name, {"test accuracy": accuracy}, data=data)
        for name, (accuracy, data) in paper.SUPERVISED.items()
    ]
    return _tables("Supervised", "The intervals are over shapes.", "", others, columns), by_class


def run_rows(runs: list[Run]) -> list[list[str]]:
    """Gives a header, then a row for each run."""
    rows = [_OF_RUNS]
    for run in runs:
        steps = f"{run.step:,}" + ("" if run.results else f" of {run.config.steps:,}")
        minutes = f"{run.lines[-1]['seconds'] / 60:,.1f} min" if run.lines else ""
        data = f"{data_name(run.record['data'])}, {run.config.split}"
        changes = "; ".join(f"{key} {new}, not {old}" for key, (new, old) in run.changes.items())
        what = [run.name, run.method.title, run.status, steps, f"{run.record['num_points']:,}"]
        rows.append([*what, minutes, data, run.record["hardware"], changes])
    return rows


def as_markdown(tables: list[Table], runs: list[list[str]]) -> str:
    parts = ["# Results", "Accuracy in per cent, with 95% intervals."]
    for table in tables:
        parts += [f"## {markdown_text(table.title)}", markdown_text(table.note)]
        parts.append(markdown_table(table.header, *table.body, *table.footer))
    return "\n\n".join(filter(None, [*parts, "## Runs", markdown_table(*runs)])) + "\n"


def as_csv(tables: list[Table]) -> str:
    """Writes a line for each figure, with all that it rests on."""
    stream = io.StringIO()
    write_csv(stream, "table", "method", "row", "value", "ci95", *FACTS)
    for table in tables:
        for column in table.columns:
            for row, cell in column.cells.items():
                facts = {name: cell.facts.get(name, "") for name in FACTS}
                facts |= {n: facts[n].replace(",", "") for n in ("steps", "points", "episodes")}
                figure = Number(cell.value), Number(cell.ci95)
                write_csv(stream, table.title, column.title, row, *figure, *facts.values())
    return stream.getvalue()


def _tables(
    title: str, note: str, corner: str, others: list[Column], ours: list[Column]
) -> list[Table]:
    """Makes the table, and one apart from the published figures for any synthetic shapes."""
    real, synthetic = ([c for c in ours if c.synthetic == wanted] for wanted in (False, True))
    tables = [Table(title, note, corner, others + real)] if real else []
    if synthetic:
        subject = title.rpartition(": ")[2].lower()
        tables.append(Table(f"Synthetic shapes: {subject}", note, corner, synthetic))
    return tables


def _columns(recipes: list[Recipe], part: str, protocol: str) -> list[Column]:
    columns = []
    for recipe, checkpoint in itertools.product(recipes, ("best", "initial")):
        wanted = part, protocol, None, checkpoint
        found = {spec[:2]: folds for spec, folds in recipe.figures().items() if spec[2:] == wanted}
        figures = _by_task(found, found.values())
        folds = len({run.config.split for figure in figures.values() for run in figure.runs})
        cells = {}
        for task, figure in figures.items():
            seeds = collections.Counter(run.config.split for run in figure.runs).values()
            remarks = [f"{len(seeds)} of {folds} folds"] * (len(seeds) < folds)
            remarks += [f"{_range(seeds)} seeds"] * (max(seeds) > 1)
            remarks += ["unfinished"] * (not all(run.results for run in figure.runs))
            cells[task] = _cell(figure.score, _facts([figure]))._replace(remark=", ".join(remarks))
        if cells:
            synthetic = any(a["data"]["synthetic"] for f in figures.values() for a in f.results)
            title = recipe.title + " at step 0" * (checkpoint == "initial")
            columns.append(Column(title, cells, _facts(list(figures.values())), synthetic))
    return columns


def _facts(figures: list[Folds]) -> dict[str, str]:
    runs = [run for figure in figures for run in figure.runs]
    results = [found for figure in figures for found in figure.results]
    is_start = results[0].get("spec", {}).get("checkpoint") == "initial"
    steps = "0" if is_start else _range(run.step for run in runs)
    if not runs[0].method.stages():
        steps = f"{runs[0].method.backbone_steps} on each support set"
    return {
        "run": _listed(run.status for run in runs),
        "steps": steps,
        "points": _range(found.get("num_points", 0) for found in results),
        "episodes": _range(found.get("episodes", 0) for found in results),
        "split": _listed(run.config.split for run in runs),
        "data": _listed(data_name(found["data"]) for found in results),
        "classes seen": _listed(name for r in results for name in r.get("seen_classes", ())),
        "hardware": _listed(run.record["hardware"] for run in runs),
    }


def _cell(score: Score, facts: dict[str, str]) -> Cell:
    value, ci95 = ("" if number is None else f"{100 * number:.1f}" for number in score)
    return Cell(value, ci95, facts)


def _published(title: str, figures: dict[str, float], **facts: str) -> Column:
    facts = {"run": "published"} | facts
    return Column(title, {row: Cell(f"{n:.1f}", "", facts) for row, n in figures.items()}, facts)


def _by_task(cells: Iterable[tuple[int, int]], values: Iterable) -> dict[str, Any]:
    return {f"{way}×{shot}": value for (way, shot), value in zip(cells, values, strict=True)}


def _listed(texts: Iterable[str]) -> str:
    return "; ".join(sorted(set(texts)))


def _range(numbers: Iterable[int]) -> str:
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys(f"{number:,}" for number in (ordered[0], ordered[-1])))
