"""Saves a classifier, so that the examples are read only once.

    maml-pointnet fit examples/ --out=parts.npz

examples/ has a folder for each class. The file keeps these flags for `predict` and `add`, but
`predict` still needs its own --scene.
"""

from pathlib import Path

from absl import flags

import maml_pointnet
from data_prep.errors import UserError, run_command
from maml_pointnet import classifier_flags


def define_flags() -> None:
    flags.DEFINE_string("out", None, "The file to write, such as parts.npz.")
    flags.DEFINE_bool("scene", False, "Cut out the objects of any examples that are scenes.")
    classifier_flags.define(
        "model", "unknown", "size", "up", "support_up", "support_scene", "columns"
    )


def main(*examples: str) -> None:
    if len(examples) != 1 or not (out := classifier_flags.path("out")):
        raise UserError("name one folder of examples and a file, as in: fit examples/ --out=a.npz")
    settings = classifier_flags.start()

    from maml_pointnet.prediction import editing

    editing.fit(maml_pointnet.FewShotClassifier(**settings), Path(examples[0]).expanduser(), out)


if __name__ == "__main__":
    run_command(main, define_flags)
