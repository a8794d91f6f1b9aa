"""Draws clouds' critical points: python -m maml_pointnet.critical [--workdir=DIR] PATH...

They are the points that win a channel of one of the model's poolings, and so decide its answer.
"""

from pathlib import Path

from absl import flags

from data_prep.errors import UserError, run_command
from data_prep.sampling import UP_AXES
from maml_pointnet import launch
from maml_pointnet.predict import picture_path

FLAGS = flags.FLAGS


def main(*files: str) -> None:
    if not files:
        raise UserError("there is nothing to draw. Name scans, or folders of them.")
    out = picture_path("--out", FLAGS.out)
    launch.start_jax(tasks=1)

    from maml_pointnet.prediction.winners import draw_critical_points

    support = FLAGS.support and Path(FLAGS.support).expanduser()
    paths = [Path(file).expanduser() for file in files]
    draw_critical_points(FLAGS.workdir, FLAGS.up, support, paths, out)


if __name__ == "__main__":
    flags.DEFINE_string("workdir", None, "A run folder or model file. Default: the bundled model.")
    flags.DEFINE_alias("model", "workdir")
    flags.DEFINE_string("support", None, "Class folders, for a model whose network adapts to them.")
    flags.DEFINE_enum("up", "z", UP_AXES, "The axis that points up in all the files.")
    flags.DEFINE_string("out", "critical.png", "The picture to write: .png, .jpg, .pdf or .svg.")
    run_command(main)
