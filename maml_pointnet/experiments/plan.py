"""Which runs a sweep holds, and what is left to do of each."""

import dataclasses
import functools
import re
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from data_prep import store
from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.experiments import paper
from maml_pointnet.runs import metrics_log
from maml_pointnet.runs.folder import RunFolder
from maml_pointnet.runs.model import method_of
from maml_pointnet.runtime import plugins

_OWN_SETTINGS = ("method", "n_way", "k_shot", "split")
# For each kind of sweep, what a config file sets to be in it.
_MARKS = {"full": "QUICK", "quick": "QUICK", "compare": "COMPARE"}
_COMPARED_SEEDS = (0, 1, 2)


class Run(NamedTuple):
    name: str  # its folder, within the sweep's
    file: str  # the shipped config that it starts from
    changes: dict[str, Any]
    config: ConfigDict


class Work(NamedTuple):
    """What is left of a run."""

    run: Run
    step: int | None  # where training resumes; None if it is finished
    evaluations: list[paper.EvaluationSpec]
    conflict: str | None = None  # why its folder cannot be used


@functools.cache
def experiments() -> dict[str, dict[str, Any]]:
    """Runs each file in `configs/` that sets QUICK or COMPARE, which put it in a sweep."""
    paths = sorted(configs.shipped_file("any").parent.glob("*.py"))
    swept = (path for path in paths if re.search(rb"^(QUICK|COMPARE)\b", path.read_bytes(), re.M))
    return {path.stem: runpy.run_path(str(path)) for path in swept}


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    workdir: Path
    transfer: Path
    overrides: dict[str, Any]
    folds: list[str]
    only: list[str] | None
    kind: str  # "full", "quick" or "compare"
    seeds: list[str] | None = None

    def __post_init__(self) -> None:
        if not self.folds or set(self.folds) - set("01234"):
            raise UserError("--folds takes numbers from 0 to 4, as in --folds=0,1,2.")
        if fixed := self.overrides.keys() & _OWN_SETTINGS:
            raise UserError(f"the sweep sets {min(fixed)}. Choose runs with --only and --folds.")
        if not all(seed.isascii() and seed.isdecimal() for seed in self.seeds or ()):
            raise UserError("--seeds takes whole numbers, as in --seeds=0,1,2.")
        if self.seeds and "seed" in self.overrides:
            raise UserError("pass --seeds or --config.seed, not both.")
        if plugins.is_outside(self.overrides.get("backbone", "")):
            raise UserError(
                "the sweep runs the package's own code. Use `train` for a module:Class."
            )

    @property
    def data(self) -> Path:
        return Path(self.overrides.get("data", configs.defaults().data)).expanduser()

    @functools.cached_property
    def runs(self) -> list[Run]:
        """The shortest come first, so that a report on an unfinished sweep has the most to show."""
        if self.seeds or self.kind != "compare" or "seed" in self.overrides:
            seeds = dict.fromkeys(map(int, self.seeds or "0"))
            return [run for seed in seeds for run in self._runs_of(seed)]
        runs = (run for seed in _COMPARED_SEEDS for run in self._runs_of(seed))
        return [run for run in runs if not run.config.seed or _answers_3x3(run.config)]

    def _runs_of(self, seed: int) -> list[Run]:
        # Seed 0 keeps the plain folders, so that more seeds can be added to a finished sweep.
        def run_of(name: str, file: str, budget: dict[str, Any], own: dict[str, Any]) -> Run:
            if seed:
                name, own = f"seed{seed}/{name}", own | {"seed": seed}
            return self._run(name, file, {} if self.kind == "full" else budget, own)

        few_shot, supervised, mark = [], [], _MARKS[self.kind]
        marked = ((file, names) for file, names in experiments().items() if mark in names)
        for file, names in sorted(marked, key=lambda item: item[1]["get_config"]().steps):
            budget, method = names[mark], method_of(names["get_config"]())
            if method.protocol == "classes":
                other = names.get(f"{mark}_SHAPENET", budget), {"data": str(self.transfer)}
                supervised.append(run_of(file, file, budget, {"data": str(self.data)}))
                supervised.append(run_of(f"{file}-shapenet", file, *other))
                continue
            few_shot.append((file, file, budget))
            if self.kind == "compare" and method.fixed_way and not paper.is_its_method(method):
                few_shot.append((f"{file}-n5k1", file, budget | {"n_way": 5, "k_shot": 1}))
        runs = [
            run_of(f"fold{fold}/{name}", file, budget, {"split": f"paper:{fold}"})
            for fold in dict.fromkeys(self.folds)
            for name, file, budget in few_shot
        ] + supervised
        known = dict.fromkeys(Path(run.name).name for run in runs)
        if unknown := set(self.only or ()) - known.keys():
            raise UserError(
                f"no config {min(unknown)!r} sets {mark}. --only takes {','.join(known)}."
            )
        return [run for run in runs if not self.only or Path(run.name).name in self.only]

    def remaining(self) -> Iterator[Work]:
        transfer = describe(self.transfer).crc32
        for run in self.runs:
            folder, config = RunFolder(self.workdir / run.name), run.config
            specs = paper.wanted(method_of(config), transfer=True)
            try:
                folder.check_compatible(config, describe(config.data).crc32)
                if not folder.results(config.steps):
                    step = max((line["step"] for line in metrics_log.read(folder)), default=0)
                    yield Work(run, step, specs)
                elif specs := paper.missing(folder, specs, transfer):
                    yield Work(run, None, specs)
            except UserError as conflict:
                yield Work(run, None, [], str(conflict))

    def _run(self, name: str, file: str, budget: dict[str, Any], own: dict[str, Any]) -> Run:
        config = experiments()[file]["get_config"]()
        # A baseline that does not train, or does not adapt, would no longer be that baseline.
        settings = configs.flatten(config)
        absent = {key for key in ("steps", "inner_steps", "pretrain.steps") if not settings[key]}
        changes = {key: value for key, value in self.overrides.items() if key not in absent}
        settings |= budget
        # Other `steps` stretch a run's schedules, so that it still goes through all of them.
        stretched = {
            key: max(1, settings[key] * changes["steps"] // settings["steps"])
            for key in ("pretrain.steps", "cycle.steps")
            if settings[key] and "steps" in changes
        }
        changes = budget | stretched | changes | own
        config.update_from_flattened_dict(changes)
        configs.check(config)
        return Run(name, file, changes, configs.from_json(config.to_json()))  # which pickles


def _answers_3x3(config: ConfigDict) -> bool:
    """Says whether a run gives a model that is compared at 3×3, and so gets several seeds."""
    method = method_of(config)
    return bool(method.stages()) and (method.embeds or (config.n_way, config.k_shot) == (3, 3))


class Data(NamedTuple):
    crc32: str | None = None
    shapes: int = 12_311  # until a data set is prepared, it is taken to be of ModelNet40's size
    rows: int = store.ROWS


def describe(path: str | Path) -> Data:
    return _read(path) if Path(path).expanduser().exists() else Data()


@functools.cache
def _read(path: str | Path) -> Data:
    corpus = Corpus(path)
    return Data(corpus.identity["crc32"], len(corpus.data.ids), corpus.rows)
