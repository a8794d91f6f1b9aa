"""Labels scans from a few examples of each class, and prints CSV.

    maml-pointnet predict --support=examples/ scans/ --report=check.html
    maml-pointnet predict --model=parts.npz --scene frame.ply

examples/ has a folder for each class, and parts.npz comes from `maml-pointnet fit`. Each further
argument is a scan, a folder or archive of scans, or - to read such paths from standard input.
"""

from absl import flags

from data_prep.errors import UserError, run_command
from maml_pointnet import classifier_flags
from maml_pointnet.plots.gallery import PICTURE

FLAGS = flags.FLAGS


def define_flags() -> None:
    classifier_flags.define_support()
    classifier_flags.define(
        *("unknown", "size", "up", "support_up", "support_scene", "columns"),
        model="A saved classifier, run folder or model file. Default: the bundled model.",
    )
    flags.DEFINE_bool("scene", False, "The scans show a table or ground: label each object on it.")
    flags.DEFINE_bool("apart", False, "In a scene no objects touch, so only gaps separate them.")
    flags.DEFINE_string("ply", None, "Write scenes, coloured by label, to this folder or PLY file.")
    flags.DEFINE_string("report", None, "Write an HTML page on which to check the answers.")
    flags.DEFINE_string("plot", None, "Draw the examples and the predictions into this picture.")
    flags.DEFINE_bool("familiarity", False, "Add a column that is 0 for a scan unlike every class.")


def main(*scans: str) -> None:
    if not scans:
        raise UserError("there is nothing to read. Name scans, or folders of them.")
    if (FLAGS.apart or FLAGS.ply) and not FLAGS.scene:
        raise UserError("--apart and --ply are for scenes. Add --scene.")
    plot = FLAGS.plot and PICTURE.check(FLAGS.plot)
    support, report, ply = map(classifier_flags.path, ("support", "report", "ply"))
    settings = classifier_flags.start()

    from maml_pointnet.prediction.scans import Options, classify_scans

    options = Options(FLAGS.scene, not FLAGS.apart, FLAGS.familiarity, plot, report, ply)
    classify_scans(settings, support, scans, options)


if __name__ == "__main__":
    run_command(main, define_flags)
