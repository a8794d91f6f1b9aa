"""Writes a run's model as one file.

maml-pointnet export --workdir=runs/scans --out=model.npz
"""

from pathlib import Path

from absl import flags

from data_prep.errors import run_command
from maml_pointnet.runtime import plugins

FLAGS = flags.FLAGS


def main() -> None:
    plugins.import_flagged()

    from maml_pointnet.runs import model

    workdir = Path(FLAGS.workdir).expanduser()
    out = model.MODEL_FILE.check(FLAGS.out, [workdir])
    trained = model.load(workdir, FLAGS.checkpoint)
    trained.save(out)
    print(f"wrote {trained.name}, step {trained.step}, to {out}")


if __name__ == "__main__":
    flags.DEFINE_string("workdir", None, "The run folder.", required=True)
    flags.DEFINE_string("out", None, "The file to write.", required=True)
    flags.DEFINE_enum("checkpoint", "best", ["best", "latest"], "Which parameters.")
    run_command(main, plugins.define_flags)
