"""Runs a sweep: any missing data, each run as a process on a free device, and the report."""

import subprocess
import sys
from pathlib import Path

from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet.experiments.estimate import estimate
from maml_pointnet.experiments.jobs import Job, duration, run_jobs
from maml_pointnet.experiments.plan import Plan, Work


def sweep(
    plan: Plan, sources: dict[str, str | None], only_plan: bool = False, at_once: int = 1
) -> None:
    """Does what is left of `plan`, with so many runs `at_once` on each GPU, or else on the CPU.

    `sources` has each data set's copy, or None to download it.
    """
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
        jobs = [_job(plan, item) for item in work if not item.conflict]
        failures |= run_jobs(jobs, gpus, at_once)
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
    print(f"{'run':<30}{'steps':>9}{'points':>8}{'time left':>11}")
    for name, _, _, config in plan.runs:
        left = duration(seconds[name]) if name in seconds else "done"
        left = "cannot run" if name in conflicts else left
        print(f"{name:<30}{config.steps:>9,}{config.num_points:>8,}{left:>11}")
    hardware = f"{timing.gpus} GPUs, each {timing.hardware}" if timing.gpus > 1 else timing.hardware
    print(f"In all, about {duration(timing.total())} on {hardware}.")
    if plan.kind == "full" and timing.total() > 86400:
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
