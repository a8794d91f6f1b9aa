"""Finds the most similar shapes in a folder or a saved classifier, and prints CSV.

    maml-pointnet search library/ part.stl --top=5

The first argument is the library. Each further one is a scan, a folder or archive of scans, or - to
read such paths from standard input. A similarity of 1 marks a duplicate, in any pose.
"""

from pathlib import Path

from absl import flags

from data_prep.errors import UserError, run_command
from maml_pointnet import classifier_flags


def define_flags() -> None:
    flags.DEFINE_integer("top", 5, "How many matches each scan gets.", 1)
    classifier_flags.define(
        *("model", "up", "columns"),
        support_up="The library's up axis. Default: --up.",
        size="Whether true size counts. With off, a scaled copy is a duplicate.",
    )


def main(*paths: str) -> None:
    if len(paths) < 2:
        raise UserError("name a library and a scan, as in: search library/ part.stl")
    settings = classifier_flags.start()

    from maml_pointnet.prediction.search import search

    search(Path(paths[0]).expanduser(), paths[1:], flags.FLAGS.top, settings)


if __name__ == "__main__":
    run_command(main, define_flags)
