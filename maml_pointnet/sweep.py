"""Repeats the paper's and the tutorial's experiments.

    maml-pointnet sweep --quick

--config.KEY=VALUE changes every run. The same command resumes a stopped sweep.
"""

from pathlib import Path

from absl import flags
from ml_collections import config_flags

from data_prep.errors import run_command
from maml_pointnet import config as configs

FLAGS = flags.FLAGS


def define_flags() -> None:
    config_flags.DEFINE_config_dict("config", configs.defaults(), "Changes to every run's config.")
    flags.DEFINE_bool("quick", False, "Shorten the runs, to about an hour on two CPU cores.")
    flags.DEFINE_bool("compare", False, "Give MAML and its baselines one budget, of some hours.")
    flags.mark_bool_flags_as_mutual_exclusive(["quick", "compare"])
    flags.DEFINE_integer("jobs", 1, "How many runs share each GPU, or else the CPU.", 1)
    flags.DEFINE_list("folds", ["0"], "Which of the paper folds, 0 to 4, to train and test on.")
    flags.DEFINE_list("seeds", None, "Repeat every run with each of these, such as 0,1,2.")
    flags.DEFINE_list("only", None, "Names of runs, such as fast,n3k3. Default: all.")
    flags.DEFINE_bool("plan", False, "Print the plan and its time, and stop.")
    flags.DEFINE_string("workdir", None, "Default: runs/sweep, runs/quick or runs/compare.")
    flags.DEFINE_string("transfer", "data/shapenet.h5", "The prepared data set to transfer to.")
    flags.DEFINE_string("modelnet40", None, "Prepare missing data from this copy, not a download.")
    flags.DEFINE_string("shapenet", None, "Likewise, for the data set to transfer to.")


def main() -> None:
    from maml_pointnet.experiments.plan import Plan
    from maml_pointnet.experiments.sweep import sweep

    kind = "quick" if FLAGS.quick else "compare" if FLAGS.compare else "full"
    workdir = Path(FLAGS.workdir or Path("runs", "sweep" if kind == "full" else kind)).expanduser()
    transfer = Path(FLAGS.transfer).expanduser()
    overrides = config_flags.get_override_values(FLAGS["config"])
    plan = Plan(workdir, transfer, overrides, FLAGS.folds, FLAGS.only, kind, FLAGS.seeds)
    sources = {"modelnet40": FLAGS.modelnet40, "shapenet": FLAGS.shapenet}
    sweep(plan, sources, FLAGS.plan, FLAGS.jobs)


if __name__ == "__main__":
    run_command(main, define_flags)
