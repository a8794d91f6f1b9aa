"""Classifies scans from a few examples: python -m maml_pointnet.predict --support=DIR PATH...

DIR has a folder of examples for each class. A PATH is a scan, or a folder or archive of scans.
A supervised model needs no examples. The answers go to standard output as CSV.
"""

import io
import sys
from pathlib import Path
from typing import Any

from absl import flags

import maml_pointnet
from data_prep.coordinates import UP_AXES
from data_prep.errors import UserError, run_command
from data_prep.flag_help import COLUMNS_HELP, UP_HELP, list_under_help
from maml_pointnet.config import SIZE_HELP, SIZES
from maml_pointnet.plots.gallery import PICTURE
from maml_pointnet.runtime import launch

FLAGS = flags.FLAGS


def define_classifier_flags() -> None:
    flags.DEFINE_string("support", None, "The examples: a folder with a folder for each class.")
    flags.DEFINE_string("workdir", None, "A run folder or model file. Default: the bundled model.")
    flags.DEFINE_alias("model", "workdir", module_name=sys.argv[0])
    flags.DEFINE_enum("up", None, list(UP_AXES), UP_HELP)
    flags.DEFINE_enum("support_up", None, list(UP_AXES), "The examples' up axis. Default: --up.")
    flags.DEFINE_string("columns", None, COLUMNS_HELP)
    flags.DEFINE_enum("size", "auto", SIZES, SIZE_HELP)
    list_under_help(__name__)


def start(scans: tuple[str, ...]) -> tuple[Any, Path | None, list[Path]]:
    """Starts JAX, and gives the classifier, the examples' folder and the scans' paths."""
    if not scans:
        raise UserError("there is nothing to read. Name scans, or folders of them.")
    launch.start_jax(tasks=1)
    reading: dict[str, Any] = {
        name: FLAGS[name].value for name in ("up", "support_up", "columns", "size")
    }
    classifier = maml_pointnet.FewShotClassifier(FLAGS.workdir, **reading)
    support = Path(FLAGS.support).expanduser() if FLAGS.support else None
    return classifier, support, [Path(scan).expanduser() for scan in scans]


def main(*scans: str) -> None:
    plot = PICTURE.check(FLAGS.plot) if FLAGS.plot else None
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    inputs = start(scans)

    from maml_pointnet.prediction.scans import classify_scans

    if faults := classify_scans(*inputs, 4 if FLAGS.familiarity else 3, plot):
        raise UserError(f"{faults} of the inputs got no answer. Each is named above.")


if __name__ == "__main__":
    define_classifier_flags()
    flags.DEFINE_bool("familiarity", False, "Add a column that is 0 for a scan unlike every class.")
    flags.DEFINE_string("plot", None, "Draw the examples and the predictions into this picture.")
    run_command(main)
