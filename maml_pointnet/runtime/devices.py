"""The devices of every host, as one mesh over which tasks are divided."""

import collections
import functools
import itertools
import platform
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from data_prep.parallel import available_cores

AXIS = "tasks"

# About 4 GB of activations in a second-order step.
_ACCELERATOR_POINTS = 250_000
_ACCELERATOR_STEPS = 50
_MOST_THREADS = 8  # beyond which Python's own share of the work is the limit


@functools.cache
def mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), (AXIS,))


def everywhere() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec())


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def is_writer() -> bool:
    """Says whether this is the one process that writes files and messages."""
    return jax.process_index() == 0


def describe() -> str:
    hosts, kind = jax.process_count(), jax.devices()[0].device_kind
    return f"{mesh().size} × {kind}" + (f" on {hosts} hosts" if hosts > 1 else "")


def hardware() -> str:
    """Names the processor or the accelerators, so that a reader can judge a time."""
    if not is_cpu():
        return describe()
    info = Path("/proc/cpuinfo")
    name = info.exists() and re.search(r"^model name\s*: (.*)", info.read_text(), re.M)
    cores = available_cores() * jax.process_count()
    return f"{cores} CPU core{'s' * (cores > 1)} ({name[1] if name else platform.machine()})"


def tasks_at_once(points_per_task: int) -> int:
    """Says how many tasks a device batches: one on a CPU, whose cache a task already fills."""
    return 1 if is_cpu() else max(1, _ACCELERATOR_POINTS // points_per_task)


def steps_at_once() -> int:
    """Says how many steps to dispatch together, as an accelerator's are too short alone."""
    return 1 if is_cpu() else _ACCELERATOR_STEPS


def replicate(tree: Any) -> Any:
    """Puts host arrays, which every host must hold alike, on every device."""

    def place(value: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback(value.shape, everywhere(), lambda _: value)

    return jax.tree.map(lambda value: place(np.asarray(value)), tree)


def copy_to_host(tree: Any) -> Any:
    """Copies arrays out, so that they outlive the next step, which overwrites the devices'."""
    return jax.tree.map(lambda value: np.array(value.addressable_data(0)), tree)


def fetch_late(results: Iterable[Any]) -> Iterator[Any]:
    """Fetches each result to the host: on an accelerator, once the next is queued."""
    # On a CPU, queued work would only compete with the host and put off an answer to Ctrl-C.
    if not is_cpu():
        results = (item for item, _ in itertools.pairwise(itertools.chain(results, [None])))
    return map(jax.device_get, results)


def side_by_side(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Maps `work` in order, on a few threads, and fetches its results to the host.

    One small program on each core is faster than all cores on each program.
    """

    def fetched(item: Any) -> Any:
        return jax.device_get(work(item))

    items, threads = iter(items), min(available_cores() + 1, _MOST_THREADS)
    yield from map(fetched, itertools.islice(items, 1))  # so that only one thread compiles
    with futures.ThreadPoolExecutor(threads) as pool:
        pending = collections.deque[futures.Future]()
        for item in items:
            pending.append(pool.submit(fetched, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def from_all_hosts(value: int) -> list[int]:
    """Gathers every host's `value`. All hosts must call this together."""
    if jax.process_count() == 1:
        return [value]
    return multihost_utils.process_allgather(np.uint32(value)).tolist()
