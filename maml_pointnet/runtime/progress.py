"""The terminal during long work: messages and bars, from one host only, and Ctrl-C."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from maml_pointnet.runtime import devices


def say(*lines: str) -> None:
    if devices.is_writer():
        tqdm.write("\n".join(lines), sys.stderr)


def bar(title: str, total: int, unit: str, **options: Any) -> tqdm:
    interval = 0.2 if sys.stderr.isatty() else 10  # keeps a log file short
    options |= {"mininterval": interval, "delay": 0 if options.get("leave", True) else interval}
    return tqdm(desc=title, total=total, unit=unit, disable=not devices.is_writer(), **options)


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """Turns the first Ctrl-C or SIGTERM into an event. A second one interrupts at once."""
    requested = threading.Event()

    def request(*_: object) -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    previous = {number: signal.signal(number, request) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
