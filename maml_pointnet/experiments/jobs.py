"""Runs commands side by side, each on a free GPU or on its share of the cores."""

import asyncio
import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Job(NamedTuple):
    name: str
    commands: list[list[str]]  # each runs if the one before succeeded
    log: Path


class Slot(NamedTuple):
    """Where one job at a time runs."""

    gpu: str | None = None
    cores: list[int] | None = None


def run_jobs(jobs: list[Job], gpus: int, at_once: int = 1) -> dict[str, str]:
    """Runs the jobs, and says why any failed. A signal lets the running ones save, then raises."""
    try:
        return asyncio.run(_run_all(iter(jobs), _slots(gpus, at_once)))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def _slots(gpus: int, at_once: int) -> list[Slot]:
    if gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else list(map(str, range(gpus)))
        return [Slot(gpu=name) for name in names[:gpus]] * at_once
    if not hasattr(os, "sched_setaffinity"):
        return [Slot()] * at_once
    # A run that has cores of its own never waits for a task that another run holds up.
    cores = sorted(os.sched_getaffinity(0))
    return [Slot(cores=cores[index % len(cores) :: at_once]) for index in range(at_once)]


def duration(seconds: float) -> str:
    for unit, size, limit in (("s", 1, 90), ("min", 60, 120), ("hours", 3600, 48)):
        if seconds < size * limit:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds / 86400:.0f} days"


async def _run_all(waiting: Iterator[Job], slots: list[Slot]) -> dict[str, str]:
    failures = {}

    async def work(slot: Slot) -> None:
        for job in waiting:
            start, place = time.monotonic(), f" on GPU {slot.gpu}" if slot.gpu else ""
            print(f"{job.name}: started{place}; its log is {job.log}", file=sys.stderr)
            if reason := await _run(job, slot):
                failures[job.name] = reason
            took = f"took {duration(time.monotonic() - start)}"
            print(f"{job.name}: {f'failed: {reason}' if reason else took}", file=sys.stderr)

    task = asyncio.current_task()
    assert task
    # Windows has no such handlers, and there asyncio itself answers Ctrl-C.
    for number in () if os.name == "nt" else (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with asyncio.TaskGroup() as group:
        for slot in slots:
            group.create_task(work(slot))
    return failures


async def _run(job: Job, slot: Slot) -> str | None:
    environment = os.environ | ({"CUDA_VISIBLE_DEVICES": slot.gpu} if slot.gpu else {})
    for command in job.commands:
        try:
            job.log.parent.mkdir(parents=True, exist_ok=True)
            with job.log.open("ab") as log:
                # In its own session it hears of Ctrl-C once, from us; twice would skip its save.
                process = await asyncio.create_subprocess_exec(
                    *command, stdout=log, stderr=log, env=environment, start_new_session=True
                )
            if slot.cores:  # long before it has imported JAX, which counts them
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(process.pid, slot.cores)
        except OSError as error:
            return str(error)
        try:
            status = await process.wait()
        except asyncio.CancelledError:
            process.terminate()
            await process.wait()
            raise
        if status < 0:
            return f"{signal.strsignal(-status)}. It may have run out of memory."
        if status:
            lines = job.log.read_text(errors="replace").strip().splitlines()
            return lines[-1].removeprefix("error: ") if lines else f"exit status {status}"
    return None
