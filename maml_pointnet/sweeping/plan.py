"""Which runs a sweep holds, and what is left to do of each."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from data_prep import store
from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet.data.corpus import checksum
from maml_pointnet.evaluation import suite
from maml_pointnet.training import metrics_log
from maml_pointnet.training.run_folder import RunFolder

_CELLS = [f"n{way}k{shot}" for way, shot in suite.CELLS]
# The shortest come first, so that a report on an unfinished sweep has the most to show.
_FEW_SHOT = ["fast", "untrained", "protonet", "siamese", "scratch", *_CELLS]
_SUPERVISED = ["supervised", "supervised-shapenet"]
# Every method on the paper's PointNet gets the same clouds, and the slow ones fewer episodes.
_SMALL = {"num_points": 128}
_FEWER = _SMALL | {"evaluation.validation_episodes": 60, "evaluation.test_episodes": 200}
_QUICK: dict[str, dict[str, Any]] = {
    **{cell: _FEWER | {"steps": 200, "eval_every": 100, "log_every": 20} for cell in _CELLS},
    "untrained": _SMALL,
    "protonet": _SMALL | {"steps": 700, "pretrain.steps": 700, "eval_every": 350},
    "siamese": _SMALL | {"steps": 700, "cycle.steps": 700, "eval_every": 350},
    "scratch": _FEWER | {"scratch.steps": 30},
    "supervised": {"steps": 600, "cycle.steps": 600, "eval_every": 300},
    "supervised-shapenet": {"steps": 200, "cycle.steps": 200, "eval_every": 100},
}
_OWN_SETTINGS = ("method", "n_way", "k_shot", "split")


class Data(NamedTuple):
    crc32: str | None
    shapes: int
    rows: int


class Run(NamedTuple):
    name: str  # its folder, within the sweep's
    file: str  # the shipped config that it starts from
    changes: dict[str, Any]
    config: ConfigDict


class Work(NamedTuple):
    """What is left of a run."""

    run: Run
    step: int | None  # where training resumes; None if it is finished
    questions: list[suite.Question]
    conflict: str | None = None  # why its folder cannot be used


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    workdir: Path
    transfer: Path
    overrides: dict[str, Any]
    folds: list[str]
    only: list[str] | None
    quick: bool

    def __post_init__(self) -> None:
        if not self.folds or set(self.folds) - set("01234"):
            raise UserError("--folds takes numbers from 0 to 4, as in --folds=0,1,2.")
        if unknown := set(self.only or ()) - {*_FEW_SHOT, *_SUPERVISED}:
            names = ",".join(_FEW_SHOT + _SUPERVISED)
            raise UserError(f"there is no run {min(unknown)!r}. --only takes any of {names}.")
        if fixed := self.overrides.keys() & _OWN_SETTINGS:
            raise UserError(
                f"the sweep sets {min(fixed)} for each run. Choose runs with --only and --folds."
            )

    @property
    def data(self) -> Path:
        return Path(self.overrides.get("data", configs.defaults().data)).expanduser()

    @functools.cached_property
    def runs(self) -> list[Run]:
        runs = [
            self._run(f"fold{fold}/{name}", name, {"split": f"paper:{fold}"})
            for fold in dict.fromkeys(self.folds)
            for name in _FEW_SHOT
        ]
        for name, data in zip(_SUPERVISED, (self.data, self.transfer), strict=True):
            runs.append(self._run(name, "supervised", {"data": str(data)}))
        return [run for run in runs if not self.only or Path(run.name).name in self.only]

    def remaining(self) -> Iterator[Work]:
        transfer = describe(self.transfer).crc32
        for run in self.runs:
            folder, config = RunFolder(self.workdir / run.name), run.config
            questions = suite.questions(config, transfer=True)
            try:
                folder.check_compatible(config, describe(Path(config.data)).crc32)
                if folder.finished_results(config.steps):
                    questions = suite.unanswered(folder, questions, transfer)
                    if questions:
                        yield Work(run, None, questions)
                    continue
                step = max((line["step"] for line in metrics_log.read(folder.metrics)), default=0)
                yield Work(run, step, questions)
            except UserError as conflict:
                yield Work(run, None, [], str(conflict))

    def _run(self, name: str, file: str, own: dict[str, Any]) -> Run:
        config = configs.shipped(file)
        # A baseline that does not train, or does not adapt, would no longer be that baseline.
        settings = configs.flatten(config.to_dict())
        absent = {key for key in ("steps", "inner_steps", "pretrain.steps") if not settings[key]}
        changes = {key: value for key, value in self.overrides.items() if key not in absent}
        quick = _QUICK.get(Path(name).name, {}) if self.quick else {}
        settings |= quick
        # Other `steps` stretch a run's schedules, so that it still goes through all of them.
        stretched = {
            key: max(1, settings[key] * changes["steps"] // settings["steps"])
            for key in ("pretrain.steps", "cycle.steps")
            if settings[key] and "steps" in changes
        }
        changes = quick | stretched | changes | own
        config.update_from_flattened_dict(changes)
        configs.check(config)
        return Run(name, file, changes, configs.from_stored(config.to_dict()))  # which pickles


def describe(path: Path) -> Data:
    """Until a data set is prepared, it is taken to be of ModelNet40's size."""
    path = path.expanduser()
    return _read(path) if path.exists() else Data(None, 12_311, store.ROWS)


@functools.cache
def _read(path: Path) -> Data:
    data = store.load(path, trim=True)
    return Data(checksum(data), *data.points.shape[:2])
