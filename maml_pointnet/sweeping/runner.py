"""Runs jobs as processes, one at a time on each GPU, or one at a time on the CPU."""

import asyncio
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


def run_jobs(jobs: list[Job], gpus: int) -> dict[str, str]:
    """Why each failed job did. A signal lets the running ones save, then raises."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else list(map(str, range(gpus)))
    slots = [{"CUDA_VISIBLE_DEVICES": name} for name in names[:gpus]] or [{}]
    try:
        return asyncio.run(_run_all(iter(jobs), slots))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def duration(seconds: float) -> str:
    for unit, size, limit in (("s", 1, 90), ("min", 60, 120), ("hours", 3600, 48)):
        if seconds < size * limit:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds / 86400:.0f} days"


async def _run_all(waiting: Iterator[Job], slots: list[dict[str, str]]) -> dict[str, str]:
    failures = {}

    async def work(slot: dict[str, str]) -> None:
        for job in waiting:
            start, place = time.monotonic(), "".join(f" on GPU {gpu}" for gpu in slot.values())
            print(f"{job.name}: started{place}; its log is {job.log}", file=sys.stderr)
            if reason := await _run(job, os.environ | slot):
                failures[job.name] = reason
            outcome = (
                f"failed: {reason}" if reason else f"took {duration(time.monotonic() - start)}"
            )
            print(f"{job.name}: {outcome}", file=sys.stderr)

    whole = asyncio.current_task()
    assert whole
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, whole.cancel)
    async with asyncio.TaskGroup() as group:
        for slot in slots:
            group.create_task(work(slot))
    return failures


async def _run(job: Job, environment: dict[str, str]) -> str | None:
    for command in job.commands:
        try:
            job.log.parent.mkdir(parents=True, exist_ok=True)
            with job.log.open("ab") as log:
                # In its own session it hears of Ctrl-C once, from us; twice would skip its save.
                process = await asyncio.create_subprocess_exec(
                    *command, stdout=log, stderr=log, env=environment, start_new_session=True
                )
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
