"""Runs each contender in a process of its own, and notes its peak memory."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

# A child's peak counts from its parent's size at the fork, so a small launcher starts it.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit("killed, most likely for lack of memory" if status == -9 else status)
"""


class Failed(Exception):
    """A process gave no figure. The message says why."""


class Finished(NamedTuple):
    peak_bytes: int
    last_line: str

    def figures(self) -> dict[str, Any]:
        """The JSON that the process printed, and its peak resident memory."""
        return {"peak_bytes": self.peak_bytes} | json.loads(self.last_line)


def run(
    module: str,
    *arguments: object,
    env: dict[str, str] | None = None,
    timeout: float | None = None,
    source: Path | None = None,
) -> Finished:
    """`source` is another checkout of this project, whose own code then runs."""
    if timeout is not None and timeout <= 0:
        raise Failed("out of time")
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(
        command,
        cwd=source or Path(__file__).parents[1],
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise Failed("out of time") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise Failed((stderr.strip() or f"exit status {process.returncode}").splitlines()[-1])
    *_, last_line, peak = ["", *stdout.splitlines()]
    unit = 1 if sys.platform == "darwin" else 1024
    return Finished(int(peak) * unit, last_line)
