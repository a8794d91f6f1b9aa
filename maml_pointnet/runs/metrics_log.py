"""metrics.jsonl, and the TensorBoard events that mirror it."""

import contextlib
import json
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from tensorboardX import RecordWriter
from tensorboardX.proto.event_pb2 import Event

from data_prep import atomic
from data_prep.errors import UserError
from maml_pointnet.runs.folder import RunFolder

Line = dict[str, Any]

_OF_A_STEP = ("loss", "accuracy", "gradient_norm")
_EVENTS = "events.out.tfevents."


def read(folder: RunFolder) -> list[Line]:
    """Reads the whole lines. A run that was killed, or filled the disk, may have cut its last."""
    path = folder.metrics
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in lines]
    except ValueError as error:
        raise UserError(f"{path} has a damaged line ({error}). Delete that line.") from error


class MetricsLog:
    """Counts a run's steps from a checkpoint on, and between `open` and `close` writes them."""

    def __init__(
        self, folder: RunFolder, step: int = 0, seconds: float = 0.0, unlogged: Sequence = ()
    ) -> None:
        self._folder, self.step, self.seconds = folder, step, seconds
        self._lines = [line for line in read(folder) if line["step"] <= step]
        self._unlogged = [] if self.current else list(unlogged)
        self._events: RecordWriter | None = None
        self._next_flush = 0.0

    @property
    def current(self) -> Line:
        """This step's line, which is empty until it is written."""
        return self._lines[-1] if self._lines and self._lines[-1]["step"] == self.step else {}

    def notes(self) -> dict[str, Any]:
        """Gives the arguments from which a resumed run goes on counting."""
        return {"step": self.step, "seconds": self.seconds, "unlogged": list(self._unlogged)}

    def open(self) -> None:
        """Starts both files afresh, which drops any steps that a resumed run will repeat."""
        self.close()
        with atomic.replacing(self._folder.metrics) as stream:
            stream.writelines(map(_encode, self._lines))
        folder = self._folder.events.absolute()
        with atomic.explained(folder):
            folder.mkdir(exist_ok=True)
            for stale in folder.glob(f"{_EVENTS}*"):
                if stale.name.removeprefix(_EVENTS).isdecimal():  # others' name a host
                    stale.unlink()
            self._events = RecordWriter(str(folder / f"{_EVENTS}{time.time_ns()}"))
        self._mirror(Event(file_version="brain.Event:2"), *map(_event, self._lines))

    def close(self) -> None:
        if self._events:
            with contextlib.suppress(OSError):  # the next `open` makes the events again
                self._events.close()

    def count(self, metrics: list[float], seconds: float) -> None:
        """Counts one finished step, with its loss, accuracy and gradient norm."""
        self.step += 1
        self.seconds += seconds
        self._unlogged.append(metrics)

    def write(self, **more: Any) -> None:
        """Logs this step, with the means since the line before."""
        if self.current:  # lowering `steps` made a step that was already logged the last
            self.current.update(more)
            if self._events:
                self.open()
            return
        means = np.mean(self._unlogged, axis=0).tolist() if self._unlogged else [None] * 3
        line = {"step": self.step, **dict(zip(_OF_A_STEP, means, strict=True))}
        self._lines.append(line := line | {"seconds": self.seconds, **more})
        self._unlogged = []
        if self._events:
            with atomic.explained(path := self._folder.metrics), path.open("ab") as stream:
                stream.write(_encode(line))
            self._mirror(_event(line))

    def _mirror(self, *events: Event) -> None:
        assert self._events
        with atomic.explained(self._folder.events):
            for event in events:
                self._events.write(event.SerializeToString())
            if time.monotonic() > self._next_flush:  # a flush waits for the disk
                self._events.flush()
                self._next_flush = time.monotonic() + 1


def _encode(line: Line) -> bytes:
    return json.dumps(line).encode() + b"\n"


def _event(line: Line) -> Event:
    event = Event(step=line["step"], wall_time=time.time())
    for name, value in line.items():
        if name != "step" and value is not None:
            event.summary.value.add(tag=name, simple_value=value)
    return event
