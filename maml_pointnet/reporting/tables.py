"""The report's tables: our figures beside the published ones, each above what it rests on."""

from collections.abc import Iterable
from typing import NamedTuple

from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.evaluation.suite import Question
from maml_pointnet.reporting import published
from maml_pointnet.reporting.recipes import Figure, Recipe
from maml_pointnet.reporting.runs import KINDS, Run, data_name

FACTS = ("run", "steps", "points", "episodes", "split", "data", "classes seen", "hardware")

_TABLE_2 = {
    ("test", "random"): "",
    ("test", "disjoint"): "This is the paper's test. No shape is in two tasks.",
    ("validation", "random"): "Training picks its checkpoint on these classes.",
    ("validation", "disjoint"): "The paper validates on a single meta-batch.",
}
_PROTOCOLS = {"random": "random episodes", "disjoint": "disjoint tasks"}
_TABLE_1 = {
    "one_support": (
        "one support set with 100 query sets",
        "The intervals cover the queries alone. Another support set gives other figures.",
    ),
    "random": ("100 tasks with new classes each", ""),
}


class Cell(NamedTuple):
    value: str
    ci95: str
    facts: dict[str, str]
    remark: str = ""

    def __str__(self) -> str:
        return (
            self.value + (self.ci95 and f" ± {self.ci95}") + (self.remark and f" ({self.remark})")
        )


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
        figures = _by_task(published.MAML[part])
        if part == "test":
            figures["Siamese, task not stated"] = published.SIAMESE
        paper = _published("the paper", figures, data="ModelNet40", **published.BUDGET)
        title = f"Table 2: {part} classes, {_PROTOCOLS[protocol]}"
        tables += _tables(title, note, "ways × shots", [paper], _columns(recipes, part, protocol))
    for protocol, (title, note) in _TABLE_1.items():
        papers = [
            _published(f"the paper: {name}", _by_task(row), data="ShapeNet", episodes="100")
            for name, row in published.TRANSFER[protocol].items()
        ]
        ours = _columns(recipes, "transfer", protocol)
        tables += _tables(f"Table 1: transfer, {title}", note, "ways × shots", papers, ours)
    return tables


def supervised_tables(runs: list[Run]) -> tuple[list[Table], list[Table]]:
    """The overall figures of all supervised runs, and each one's classes."""
    columns, by_class = [], []
    for run in runs:
        if run.kind == "supervised" and run.answers:
            facts = _facts([Figure([run], [run.results or {"data": run.record["data"]}])])
            facts |= {"episodes": "", "classes seen": "", "points": f"{run.points:,}"}
            cells = {}
            title = run.name + (f" ({', '.join(run.departures)})" if run.departures else "")
            if results := run.answers.get(Question(*run.cell)):
                cells["test accuracy"] = _cell(Score.read(results), facts)
                mean = Score(results["mean_class_accuracy"], None)
                cells["mean class accuracy"] = _cell(mean, facts)
                cells["MCC"] = Cell(f"{results['mcc']:.3f}", "", facts)
                each = {
                    n: _cell(Score(a, None), facts) for n, a in results["class_accuracy"].items()
                }
                column = Column("test accuracy", each, {})
                by_class.append(Table(f"Accuracy by class: {title}", "", "class", [column]))
            if found := run.answers.get(Question(*run.cell, "validation")):
                cells["validation accuracy"] = _cell(Score.read(found), facts)
            columns.append(Column(title, cells, facts, run.is_synthetic))
    others = [
        _published(name, {"test accuracy": accuracy}, data=data)
        for name, (accuracy, data) in published.SUPERVISED.items()
    ]
    return _tables("Supervised", "The intervals are over shapes.", "", others, columns), by_class


def run_rows(runs: list[Run]) -> list[list[str]]:
    """A header, then a row for each run."""
    rows = [
        ["folder", "method", "run", "steps", "points", "training", "data", "hardware", "changes"]
    ]
    for run in runs:
        steps = f"{run.step:,}" + ("" if run.results else f" of {run.config.steps:,}")
        minutes = f"{run.lines[-1]['seconds'] / 60:,.1f} min" if run.lines else ""
        data = f"{data_name(run.record['data'])}, {run.config.split}"
        changes = "; ".join(f"{key} {new}, not {old}" for key, (new, old) in run.changes.items())
        what = [run.name, KINDS[run.kind], run.status, steps, f"{run.points:,}"]
        rows.append([*what, minutes, data, run.hardware, changes])
    return rows


def _tables(
    title: str, note: str, corner: str, others: list[Column], ours: list[Column]
) -> list[Table]:
    """Figures from synthetic shapes get a table of their own, away from the published ones."""
    real, synthetic = ([c for c in ours if c.synthetic == wanted] for wanted in (False, True))
    tables = [Table(title, note, corner, others + real)] if real else []
    if synthetic:
        subject = title.rpartition(": ")[2].lower()
        tables.append(Table(f"Synthetic shapes: {subject}", note, corner, synthetic))
    return tables


def _columns(recipes: list[Recipe], part: str, protocol: str) -> list[Column]:
    columns = []
    for recipe in recipes:
        figures = _by_task(
            {q[:2]: f for q, f in recipe.figures().items() if q[2:] == (part, protocol, None)}
        )
        folds = len({run.config.split for figure in figures.values() for run in figure.runs})
        cells = {}
        for task, figure in figures.items():
            remarks = {
                f"{len(figure.runs)} of {folds} folds": len(figure.runs) < folds,
                "unfinished": not all(run.results for run in figure.runs),
            }
            remark = ", ".join(text for text, holds in remarks.items() if holds)
            cells[task] = _cell(figure.score, _facts([figure]))._replace(remark=remark)
        if cells:
            synthetic = any(a["data"]["synthetic"] for f in figures.values() for a in f.answers)
            columns.append(Column(recipe.title, cells, _facts(list(figures.values())), synthetic))
    return columns


def _facts(figures: list[Figure]) -> dict[str, str]:
    runs = [run for figure in figures for run in figure.runs]
    answers = [found for figure in figures for found in figure.answers]
    steps = _range(run.step for run in runs)
    if runs[0].kind == "scratch":
        steps = f"{runs[0].config.scratch.steps} on each support set"
    return {
        "run": _listed(run.status for run in runs),
        "steps": steps,
        "points": _range(found.get("num_points", 0) for found in answers),
        "episodes": _range(found.get("episodes", 0) for found in answers),
        "split": _listed(run.config.split for run in runs),
        "data": _listed(data_name(found["data"]) for found in answers),
        "classes seen": _listed(
            name for found in answers for name in found.get("seen_classes", ())
        ),
        "hardware": _listed(run.hardware for run in runs),
    }


def _cell(score: Score, facts: dict[str, str]) -> Cell:
    value, ci95 = ("" if number is None else f"{100 * number:.1f}" for number in score)
    return Cell(value, ci95, facts)


def _published(title: str, figures: dict[str, float], **facts: str) -> Column:
    facts = {"run": "published"} | facts
    return Column(title, {row: Cell(f"{n:.1f}", "", facts) for row, n in figures.items()}, facts)


def _by_task(values: dict) -> dict:
    return {f"{way}×{shot}": value for (way, shot), value in values.items()}


def _listed(texts: Iterable[str]) -> str:
    return "; ".join(sorted(set(texts)))


def _range(numbers: Iterable[int]) -> str:
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys(f"{number:,}" for number in (ordered[0], ordered[-1])))
