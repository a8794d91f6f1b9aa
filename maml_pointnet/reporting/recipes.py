"""Groups runs that differ only in their fold and task, and averages their figures over folds."""

import collections
import dataclasses
from typing import NamedTuple

from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.evaluation.results import Results
from maml_pointnet.evaluation.suite import Question
from maml_pointnet.reporting.runs import KINDS, Run


class Figure(NamedTuple):
    """One question's answers, from a run for each fold."""

    runs: list[Run]
    answers: list[Results]

    @property
    def score(self) -> Score:
        return Score.mean([Score.read(found) for found in self.answers])


@dataclasses.dataclass
class Recipe:
    title: str
    runs: list[Run]

    def figures(self, borrowed: bool = False) -> dict[Question, Figure]:
        """`borrowed` lets a MAML run answer for a task that no run was trained on."""
        found: dict[Question, Figure] = {}
        trained = {run.cell for run in self.runs}
        for run in self.runs:
            for question, results in run.answers.items():
                is_own = run.kind != "n3k3" or question[:2] == run.cell
                if is_own or (borrowed and question[:2] not in trained):
                    figure = found.setdefault(question, Figure([], []))
                    figure.runs.append(run)
                    figure.answers.append(results)
        return dict(sorted(found.items(), key=lambda item: (item[0][:4], item[0][4] or 0)))


def group(runs: list[Run]) -> list[Recipe]:
    recipes: dict[tuple, Recipe] = {}
    seen: collections.Counter[tuple] = collections.Counter()
    for run in runs:
        family = run.config.split.partition(":")[0]
        key = run.kind, repr(run.changes), run.record["data"]["crc32"], family
        # A repeat of a run is no further fold, so it starts a recipe of its own.
        place = key, run.config.split, run.cell
        seen[place] += 1
        recipes.setdefault((key, seen[place]), Recipe(KINDS[run.kind], [])).runs.append(run)
    titles = collections.Counter(recipe.title for recipe in recipes.values())
    for recipe in recipes.values():
        remarks = [recipe.runs[0].name] * (titles[recipe.title] > 1)
        remarks += recipe.runs[0].departures
        recipe.title += f" ({', '.join(remarks)})" if remarks else ""
    return list(recipes.values())
