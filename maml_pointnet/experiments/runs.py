"""What a report knows of each run folder, finished or not, and which runs share a recipe."""

import collections
import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.evaluation.results import Results
from maml_pointnet.experiments import paper, plan
from maml_pointnet.experiments.paper import EvaluationSpec
from maml_pointnet.methods.interface import Method
from maml_pointnet.runs import metrics_log
from maml_pointnet.runs.folder import RunFolder, find_folders
from maml_pointnet.runs.metrics_log import Line
from maml_pointnet.runs.model import method_of

# They choose the data and the measurements, and leave the recipe as it is.
_NOT_RECIPE = (
    "data",
    "split",
    "classes.",
    "evaluation.",
    "eval_",
    "checkpoint_",
    "log_",
    "task_chunk",
)
# Runs that differ only in these share a recipe.
_OWN = ("seed", "n_way", "k_shot")
_BUDGET = ("steps", "num_points", "pretrain.steps", "cycle.steps", "scratch.steps")


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    name: str
    folder: RunFolder
    config: ConfigDict
    record: dict[str, Any]
    lines: list[Line]
    results: Results | None  # once it is finished
    stored: dict[EvaluationSpec, Results]
    method: Method

    @property
    def cell(self) -> tuple[int, int]:
        return self.config.n_way, self.config.k_shot

    @property
    def is_synthetic(self) -> bool:
        return bool(self.record["data"]["synthetic"])

    @property
    def step(self) -> int:
        return self.lines[-1]["step"] if self.lines else 0

    @functools.cached_property
    def changes(self) -> dict[str, tuple[Any, Any]]:
        """Each setting that differs from the nearest shipped config's: its value here and there."""
        ours = [x for x in configs.flatten(self.config).items() if not x[0].startswith(_NOT_RECIPE)]
        # As many queries as shots is part of the task.
        ours = [x for x in ours if x != ("n_query", self.config.k_shot)]
        shipped = _shipped()[self.method.title] or [configs.flatten(configs.defaults())]
        found = ({k: (v, other.get(k)) for k, v in ours if v != other.get(k)} for other in shipped)
        return min(found, key=lambda changes: (len({"n_way", "k_shot"} & {*changes}), len(changes)))

    @property
    def departures(self) -> list[str]:
        changes = self.changes
        shorter = {name for name in changes.keys() & _BUDGET if changes[name][0] < changes[name][1]}
        words = {"shortened": shorter, "modified": changes.keys() - shorter - {*_OWN}}
        return [word for word, holds in words.items() if holds]

    @property
    def status(self) -> str:
        return ", ".join(["unfinished"] * (not self.results) + self.departures) or "full"

    @functools.cached_property
    def figures(self) -> dict[EvaluationSpec, Results]:
        """Every result that the run has. Training gives the two of its own task."""
        found = dict(self.stored)
        scores = validations(self.lines)
        step = max(scores, key=lambda step: scores[step].accuracy, default=None)
        if self.results:
            found[EvaluationSpec(*self.cell)], step = self.results, self.results["step"]
        if step in scores:
            facts = self.record | {"episodes": self.config.evaluation.validation_episodes}
            found[EvaluationSpec(*self.cell, "validation")] = facts | scores[step]._asdict()
        return {key: results for key, results in found.items() if results["accuracy"] is not None}


class Folds(NamedTuple):
    """One evaluation's results, from a run for each fold and seed."""

    runs: list[Run]
    results: list[Results]

    @property
    def score(self) -> Score:
        folds: dict[str, list[Score]] = collections.defaultdict(list)
        for run, found in zip(self.runs, self.results, strict=True):
            folds[run.config.split].append(Score.read(found))
        return Score.mean([*map(Score.over_seeds, folds.values())])


@dataclasses.dataclass
class Recipe:
    """Runs that differ only in their fold, seed and task."""

    title: str
    runs: list[Run]

    def figures(self, borrowed: bool = False) -> dict[EvaluationSpec, Folds]:
        """Gathers the folds. With `borrowed`, a run of one task stands in for one that has none."""
        found: dict[EvaluationSpec, Folds] = {}
        trained = {run.cell for run in self.runs}
        for run in self.runs:
            for spec, results in run.figures.items():
                is_own = not run.method.fixed_way or spec[:2] == run.cell
                if is_own or (borrowed and spec[:2] not in trained):
                    folds = found.setdefault(spec, Folds([], []))
                    folds.runs.append(run)
                    folds.results.append(results)
        return dict(sorted(found.items(), key=lambda item: (item[0][:4], item[0][4] or 0)))


def group(runs: list[Run]) -> list[Recipe]:
    recipes: dict[tuple, Recipe] = {}
    seen: collections.Counter[tuple] = collections.Counter()
    for run in runs:
        family = run.config.split.partition(":")[0]
        changes = {name: new for name, (new, _) in run.changes.items() if name not in _OWN}
        key = run.method.title, repr(changes), run.record["data"]["crc32"], family
        # A repeat of a run is no further fold, so it starts a recipe of its own.
        place = key, run.config.split, run.config.seed, run.cell
        seen[place] += 1
        recipes.setdefault((key, seen[place]), Recipe(run.method.title, [])).runs.append(run)
    titles = collections.Counter(recipe.title for recipe in recipes.values())
    for recipe in recipes.values():
        remarks = [recipe.runs[0].name] * (titles[recipe.title] > 1)
        remarks += recipe.runs[0].departures
        recipe.title += f" ({', '.join(remarks)})" if remarks else ""
    return list(recipes.values())


def validations(lines: list[Line]) -> dict[Any, Score]:
    """Gives the score at each validated step."""
    scored = (line for line in lines if line.get("validation_accuracy") is not None)
    return {x["step"]: Score(x["validation_accuracy"], x["validation_ci95"]) for x in scored}


def data_name(identity: dict[str, Any]) -> str:
    name = identity["source"] or Path(identity["path"]).name
    return f"{name} (synthetic)" if identity["synthetic"] and name != "synthetic" else name


def find_runs(root: Path) -> tuple[list[Run], list[str]]:
    """Reads the runs in and below `root`, the paper's method first, and says why others fail."""
    runs, faults = [], []
    for folder in find_folders(root):
        name = "/".join(folder.path.relative_to(root).parts) or root.resolve().name
        try:
            config, record = folder.read()
            contents = metrics_log.read(folder), folder.results(), paper.stored(folder)
            runs.append(Run(name, folder, config, record, *contents, method_of(config)))
        except (UserError, OSError) as fault:
            faults.append(f"{name} is left out: {fault}")
        except (AttributeError, KeyError, TypeError) as fault:
            faults.append(f"{name} is left out: its files are not a run's ({fault!r}).")
    if not runs:
        message = f"{root} holds no run. Name a folder that `train` or the sweep has written to."
        raise UserError("\n  ".join([message, *faults]))
    runs.sort(key=lambda run: (not paper.is_its_method(run.method), run.method.title))
    return runs, faults


@functools.cache
def _shipped() -> dict[str, list[dict[str, Any]]]:
    """Lists the settings of the sweep's configs, by their method's title."""
    found = collections.defaultdict(list)
    for config in (names["get_config"]() for names in plan.experiments().values()):
        found[method_of(config).title].append(configs.flatten(config))
    return found
