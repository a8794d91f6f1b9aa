"""Draws the points that decide each scan's answer.

    maml-pointnet critical scans/ --out=critical.png

These critical points are those that win a channel of one of the model's poolings.
"""

from absl import flags

from data_prep.errors import UserError, run_command
from maml_pointnet import classifier_flags
from maml_pointnet.plots.gallery import PICTURE


def define_flags() -> None:
    classifier_flags.define_support()
    classifier_flags.define("model", "size", "up", "support_up", "columns")
    flags.DEFINE_string("out", "critical.png", "The picture to write: .png, .jpg, .pdf or .svg.")


def main(*scans: str) -> None:
    if not scans:
        raise UserError("there is nothing to read. Name scans, or folders of them.")
    out, settings = PICTURE.check(flags.FLAGS.out), classifier_flags.start()

    from maml_pointnet.prediction.scans import draw_critical_points

    draw_critical_points(settings, classifier_flags.path("support"), scans, out)


if __name__ == "__main__":
    run_command(main, define_flags)
