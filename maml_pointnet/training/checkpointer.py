"""A run's checkpoints and its log, written in an order that lets any stop be resumed."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from data_prep.errors import UserError
from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.models.backbone import Params
from maml_pointnet.runs import files, metrics_log
from maml_pointnet.runs.folder import RunFolder
from maml_pointnet.runtime import devices
from maml_pointnet.training.step import State


class Best(NamedTuple):
    params: Params
    step: int
    validation_accuracy: float | None
    temperature: float


class Checkpointer:
    """Every host reads the folder and keeps count. One writes."""

    def __init__(self, folder: RunFolder, like: State) -> None:
        self._latest, self._best = folder.checkpoint("latest"), folder.checkpoint("best")
        self._initial = folder.checkpoint("initial")
        resumed = files.read_arrays(self._latest, like) if self._latest.exists() else (None, {})
        self.resumed: State | None = resumed[0]
        self.log = metrics_log.MetricsLog(folder, **resumed[1])
        self.best: Best | None = None
        if self._best.exists():
            tree, notes = files.read_arrays(self._best, {"params": like.params})
            self.best = Best(**tree, **notes)
        self._check_resumable(folder)
        self._saver = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None

    def close(self) -> None:
        self.log.close()
        self._wait_for_save()
        self._saver.shutdown()

    def keep_start(self, params: Params) -> None:
        """Stores parameters that came from another model, which may later change or go."""
        if devices.is_writer():
            files.write_arrays(self._initial, {"params": params}, {})

    def save(self, state: State) -> None:
        """Writes the latest checkpoint while training goes on."""
        self._wait_for_save()
        if devices.is_writer():
            arguments = self._latest, devices.copy_to_host(state), self.log.notes()
            self._saving = self._saver.submit(files.write_arrays, *arguments)

    def is_validated(self) -> bool:
        return bool(self.best) and "validation_accuracy" in self.log.current

    def add_validation(
        self, params: Params, score: Score | None, temperature: float, since: int
    ) -> None:
        """Logs this step, and keeps `params` if unscored or the best after step `since`."""
        self._wait_for_save()  # the best checkpoint is never ahead of the latest
        accuracy, ci95 = score or (None, None)
        to_beat = self.best.validation_accuracy if self.best and self.best.step > since else None
        if accuracy is None or to_beat is None or accuracy > to_beat:
            self.best = Best(devices.copy_to_host(params), self.log.step, accuracy, temperature)
            notes = self.best._asdict()
            if devices.is_writer():
                files.write_arrays(self._best, {"params": notes.pop("params")}, notes)
        self.log.write(validation_accuracy=accuracy, validation_ci95=ci95)

    def _check_resumable(self, folder: RunFolder) -> None:
        """Refuses a run with a validation after its checkpoint, which means that one is lost."""
        lines = metrics_log.read(folder)
        validated = [line["step"] for line in lines if "validation_accuracy" in line]
        validated += [self.best.step] if self.best else []
        is_missing = not self.resumed and (validated or folder.results())
        if is_missing or max(validated, default=-1) > self.log.step:
            state = "missing" if is_missing else f"only at step {self.log.step}"
            raise UserError(
                f"{folder.path} holds a run that cannot be resumed, as {self._latest} is {state}. "
                "Restore that file from a copy, or choose another --workdir. Nothing was changed."
            )

    def _wait_for_save(self) -> None:
        if self._saving:
            self._saving.result()
