"""Runs a sweep: any missing data, each run as a process on a free device, and the report."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet.experiments.estimate import estimate
from maml_pointnet.experiments.plan import Plan, Work


class Job(NamedTuple):
    name: str
    commands: list[list[str]]  # each runs if the one before succeeded
    log: Path


def sweep(plan: Plan, sources: dict[str, str | None], only_plan: bool = False) -> None:
    """Does what is left of `plan`. `sources` has each data set's copy, or None to download it."""
    paths = {"modelnet40": plan.data, "shapenet": plan.transfer}
    missing = {name: path for name, path in paths.items() if not path.exists()}
    for name, path in missing.items():
        if not sources[name] and path.name != f"{name}.h5":
            raise UserError(f"{path} does not exist. Prepare it, or name its source with --{name}.")
    for name, path in paths.items():
        if name in missing:
            print(f"First, prepare {path} from {sources[name] or 'a download'}.")
        elif sources[name]:
            print(f"{path} is already prepared. Remove it to prepare it again from --{name}.")
    gpus = _show_plan(plan, list(plan.remaining()))
    if only_plan:
        return

    failures = {}
    for name, path in missing.items():
        source = [f"--source={sources[name]}"] if sources[name] else []
        command = _command(f"data_prep.{name}", f"--out={path}", *source)
        if subprocess.run(command, stdout=sys.stderr).returncode:
            failures[str(path)] = f"it could not be prepared. Pass a copy as --{name}=PATH."
            if path == plan.data:
                raise UserError(f"{path}: {failures[str(path)]}")
    work = list(plan.remaining())
    failures |= {item.run.name: item.conflict for item in work if item.conflict}
    try:
        failures |= run_jobs([_job(plan, item) for item in work if not item.conflict], gpus)
    except KeyboardInterrupt:
        print("Stopped. The same command resumes the sweep.", file=sys.stderr)
        raise
    out = f"--out={plan.workdir / 'report.html'}"
    if subprocess.run(_command("maml_pointnet.report", out, "--", str(plan.workdir))).returncode:
        failures["the report"] = "its message is above."
    if failures:
        lines = "".join(f"\n  {name}: {reason}" for name, reason in failures.items())
        raise UserError(f"these failed, and the same command tries them again:{lines}")


def _show_plan(plan: Plan, work: list[Work]) -> int:
    """Prints the plan, and returns how many GPUs there are."""
    conflicts = {item.run.name: item.conflict for item in work if item.conflict}
    for name, conflict in conflicts.items():
        print(f"{name} cannot run: {conflict}")
    work = [item for item in work if not item.conflict]
    print(f"{len(work)} of {len(plan.runs)} runs to do, in {plan.workdir}", flush=True)
    if not work:
        return 0
    print("Timing each network on this machine...", file=sys.stderr)
    timing = estimate(work)
    seconds = {item.run.name: time for item, time in zip(work, timing.seconds, strict=True)}
    print(f"{'run':<26}{'steps':>9}{'points':>8}{'time left':>11}")
    for name, _, _, config in plan.runs:
        left = _duration(seconds[name]) if name in seconds else "done"
        left = "cannot run" if name in conflicts else left
        print(f"{name:<26}{config.steps:>9,}{config.num_points:>8,}{left:>11}")
    hardware = f"{timing.gpus} GPUs, each {timing.hardware}" if timing.gpus > 1 else timing.hardware
    print(f"In all, about {_duration(timing.total())} on {hardware}.")
    if not plan.quick and timing.total() > 86400:
        print("For a shortened sweep, press Ctrl-C and run ./run.sh quick")
    sys.stdout.flush()
    return timing.gpus


def _job(plan: Plan, work: Work) -> Job:
    run, commands = work.run, []
    workdir = f"--workdir={plan.workdir / run.name}"
    if work.step is not None:
        changes = (f"--config.{key}={value}" for key, value in run.changes.items())
        file = f"--config={configs.shipped_file(run.file)}"
        commands.append(_command("maml_pointnet.train", file, workdir, *changes))
    if work.evaluations:
        transfer = [f"--data={plan.transfer}"] if plan.transfer.exists() else []
        commands.append(_command("maml_pointnet.evaluate", workdir, "--for_report", *transfer))
    return Job(run.name, commands, Path(plan.workdir, "logs", f"{run.name}.log"))


def _command(module: str, *flags: str) -> list[str]:
    return [sys.executable, "-m", module, *flags]


def run_jobs(jobs: list[Job], gpus: int) -> dict[str, str]:
    """Runs the jobs, and says why any failed. A signal lets the running ones save, then raises."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else list(map(str, range(gpus)))
    slots = [{"CUDA_VISIBLE_DEVICES": name} for name in names[:gpus]] or [{}]
    try:
        return asyncio.run(_run_all(iter(jobs), slots))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def _duration(seconds: float) -> str:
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
            took = f"took {_duration(time.monotonic() - start)}"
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
