"""Trains a model.

    maml-pointnet train --config=configs/n3k3.py

Change any setting with --config.KEY=VALUE. The same command resumes a stopped run.
"""

import re
import shlex
import sys
from pathlib import Path

from absl import flags
from ml_collections import config_flags

from data_prep.errors import UserError, run_command
from maml_pointnet import config as configs
from maml_pointnet.runtime import cache, launch, plugins

FLAGS = flags.FLAGS


def define_flags() -> None:
    config_flags.DEFINE_config_file("config", None, "A config file, such as configs/n3k3.py.")
    flags.mark_flag_as_required("config")
    flags.DEFINE_string("workdir", None, "The run folder. Default: runs/<config name>.")
    flags.DEFINE_string("coordinator", None, "To train on several hosts: host 0's ADDRESS:PORT.")
    flags.DEFINE_integer("hosts", 1, "How many hosts share the run.", 1)
    flags.DEFINE_integer("host_index", 0, "Which of them this is.", 0)


def with_shipped_config(arguments: list[str]) -> list[str]:
    """Points `configs/NAME.py` at the installed copy, where this folder has no such file."""

    def resolve(argument: str) -> str:
        match = re.fullmatch(r"(--config=)?((?:\./)?configs/(\w+)\.py)", argument)
        if not match or Path(match[2]).exists():
            return argument
        shipped = configs.shipped_file(match[3])
        return f"{match[1] or ''}{shipped}" if shipped.exists() else argument

    return list(map(resolve, arguments))


def main() -> None:
    if (FLAGS.hosts > 1) != bool(FLAGS.coordinator) or FLAGS.host_index >= FLAGS.hosts:
        raise UserError("several hosts need --coordinator, --hosts, and a --host_index below it.")
    configs.check(FLAGS.config)
    name = Path(config_flags.get_config_filename(FLAGS["config"])).stem
    workdir = Path(FLAGS.workdir or Path("runs", name)).expanduser()
    launch.start_jax(FLAGS.config.meta_batch, FLAGS.coordinator, FLAGS.hosts, FLAGS.host_index)

    from maml_pointnet.evaluation.results import summary
    from maml_pointnet.training.loop import train

    results = train(FLAGS.config, workdir, cache.folder())
    if FLAGS.host_index == 0:
        data = " --data=FILE" if results["accuracy"] is None else ""
        print(summary(results))
        outside = (key for key in ("method", "backbone") if plugins.is_outside(FLAGS.config[key]))
        again = [f"--workdir={workdir}", *(f"--config.{k}={FLAGS.config[k]}" for k in outside)]
        print(f"maml-pointnet evaluate {shlex.join(again)}{data}")


if __name__ == "__main__":
    launch.use_huge_pages()
    sys.argv = with_shipped_config(sys.argv)
    run_command(main, define_flags, configs.described)
