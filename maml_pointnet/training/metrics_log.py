"""metrics.jsonl, and the TensorBoard events that mirror it."""

import json
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from data_prep import atomic
from data_prep.errors import UserError
from maml_pointnet.training.run_folder import RunFolder

Line = dict[str, Any]


def read(path: Path) -> list[Line]:
    """The whole lines. A run that was killed, or ran out of disk, may have cut its last short."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in lines]
    except ValueError as error:
        raise UserError(f"{path} has a damaged line ({error}). Delete that line.") from error


class MetricsLog:
    """Starts both files afresh from `lines`, which drops any steps that a resumed run repeats."""

    def __init__(self, folder: RunFolder, lines: list[Line]) -> None:
        self._metrics = folder.metrics
        self._events = folder.events / f"events.out.tfevents.{time.time_ns()}"
        with atomic.replacing(self._metrics) as stream:
            stream.writelines(map(_encode, lines))
        for stale in folder.events.glob("events.out.tfevents.*"):
            if stale.name.removeprefix("events.out.tfevents.").isdecimal():  # others' name a host
                stale.unlink()
        self._append_events([Event(file_version="brain.Event:2"), *map(_event, lines)])

    def append(self, line: Line) -> None:
        with atomic.explained(self._metrics), self._metrics.open("ab") as stream:
            stream.write(_encode(line))
        self._append_events([_event(line)])

    def _append_events(self, events: list[Event]) -> None:
        with atomic.explained(self._events):
            self._events.parent.mkdir(exist_ok=True)
            with self._events.open("ab") as stream:
                for event in events:
                    RecordWriter(stream).write(event.SerializeToString())


def _encode(line: Line) -> bytes:
    return json.dumps(line).encode() + b"\n"


def _event(line: Line) -> Event:
    event = Event(step=line["step"], wall_time=time.time())
    for name, value in line.items():
        if name != "step" and value is not None:
            event.summary.value.add(tag=name, simple_value=value)
    return event
