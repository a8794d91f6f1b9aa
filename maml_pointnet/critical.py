"""Draws clouds' critical points: python -m maml_pointnet.critical [--workdir=DIR] PATH...

They are the points that win a channel of one of the model's poolings, and so decide its answer.
"""

from absl import flags

from data_prep.errors import run_command
from maml_pointnet import predict
from maml_pointnet.plots.gallery import PICTURE


def main(*scans: str) -> None:
    out, inputs = PICTURE.check(flags.FLAGS.out), predict.start(scans)

    from maml_pointnet.prediction.scans import draw_critical_points

    draw_critical_points(*inputs, out)


if __name__ == "__main__":
    predict.define_classifier_flags()
    flags.DEFINE_string("out", "critical.png", "The picture to write: .png, .jpg, .pdf or .svg.")
    run_command(main)
