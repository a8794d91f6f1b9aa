"""The flags with which `predict` and `critical` set up their classifier."""

from typing import TYPE_CHECKING

from absl import flags

from data_prep.coordinates import UP_AXES
from data_prep.flag_help import COLUMNS_HELP, UP_HELP, list_under_help

if TYPE_CHECKING:
    from maml_pointnet import FewShotClassifier

FLAGS = flags.FLAGS


def define() -> None:
    flags.DEFINE_string("support", None, "The examples: a folder with a folder for each class.")
    flags.DEFINE_string("workdir", None, "A run folder or model file. Default: the bundled model.")
    flags.DEFINE_alias("model", "workdir", module_name=__name__)
    flags.DEFINE_enum("up", None, list(UP_AXES), UP_HELP)
    flags.DEFINE_enum("support_up", None, list(UP_AXES), "The examples' up axis. Default: --up.")
    flags.DEFINE_string("columns", None, COLUMNS_HELP)
    list_under_help(__name__)


def classifier() -> "FewShotClassifier":
    from maml_pointnet import FewShotClassifier

    return FewShotClassifier(
        FLAGS.workdir, FLAGS.up, support_up=FLAGS.support_up, columns=FLAGS.columns
    )
