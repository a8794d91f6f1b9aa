"""An ordered map over worker processes, in bounded memory.

Each worker has a pipe of its own, so the death of either end is an end of file at the other. The
standard pools share one pipe, and hang for ever if a worker is killed in the middle of a reply.
"""

import contextlib
import itertools
import multiprocessing
import os
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, cast

from data_prep.errors import UserError

_MAX_BATCH = 16
_BATCHES_AHEAD = 8  # for each worker, how far the work may run ahead of the oldest batch


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # Python 3.12 has no os.process_cpu_count
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Generator[Result]:
    """Like `map`. With several workers, call it from the main thread."""
    workers = min(workers, len(items))
    if workers <= 1:
        yield from map(function, items)
        return
    window = workers * _BATCHES_AHEAD
    size = max(1, min(_MAX_BATCH, len(items) // window))
    batches = list(itertools.batched(items, size))
    busy: dict[Connection, int] = {}
    done: dict[int, list[Result]] = {}
    sent = finished = 0
    try:
        with _workers(function, workers) as idle:
            while finished < len(batches):
                while idle and sent < min(len(batches), finished + window):
                    pipe = idle.pop()
                    pipe.send(batches[sent])
                    busy[pipe], sent = sent, sent + 1
                if finished in done:
                    yield from done.pop(finished)
                    finished += 1
                else:
                    pipe = cast(Connection, wait(busy)[0])
                    done[busy.pop(pipe)] = pipe.recv()
                    idle.append(pipe)
    except (EOFError, OSError) as error:
        raise UserError(
            "a worker process died, most likely for lack of memory. Try --workers=1."
        ) from error


@contextlib.contextmanager
def _workers(function: Callable[[Any], Any], count: int) -> Iterator[list[Connection]]:
    """A pipe to each of `count` processes, which end with the context."""
    context = multiprocessing.get_context("spawn")  # forks would share an open zip's position
    with contextlib.ExitStack() as stack:
        pipes = []
        # Workers inherit this, so that the parent alone answers Ctrl-C.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            for _ in range(count):
                ours, theirs = context.Pipe()
                pipes.append(stack.enter_context(ours))
                process = context.Process(target=_serve, args=(function, theirs), daemon=True)
                with theirs:
                    process.start()
                stack.callback(process.join)
                stack.callback(process.kill)
        finally:
            signal.signal(signal.SIGINT, handler)
        yield pipes


def _serve(function: Callable[[Any], Any], pipe: Connection) -> None:
    with contextlib.suppress(EOFError, ConnectionError):  # the parent is gone
        while True:
            pipe.send([function(item) for item in pipe.recv()])
