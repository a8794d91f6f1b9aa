"""What a run remembers: its two checkpoints and its log, kept so that any stop can be resumed."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from data_prep.errors import UserError
from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.methods.interface import Params
from maml_pointnet.training import checkpoints, devices, metrics_log
from maml_pointnet.training.metrics_log import Line, MetricsLog
from maml_pointnet.training.run_folder import RunFolder
from maml_pointnet.training.step import Report, State


class Best(NamedTuple):
    params: Params
    step: int
    validation_accuracy: float | None
    temperature: float


class Journal:
    """Every host reads the folder and keeps count. One writes, from `open` until `close`."""

    def __init__(self, folder: RunFolder, like: State) -> None:
        self._folder = folder
        self.resumed: State | None = None
        self.best: Best | None = None
        self.step, self.seconds = 0, 0.0
        self._unlogged: list[list[float]] = []
        if folder.checkpoint("latest").exists():
            self.resumed, notes = checkpoints.load(folder.checkpoint("latest"), like)
            self.step, self.seconds, self._unlogged = (
                notes["step"],
                notes["seconds"],
                notes["unlogged"],
            )
        if folder.checkpoint("best").exists():
            tree, notes = checkpoints.load(folder.checkpoint("best"), {"params": like.params})
            self.best = Best(tree["params"], **notes)
        lines = metrics_log.read(folder.metrics)
        self._check_resumable(lines)
        self._lines = [line for line in lines if line["step"] <= self.step]
        if self._lines and self._lines[-1]["step"] == self.step:
            self._unlogged = []
        self._log: MetricsLog | None = None
        self._saver = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None

    def open(self) -> None:
        self._log = MetricsLog(self._folder, self._lines)

    def close(self) -> None:
        self._wait_for_save()
        self._saver.shutdown()

    def add(self, report: Report, seconds: float) -> None:
        """Counts one finished step."""
        self.step += 1
        self.seconds += seconds
        self._unlogged.append(list(map(float, report)))

    def save(self, state: State) -> None:
        """Writes the latest checkpoint while training goes on."""
        self._wait_for_save()
        if self._log:
            notes = {"step": self.step, "seconds": self.seconds, "unlogged": list(self._unlogged)}
            path = self._folder.checkpoint("latest")
            self._saving = self._saver.submit(
                checkpoints.save, path, devices.copy_to_host(state), notes
            )

    def log(self, **more: Any) -> Line:
        """Logs this step, with the means since the line before."""
        if self._lines and self._lines[-1]["step"] == self.step:
            # Lowering `steps` made a step that was already logged the last.
            line = self._lines[-1] = self._lines[-1] | more
            if self._log:
                self.open()
            return line
        means = np.mean(self._unlogged, axis=0).tolist() if self._unlogged else [None] * 3
        line = {"step": self.step, **Report(*means)._asdict(), "seconds": self.seconds, **more}
        self._unlogged = []
        self._lines.append(line)
        if self._log:
            self._log.append(line)
        return line

    def is_validated(self) -> bool:
        last = self._lines[-1] if self._lines else {}
        return last.get("step") == self.step and "validation_accuracy" in last and bool(self.best)

    def log_validation(
        self, params: Params, score: Score | None, temperature: float, since: int
    ) -> None:
        """Logs this step, and keeps `params` if unscored or the best after step `since`."""
        self._wait_for_save()  # the best checkpoint is never ahead of the latest
        accuracy, ci95 = score or (None, None)
        to_beat = self.best.validation_accuracy if self.best and self.best.step > since else None
        if accuracy is None or to_beat is None or accuracy > to_beat:
            self.best = Best(devices.copy_to_host(params), self.step, accuracy, temperature)
            if self._log:
                notes = {
                    "step": self.step,
                    "validation_accuracy": accuracy,
                    "temperature": temperature,
                }
                checkpoints.save(
                    self._folder.checkpoint("best"), {"params": self.best.params}, notes
                )
        self.log(validation_accuracy=accuracy, validation_ci95=ci95)

    def _check_resumable(self, lines: list[Line]) -> None:
        """Each validation follows its step's checkpoint, so a later one means that is lost."""
        validated = [line["step"] for line in lines if "validation_accuracy" in line]
        validated += [self.best.step] if self.best else []
        is_finished = self._folder.results.exists()
        if max(validated, default=-1) > self.step or (
            not self.resumed and (validated or is_finished)
        ):
            state = f"only at step {self.step}" if self.resumed else "missing"
            raise UserError(
                f"{self._folder.path} holds a run that cannot be resumed, as "
                f"{self._folder.checkpoint('latest')} is {state}. Restore that file from a copy, "
                "or choose another --workdir. Nothing was changed."
            )

    def _wait_for_save(self) -> None:
        if self._saving:
            self._saving.result()
