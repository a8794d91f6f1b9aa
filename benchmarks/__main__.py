"""Checks our step against PyTorch's, then times both: python -m benchmarks

It uses the GPU if there is one, needs no network and no data, and prints a Markdown table.
"""

import importlib.util
import os
import platform
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

from absl import flags

from benchmarks.processes import Failed
from data_prep.errors import UserError, run_command
from maml_pointnet.runtime.tables import print_header, print_row

FLAGS = flags.FLAGS
_NEEDED = ("torch", "jax", "flax", "optax", "h5py", "ml_collections", "tensorboardX")


def main() -> None:
    if missing := [name for name in _NEEDED if not importlib.util.find_spec(name)]:
        raise UserError(
            f"{sys.executable} lacks {', '.join(missing)}. Add that to it or to PYTHONPATH, or "
            "run ./run.sh benchmark, which installs all that it needs."
        )
    from benchmarks.suite import SECTIONS, Row, Suite  # which needs those
    from data_prep.parallel import available_cores

    if unknown := {*FLAGS.only} - {*SECTIONS}:
        raise UserError(f"unexpected {min(unknown)!r}. --only takes {','.join(SECTIONS)}.")
    deadline = FLAGS.minutes and time.monotonic() + 60 * FLAGS.minutes
    suite = Suite(FLAGS.seconds, deadline, *(p and Path(p) for p in (FLAGS.meshes, FLAGS.against)))

    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("jax", "torch"))
    print(f"{available_cores()} {platform.machine()} cores, {versions}; synthetic clouds")
    print_header("what", "ours", "peer", "times as fast")
    broken = False
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache  # so that a first launch is a first launch
        for section in FLAGS.only or SECTIONS:
            try:
                if deadline and time.monotonic() > deadline - 20:
                    raise Failed("out of time")
                for row in getattr(suite, section)():
                    print_row(*row)
            except Failed as failure:
                print_row(*Row(f"rest of section {section}", str(failure)))
                broken |= section == "check" or str(failure) != "out of time"
    sys.exit(int(broken))


if __name__ == "__main__":
    flags.DEFINE_list("only", "", "The sections to run. Default: all.")
    flags.DEFINE_float("seconds", 8, "How long to repeat each timing for, after its warm-up.", 0)
    flags.DEFINE_float("minutes", None, "Stop by then, and say what was left out.", 0)
    flags.DEFINE_string("meshes", None, "A folder of real OFF meshes. Default: synthetic ones.")
    flags.DEFINE_string("against", None, "Another checkout of this project, to time beside it.")
    run_command(main)
