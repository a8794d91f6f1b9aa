"""Adds examples of a class, new or old, to a saved classifier.

    maml-pointnet add parts.npz washer washer.stl more_washers/

The earlier scans are not needed. The new ones are read as those were, unless a flag says otherwise.
"""

from pathlib import Path

from absl import flags

from data_prep.errors import UserError, run_command
from maml_pointnet import classifier_flags


def define_flags() -> None:
    flags.DEFINE_bool("scene", False, "Cut out the objects of any examples that are scenes.")
    classifier_flags.define(
        "columns",
        up="The axis that points up in these examples.",
        support_scene="Whether these examples are scenes.",
    )


def main(*arguments: str) -> None:
    if len(arguments) < 3:
        raise UserError("name a classifier, a class and scans, as in: add parts.npz nut nuts/")
    (path, name, *scans), reading = arguments, classifier_flags.start()
    if "up" in reading:
        reading["support_up"] = reading.pop("up")

    from maml_pointnet.prediction import editing

    editing.add(Path(path).expanduser(), name, scans, reading)


if __name__ == "__main__":
    run_command(main, define_flags)
