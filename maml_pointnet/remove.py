"""Removes a class, or some of its examples, from a saved classifier.

maml-pointnet remove parts.npz washer
maml-pointnet remove parts.npz washer misfiled.ply
"""

from pathlib import Path

from data_prep.errors import UserError, run_command
from maml_pointnet.runtime import plugins


def main(*arguments: str) -> None:
    if len(arguments) < 2:
        raise UserError("name a classifier and a class, as in: remove parts.npz nut")

    plugins.import_flagged()

    from maml_pointnet.prediction import editing

    editing.remove(Path(arguments[0]).expanduser(), arguments[1], arguments[2:])


if __name__ == "__main__":
    run_command(main, plugins.define_flags)
