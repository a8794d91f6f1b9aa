"""The files of one run, and the rules for using a folder again. No other code names them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from data_prep import atomic
from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.runs import formats
from maml_pointnet.runs.files import read_json, write_json
from maml_pointnet.runtime import devices

_RECORD = "run.json"
_FREE_TO_CHANGE = {*configs.BOOKKEEPING, "task_chunk"}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.metrics, self.events = path / "metrics.jsonl", path / "tensorboard"
        self._record, self._config = path / _RECORD, path / "config.json"
        self._results, self._evaluations = path / "results.json", path / "evaluations"
        self._files = [self._record, self._config, self.checkpoint("best").parent, self.metrics]
        self._files += [self.events, self._results, self._evaluations]

    def checkpoint(self, name: str) -> Path:
        return self.path / "checkpoints" / f"{name}.npz"

    def describe(self, checkpoint: str) -> str:
        return f"{self.path} ({checkpoint} checkpoint)"

    def read(self) -> tuple[ConfigDict, dict[str, Any]]:
        """Reads the run's config, and its record of the data and the training classes."""
        if not self._is_started():
            raise UserError(
                f"{self.path} is not a run folder: it has no config.json and run.json. "
                "Name the --workdir of `maml-pointnet train`."
            )
        if not self._has_our_record():
            raise UserError(f"{self.path} has another program's run.json. Name another --workdir.")
        stored = read_json(self._record) | {"config": read_json(self._config)}
        record = formats.migrate(stored, self.path)
        return record.pop("config"), record

    def results(self, steps: int | None = None) -> dict[str, Any] | None:
        """Reads the test that ended the run, if it has ended, and after these `steps` if given."""
        results = _read_results(self._results) if self._results.exists() else None
        return results if results and steps in (None, results["steps"]) else None

    def evaluations(self) -> list[dict[str, Any]]:
        """Reads what `add_evaluation` stored about step 0 and the final model."""
        results = self.results()
        found = map(_read_results, sorted(self._evaluations.glob("*x*-*-*.json")))
        return [
            r
            for r in found
            if results and "spec" in r and r["step"] in (results["step"], _start(r))
        ]

    def add_evaluation(self, name: str, spec: dict[str, Any], results: dict[str, Any]) -> None:
        write_json(self._evaluations / f"{name}.json", {"spec": spec} | results)

    def begin(self, config: ConfigDict, corpus: Corpus, train_classes: list[str]) -> None:
        """Makes this the folder of an unfinished run of `config`."""
        for path in (*self._files, *map(self.checkpoint, ("initial", "latest", "best"))):
            atomic.remove_leftovers(path)
        record = {"format_version": formats.VERSION, "data": corpus.identity}
        record |= {"train_classes": train_classes, "hardware": devices.hardware()}
        write_json(self._record, record | {"num_points": min(config.num_points, corpus.rows)})
        write_json(self._config, config.to_dict())
        self._results.unlink(missing_ok=True)

    def finish(self, results: dict[str, Any]) -> None:
        write_json(self._results, results)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other runs out. The system frees the lock however the process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"another process is training in {self.path}. "
                "Wait for it, stop it, or choose another --workdir."
            ) from None
        with lock:
            yield

    def check_compatible(self, config: ConfigDict, crc32: str | None) -> None:
        """Refuses to mix `config`, and the data of this checksum, with whatever is here."""
        if not self._is_started():
            for path in filter(Path.exists, self._files):
                # `begin` writes run.json first, so ours may be here alone.
                if path != self._record or not self._has_our_record():
                    raise UserError(f"{path} is not part of a whole run. Choose another --workdir.")
            return
        stored, record = self.read()
        if not self.has_progress():  # as after a mistake that stopped the first step
            return
        old, new = configs.flatten(stored), configs.flatten(config)
        free = _FREE_TO_CHANGE | ({"pretrain.steps"} if config.steps != stored.steps else set())
        names = sorted(name for name in (old | new).keys() - free if old.get(name) != new.get(name))
        changes = [f"{name} was {old.get(name)} and is now {new.get(name)}" for name in names]
        if crc32 and record["data"]["crc32"] != crc32:
            changes.append(f"{config.data} is not the data that it was trained on")
        if changes:
            raise UserError(
                f"{self.path} holds a run with another config: {'; '.join(changes)}. "
                "Undo the change to resume it, or choose another --workdir."
            )

    def has_progress(self) -> bool:
        """Says whether there is a run here with anything to lose."""
        saved = self.checkpoint("latest"), self.checkpoint("best"), self._results, self.metrics
        return self._is_started() and any(path.exists() and path.stat().st_size for path in saved)

    def _is_started(self) -> bool:
        return self._config.exists() and self._record.exists()

    def _has_our_record(self) -> bool:
        record = read_json(self._record)
        return isinstance(record, dict) and {"format_version", "train_classes"} <= record.keys()


def find_folders(root: Path) -> list[RunFolder]:
    """Finds the run folders in and below `root`, through the links in `root` itself too."""
    tops = [root, *(path for path in root.glob("*") if path.is_symlink())]
    return [*map(RunFolder, sorted({file.parent for top in tops for file in top.rglob(_RECORD)}))]


def belongs_to_a_run(path: Path) -> bool:
    """Says whether `path` is, or is directly inside, one of a run folder's own."""
    folders = {own: RunFolder(own.parent) for own in (path, path.parent)}
    return any(run._is_started() and own in run._files for own, run in folders.items())


def _start(results: dict[str, Any]) -> int | None:
    return 0 if results["spec"].get("checkpoint") == "initial" else None


def _read_results(path: Path) -> dict[str, Any]:
    return formats.migrate_results(read_json(path))
