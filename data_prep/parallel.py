"""An ordered map over worker processes, in bounded memory."""

import collections
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from data_prep.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_BATCH = 16
_BATCHES_IN_FLIGHT = 4  # for each worker


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Generator[Result, None, None]:
    """Like `map`. Unlike `Executor.map`, it lets no results pile up behind a slow consumer."""
    workers = min(workers, len(items))
    if workers <= 1:
        yield from map(function, items)
        return
    window = workers * _BATCHES_IN_FLIGHT
    size = max(1, min(_MAX_BATCH, len(items) // window))
    # Forked workers would share the position in an open zip archive.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    pending: collections.deque[Future[list[Result]]] = collections.deque()
    try:
        for start in range(0, len(items), size):
            pending.append(pool.submit(_map_batch, function, items[start : start + size]))
            if len(pending) == window:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    except BrokenProcessPool as error:
        raise UserError(
            "a worker process died, most likely for lack of memory. Try --workers=1."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _map_batch(function: Callable[[Item], Result], batch: Sequence[Item]) -> list[Result]:
    return [function(item) for item in batch]


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A worker would wait for ever on a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
