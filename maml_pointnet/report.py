"""Writes one page from the runs in a folder.

    maml-pointnet report runs/ --out=report.html

The tables, as Markdown and CSV, and Figure 1 go beside the page, in files that share its name.
"""

from pathlib import Path

from absl import flags

from data_prep.errors import UserError, run_command
from maml_pointnet.runtime import launch, plugins

FLAGS = flags.FLAGS


def main(*folders: str) -> None:
    if len(folders) != 1:
        raise UserError("name one folder that holds runs, such as runs/.")
    launch.start_jax(tasks=1)
    plugins.import_flagged()

    from maml_pointnet.experiments.page import write_report

    print(*write_report(Path(folders[0]).expanduser(), Path(FLAGS.out)), sep="\n")


if __name__ == "__main__":
    flags.DEFINE_string("out", "report.html", "The page to write.")
    run_command(main, plugins.define_flags)
