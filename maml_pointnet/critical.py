"""Draws clouds' critical points: python -m maml_pointnet.critical [--workdir=DIR] PATH...

They are the points that win a channel of one of the model's poolings, and so decide its answer.
"""

from pathlib import Path

from absl import flags

from data_prep.errors import UserError, run_command
from maml_pointnet import classifier_flags, launch
from maml_pointnet.pictures import PICTURE

FLAGS = flags.FLAGS


def main(*files: str) -> None:
    if not files:
        raise UserError("there is nothing to draw. Name scans, or folders of them.")
    out = PICTURE.check(FLAGS.out)
    launch.start_jax(tasks=1)

    from maml_pointnet.prediction.winners import draw_critical_points

    support = FLAGS.support and Path(FLAGS.support).expanduser()
    paths = [Path(file).expanduser() for file in files]
    draw_critical_points(classifier_flags.classifier(), support, paths, out)


if __name__ == "__main__":
    classifier_flags.define()
    flags.DEFINE_string("out", "critical.png", "The picture to write: .png, .jpg, .pdf or .svg.")
    run_command(main)
