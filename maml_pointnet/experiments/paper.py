"""The paper's tables: their published figures, and the evaluations of a run that fill ours."""

import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet.config import defaults
from maml_pointnet.data.episodes import TooFewShapes
from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.evaluation.results import Results
from maml_pointnet.evaluation.stored import MetaTest
from maml_pointnet.methods.interface import Method
from maml_pointnet.runs.folder import RunFolder
from maml_pointnet.runs.model import method_of
from maml_pointnet.runtime import progress

SHOTS = (1, 2, 3, 5, 7)
CELLS = tuple(itertools.product((3, 5), SHOTS))  # of Table 2
TRANSFER_CELLS = ((3, 3), (3, 5), (5, 3))  # of Table 1
_PROTOCOLS = ("random", "disjoint")  # of Table 2
_TRANSFER_EPISODES = 100
_INNER_STEPS = (0, 1, 2, 5, 10)

# In per cent, for those cells in turn. Puri, Zakhor and Puri give no intervals.
TABLE_2 = {
    "test": (88.7, 87.3, 90.1, 89.6, 88.4, 68.1, 76.4, 88.9, 77.8, 73.2),
    "validation": (91.7, 87.5, 91.7, 91.7, 91.7, 65.0, 77.5, 87.5, 75.0, 75.0),
}
TABLE_1 = {
    "one_support": {"MAML": (78.9, 78.7, 74.0), "from scratch": (34.4, 35.3, 21.3)},
    "random": {"MAML": (81.1, 76.0, 72.7), "from scratch": (35.6, 34.0, 19.3)},
}
SIAMESE = 83.7
BUDGET = {"steps": "400,000", "points": "2,500", "hardware": "an NVIDIA 2060 Super"}
# PointNet's is as the paper quotes it. The tutorial says "around 85%".
SUPERVISED = {
    "PointNet": (89.2, "ModelNet40"),
    "the tutorial, roughly": (85.0, "ShapeNet-Part, 16 classes"),
}


class EvaluationSpec(NamedTuple):
    """One figure to measure of a run."""

    n_way: int
    k_shot: int
    part: str = "test"  # or "validation", or "transfer" for the other data set
    protocol: str = "random"
    inner_steps: int | None = None  # if not the run's own
    checkpoint: str = "best"  # or "initial", for step 0

    @property
    def name(self) -> str:
        inner = "" if self.inner_steps is None else f"-inner{self.inner_steps}"
        start = "" if self.checkpoint == "best" else f"-{self.checkpoint}"
        return f"{self.n_way}x{self.k_shot}-{self.part}-{self.protocol}{inner}{start}"

    def settings(self, config: ConfigDict) -> dict[str, Any]:
        """Gives the options of `MetaTest.measure`."""
        episodes = config.evaluation.get(f"{self.part}_episodes", _TRANSFER_EPISODES)
        queries = self.k_shot if config.n_query == config.k_shot else config.n_query
        options = self._asdict() | {"n_query": queries, "episodes": episodes}
        return {name: value for name, value in options.items() if name != "checkpoint"}


def is_its_method(method: Method) -> bool:
    return method.title == method_of(defaults()).title


def wanted(method: Method, transfer: bool) -> list[EvaluationSpec]:
    """Lists what the report shows of a run, bar what training measures: its own random episodes."""
    if method.protocol == "classes":
        return []
    own = method.way, method.config.k_shot
    # Adapting the backbone is too slow to repeat in every cell.
    specs = [
        EvaluationSpec(way, shot, part, protocol)
        for way, shot in (CELLS if method.embeds else [own])
        for part, protocol in itertools.product(TABLE_2, _PROTOCOLS)
        if (way, shot, protocol) != (*own, "random")
    ]
    for cell in TRANSFER_CELLS:
        if transfer and (cell == own or not method.fixed_way):
            specs += [EvaluationSpec(*cell, "transfer", protocol) for protocol in TABLE_1]
    if is_its_method(method):
        specs += [EvaluationSpec(*own, protocol=p, checkpoint="initial") for p in _PROTOCOLS]
    if method.has_inner_steps and method.config.inner_steps and (method.embeds or own == (3, 3)):
        # A chart that invites tuning, so not of test classes.
        specs += [EvaluationSpec(*own, "validation", inner_steps=steps) for steps in _INNER_STEPS]
    return specs


def stored(folder: RunFolder) -> dict[EvaluationSpec, Results]:
    return {EvaluationSpec(**results["spec"]): results for results in folder.evaluations()}


def missing(
    folder: RunFolder, specs: list[EvaluationSpec], transfer: str | None
) -> list[EvaluationSpec]:
    """Keeps the specs that have no results yet, or none on the data of the checksum `transfer`."""
    have = stored(folder)
    stale = [s for s in have if s.part == "transfer" and have[s]["data"]["crc32"] != transfer]
    return [spec for spec in specs if spec not in have or spec in stale]


def complete(workdir: Path, transfer: Path | None, more: tuple[EvaluationSpec, ...] = ()) -> None:
    """Measures and stores what the report still lacks of the finished run in `workdir`."""
    folder = RunFolder(workdir)
    config, _ = folder.read()
    if not folder.results():
        raise UserError(f"{workdir} is not finished. Resume its training first.")
    test_of = functools.cache(functools.partial(MetaTest, workdir))
    test = test_of("best")
    specs = [*wanted(test.model.method, bool(transfer)), *more]
    if not specs:
        progress.say("Training has already measured all that the report shows of this run.")
    crc32 = test.corpus(transfer).identity["crc32"] if transfer else None
    for spec in missing(folder, specs, crc32):
        test, data = test_of(spec.checkpoint), transfer if spec.part == "transfer" else None
        try:
            results = test.measure(data, **spec.settings(config))
            progress.say(f"{spec.name}: {Score.read(results)}")
        except TooFewShapes as reason:
            progress.say(f"{spec.name} is left out: {reason}")
            step, identity = test.model.step, test.corpus(data).identity
            results = {"accuracy": None, "left_out": str(reason), "step": step, "data": identity}
        folder.add_evaluation(spec.name, spec._asdict(), results)
