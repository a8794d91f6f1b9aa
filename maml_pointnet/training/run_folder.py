"""The files of one run, and the rules for using a folder again."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from data_prep import atomic
from data_prep.errors import UserError
from maml_pointnet import config as configs

FORMAT_VERSION = 1

_FREE_TO_CHANGE = {*configs.BOOKKEEPING, "task_chunk"}


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def events(self) -> Path:
        return self.path / "tensorboard"

    @property
    def results(self) -> Path:
        return self.path / "results.json"

    @property
    def evaluations(self) -> Path:
        return self.path / "evaluations"

    def checkpoint(self, name: str) -> Path:
        return self.path / "checkpoints" / f"{name}.npz"

    def describe(self, checkpoint: str) -> str:
        return f"{self.path} ({checkpoint} checkpoint)"

    def read(self) -> tuple[ConfigDict, dict[str, Any]]:
        """The run's config, and its record of the data and the training classes."""
        if not self._started():
            raise UserError(
                f"{self.path} is not a run folder: it has no config.json and run.json. "
                "Name the --workdir of `python -m maml_pointnet.train`."
            )
        if not _is_record(self.path / "run.json"):
            raise UserError(f"{self.path} has another program's run.json. Name another --workdir.")
        record = read_json(self.path / "run.json")
        if record["format_version"] > FORMAT_VERSION:
            raise UserError(f"{self.path} was written by a newer release. Upgrade maml-pointnet.")
        return configs.from_stored(read_json(self.path / "config.json")), record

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
        if not self._started():
            for path in filter(Path.exists, self._files()):
                # `begin` writes run.json first, so ours may be here alone.
                if path.name != "run.json" or not _is_record(path):
                    raise UserError(f"{path} is not part of a whole run. Choose another --workdir.")
            return
        stored, record = self.read()
        old, new = configs.flatten(stored.to_dict()), configs.flatten(config.to_dict())
        free = _FREE_TO_CHANGE | ({"pretrain.steps"} if config.steps != stored.steps else set())
        changes = [
            f"{name} was {old[name]} and is now {new[name]}"
            for name in sorted(new.keys() - free)
            if old[name] != new[name]
        ]
        if crc32 and record["data"]["crc32"] != crc32:
            changes.append(f"{config.data} is not the data that it was trained on")
        if changes:
            raise UserError(
                f"{self.path} holds a run with another config: {'; '.join(changes)}. "
                "Undo the change to resume it, or choose another --workdir."
            )

    def finished_results(self, steps: int) -> dict[str, Any] | None:
        results = read_json(self.results) if self.results.exists() else None
        return results if results and results["steps"] == steps else None

    def begin(self, config: ConfigDict, **record: Any) -> None:
        """Makes this the folder of an unfinished run of `config`. `read` gives `record` back."""
        for path in (*self._files(), self.checkpoint("latest"), self.checkpoint("best")):
            atomic.remove_leftovers(path)
        write_json(self.path / "run.json", {"format_version": FORMAT_VERSION} | record)
        write_json(self.path / "config.json", config.to_dict())
        self.results.unlink(missing_ok=True)

    def _files(self) -> list[Path]:
        named = (self.path / name for name in ("run.json", "config.json", "checkpoints"))
        return [*named, self.metrics, self.results, self.events, self.evaluations]

    def _started(self) -> bool:
        return (self.path / "config.json").exists() and (self.path / "run.json").exists()


def _is_record(path: Path) -> bool:
    record = read_json(path)
    return isinstance(record, dict) and {"format_version", "train_classes"} <= record.keys()


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from error


def write_json(path: Path, value: Any) -> None:
    with atomic.replacing(path) as stream:
        stream.write(json.dumps(value, indent=2).encode() + b"\n")
