"""Classifies scans from a few examples: python -m maml_pointnet.predict --support=DIR PATH...

DIR has a folder of examples for each class. A PATH is a scan, or a folder or archive of scans.
A supervised model needs no examples. The answers go to standard output as CSV.
"""

import io
import sys
from pathlib import Path

from absl import flags

from data_prep.errors import UserError, run_command
from maml_pointnet import classifier_flags, launch
from maml_pointnet.pictures import PICTURE

FLAGS = flags.FLAGS


def define_flags() -> None:
    classifier_flags.define()
    flags.DEFINE_bool("familiarity", False, "Add a column that is 0 for a scan unlike every class.")
    flags.DEFINE_string("plot", None, "Draw the examples and the predictions into this picture.")


def main(*arguments: str) -> None:
    if not FLAGS.support and (FLAGS.familiarity or not FLAGS.workdir):
        raise UserError("name the examples with --support=DIR, where DIR has a folder per class.")
    if not arguments:
        raise UserError("there is nothing to classify. Name scans, or folders of them.")
    plot = PICTURE.check(FLAGS.plot) if FLAGS.plot else None
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    launch.start_jax(tasks=1)

    from maml_pointnet.prediction.scans import classify_scans

    faults = classify_scans(
        classifier_flags.classifier(),
        FLAGS.support and Path(FLAGS.support).expanduser(),
        [Path(argument).expanduser() for argument in arguments],
        FLAGS.familiarity,
        plot,
    )
    if faults:
        raise UserError(f"{faults} of the inputs got no answer. Each is named above.")


if __name__ == "__main__":
    run_command(main, define_flags)
