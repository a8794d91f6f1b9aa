"""What a report knows of each run folder, finished or not."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet.evaluation import suite
from maml_pointnet.evaluation.results import Results
from maml_pointnet.evaluation.suite import Question
from maml_pointnet.training import metrics_log
from maml_pointnet.training.metrics_log import Line
from maml_pointnet.training.run_folder import RunFolder, read_json

# Each kind of run, in the report's order, by the shipped config that it is compared with.
KINDS = {
    "n3k3": "MAML",
    "fast": "Proto-MAML",
    "protonet": "ProtoNet",
    "siamese": "Siamese",
    "untrained": "untrained features",
    "scratch": "from scratch",
    "supervised": "supervised",
}
# They choose the data and the measurements, and leave the recipe as it is.
_NOT_RECIPE = (
    "data",
    "split",
    "evaluation.",
    "eval_every",
    "checkpoint_every",
    "log_every",
    "task_chunk",
)
_BUDGET = ("steps", "num_points", "pretrain.steps", "cycle.steps", "scratch.steps")


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    name: str
    folder: RunFolder
    config: ConfigDict
    record: dict[str, Any]
    lines: list[Line]
    results: Results | None  # once it is finished
    stored: dict[Question, Results]

    @property
    def kind(self) -> str:
        config = self.config
        if config.method != "proto_maml":
            return "n3k3" if config.method == "maml" else config.method
        if not config.steps:
            return "untrained"
        return "fast" if config.inner_steps or config.pretrain.loss == "classes" else "protonet"

    @property
    def cell(self) -> tuple[int, int]:
        return self.config.n_way, self.config.k_shot

    @property
    def is_synthetic(self) -> bool:
        return bool(self.record["data"]["synthetic"])

    @property
    def step(self) -> int:
        return self.lines[-1]["step"] if self.lines else 0

    @property
    def hardware(self) -> str:
        return self.record.get("hardware") or (self.results or {}).get("devices", "unknown")

    @functools.cached_property
    def changes(self) -> dict[str, tuple[Any, Any]]:
        """Each setting that differs from the shipped config's: its value here, and there."""
        shipped = configs.shipped(self.kind)
        if self.kind == "n3k3" and self.cell in suite.CELLS:
            shipped = configs.paper_cell(*self.cell)
        ours, theirs = (configs.flatten(config.to_dict()) for config in (self.config, shipped))
        return {
            name: (value, theirs[name])
            for name, value in ours.items()
            if value != theirs[name] and not name.startswith(_NOT_RECIPE)
        }

    @property
    def departures(self) -> list[str]:
        changes = self.changes
        shorter = {name for name in changes.keys() & _BUDGET if changes[name][0] < changes[name][1]}
        words = {"shortened": shorter, "modified": changes.keys() - shorter - {"seed"}}
        return [word for word, holds in words.items() if holds]

    @property
    def status(self) -> str:
        return ", ".join(["unfinished"] * (not self.results) + self.departures) or "full"

    @functools.cached_property
    def answers(self) -> dict[Question, Results]:
        """Every figure that the run has. Training gives the two of its own task."""
        found = dict(self.stored)
        if self.results:
            found[Question(*self.cell)] = self.results
        scored = [line for line in self.lines if line.get("validation_accuracy") is not None]
        if self.results:
            scored = [line for line in scored if line["step"] == self.results["step"]]
        if scored:
            best = max(scored, key=lambda line: line["validation_accuracy"])
            found[Question(*self.cell, "validation")] = {
                "accuracy": best["validation_accuracy"],
                "ci95": best["validation_ci95"],
                "episodes": self.config.evaluation.validation_episodes,
                "num_points": self.points,
                "data": self.record["data"],
            }
        return {key: results for key, results in found.items() if results["accuracy"] is not None}

    @property
    def points(self) -> int:
        """Of each cloud, which the data set may hold fewer of than the config asks for."""
        return (self.results or self.record).get("num_points", self.config.num_points)


def data_name(identity: dict[str, Any]) -> str:
    name = identity["source"] or Path(identity["path"]).name
    return f"{name} (synthetic)" if identity["synthetic"] and name != "synthetic" else name


def find_runs(root: Path) -> tuple[list[Run], list[str]]:
    """The runs in and below `root`, and why any others cannot be read."""
    runs, faults = [], []
    # Through the first level's links too, which is how runs from elsewhere are gathered.
    tops = [root, *(path for path in root.glob("*") if path.is_symlink())]
    for path in sorted({file.parent for top in tops for file in top.rglob("run.json")}):
        name = root.resolve().name if path == root else path.relative_to(root).as_posix()
        try:
            runs.append(_read(name, RunFolder(path)))
        except (UserError, OSError) as fault:
            faults.append(f"{name} is left out: {fault}")
        except (KeyError, TypeError) as fault:
            faults.append(f"{name} is left out: its files are not a run's ({fault!r}).")
    if not runs:
        message = f"{root} holds no run. Name a folder that `train` or the sweep has written to."
        raise UserError("\n  ".join([message, *faults]))
    return sorted(runs, key=lambda run: list(KINDS).index(run.kind)), faults


def _read(name: str, folder: RunFolder) -> Run:
    config, record = folder.read()
    results = read_json(folder.results) if folder.results.exists() else None
    lines = metrics_log.read(folder.metrics)
    return Run(name, folder, config, record, lines, results, suite.answered(folder))
