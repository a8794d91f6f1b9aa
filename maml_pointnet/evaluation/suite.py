"""The evaluations of a run that the report shows, each kept in a file of its run folder."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet import progress
from maml_pointnet.data.episodes import TooFewShapes
from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.evaluation.results import Results
from maml_pointnet.evaluation.stored import Examiner
from maml_pointnet.training.run_folder import RunFolder, read_json, write_json

SHOTS = (1, 2, 3, 5, 7)
CELLS = tuple(itertools.product((3, 5), SHOTS))  # the paper's Table 2
TRANSFER_CELLS = ((3, 3), (3, 5), (5, 3))  # its Table 1
_TRANSFER_EPISODES = 100
_INNER_STEPS = (0, 1, 2, 5, 10)


class Question(NamedTuple):
    n_way: int
    k_shot: int
    part: str = "test"  # or "validation", or "transfer" for the other data set
    protocol: str = "random"
    inner_steps: int | None = None  # if not the run's own

    @property
    def name(self) -> str:
        inner = "" if self.inner_steps is None else f"-inner{self.inner_steps}"
        return f"{self.n_way}x{self.k_shot}-{self.part}-{self.protocol}{inner}"

    def settings(self, config: ConfigDict) -> dict[str, Any]:
        episodes = config.evaluation.test_episodes
        if self.part == "validation":
            episodes = config.evaluation.validation_episodes
        return {
            "n_way": self.n_way,
            "k_shot": self.k_shot,
            "n_query": self.k_shot if config.n_query == config.k_shot else config.n_query,
            "inner_steps": self.inner_steps,
            "episodes": _TRANSFER_EPISODES if self.part == "transfer" else episodes,
        }


def questions(config: ConfigDict, transfer: bool) -> list[Question]:
    """All but the two that training answers: random episodes of the run's own task."""
    if config.method == "supervised":
        return []
    own = config.n_way, config.k_shot
    # MAML has a run for each cell, and training from scratch is too slow to repeat in all.
    cells = (own,) if config.method in ("maml", "scratch") else CELLS
    asked = [
        Question(way, shot, part, protocol)
        for way, shot in cells
        for part in ("test", "validation")
        for protocol in ("random", "disjoint")
        if (way, shot, protocol) != (*own, "random")
    ]
    for cell in TRANSFER_CELLS:
        if transfer and (config.method != "maml" or cell == own):
            asked += [Question(*cell, "transfer", form) for form in ("one_support", "random")]
    is_headline = config.method == "proto_maml" or (config.method, own) == ("maml", (3, 3))
    if is_headline and config.inner_steps:  # a chart that invites tuning, so not of test classes
        asked += [Question(*own, "validation", inner_steps=steps) for steps in _INNER_STEPS]
    return asked


def answered(folder: RunFolder) -> dict[Question, Results]:
    """The stored answers about the run's present model."""
    if not folder.results.exists():
        return {}
    step = read_json(folder.results)["step"]
    found = map(read_json, sorted(folder.evaluations.glob("*x*-*-*.json")))
    return {Question(**r["question"]): r for r in found if "question" in r and r["step"] == step}


def unanswered(folder: RunFolder, asked: list[Question], transfer: str | None) -> list[Question]:
    """`transfer` is the checksum of the other data set."""
    have = answered(folder)
    return [
        question
        for question in asked
        if question not in have
        or (question.part == "transfer" and have[question]["data"]["crc32"] != transfer)
    ]


def complete(workdir: Path, transfer: Path | None, more: tuple[Question, ...] = ()) -> None:
    """Answers the questions that the finished run in `workdir` has no answer to yet."""
    folder = RunFolder(workdir)
    config, _ = folder.read()
    if not folder.results.exists():
        raise UserError(f"{workdir} is not finished. Resume its training first.")
    examiner = Examiner(workdir)
    asked = [*questions(config, bool(transfer)), *more]
    if not asked:
        progress.say("Training has already measured all that the report shows of this run.")
    crc32 = examiner.identity(transfer)["crc32"] if transfer else None
    for question in unanswered(folder, asked, crc32):
        data = transfer if question.part == "transfer" else None
        try:
            settings = question.settings(config)
            results = examiner.measure(data, question.part, question.protocol, **settings)
            progress.say(f"{question.name}: {Score.read(results)}")
        except TooFewShapes as reason:
            progress.say(f"{question.name} is left out: {reason}")
            step, identity = examiner.model.step, examiner.identity(data)
            results = {"accuracy": None, "left_out": str(reason), "step": step, "data": identity}
        path = folder.evaluations / f"{question.name}.json"
        write_json(path, {"question": question._asdict()} | results)
