"""Measures a trained model.

    maml-pointnet evaluate --workdir=runs/n3k3

With no other flag it repeats the run's meta-test. With --data alone it measures the bundled model.
"""

import shlex
from pathlib import Path
from typing import Any

from absl import flags

from data_prep.errors import UserError, run_command
from maml_pointnet.config import SIZE_HELP, SIZES
from maml_pointnet.runtime import launch, plugins

FLAGS = flags.FLAGS
_SETTINGS = {
    "n_way": "Classes in an episode.",
    "k_shot": "Support shapes of each class.",
    "n_query": "Queries of each class.",
    "num_points": "Points of each cloud.",
    "inner_steps": "Gradient steps on the support set.",
    "episodes": "How many episodes.",
    "seed": "Fixes the episodes.",
}
_EPISODE_FILES = ("save_episodes", "load_episodes")
_OPTIONS = (
    "checkpoint",
    "part",
    "protocol",
    "unseen",
    "perturb",
    "size",
    *_SETTINGS,
    *_EPISODE_FILES,
)
_MOST_CPU_DEVICES = 8


def define_flags() -> None:
    flags.DEFINE_string("workdir", None, "A run folder or model file. Default: the bundled model.")
    flags.DEFINE_alias("model", "workdir")
    flags.DEFINE_string("data", None, "Evaluate on all classes of this HDF5 file instead.")
    flags.DEFINE_enum("checkpoint", "best", ["best", "latest", "initial"], "Which parameters.")
    flags.DEFINE_enum("part", "test", ["test", "validation"], "Which part of the run's split.")
    protocols = ["random", "disjoint", "one_support", "classes"]
    flags.DEFINE_enum("protocol", None, protocols, "How to choose episodes. Default: the run's.")
    flags.DEFINE_bool("for_report", False, "Store all that the report shows in the run folder.")
    flags.DEFINE_bool("unseen", False, "Leave out the classes that the model was trained on.")
    perturbations = ["heading", "noise", "half", "pose", "size"]
    flags.DEFINE_enum("perturb", None, perturbations, "Change every cloud first.")
    flags.DEFINE_enum("size", "auto", SIZES, SIZE_HELP)
    flags.DEFINE_string("out", None, "Also write the results to this JSON file.")
    flags.DEFINE_string("save_episodes", None, "Write the episodes' shapes to this JSON file.")
    flags.DEFINE_string("load_episodes", None, "Take the episodes from such a file.")
    plugins.define_flags()
    for name, text in _SETTINGS.items():
        flags.DEFINE_integer(name, None, f"{text} Default: the model's.")


def main() -> None:
    source, data = (path and Path(path).expanduser() for path in (FLAGS.workdir, FLAGS.data))
    if FLAGS.for_report and (not source or any(FLAGS[name].present for name in (*_OPTIONS, "out"))):
        raise UserError("--for_report takes a --workdir, and at most a --data to transfer to.")
    launch.start_jax(_MOST_CPU_DEVICES)
    plugins.import_flagged()

    from maml_pointnet.evaluation.episode_files import EPISODES_FILE
    from maml_pointnet.evaluation.results import RESULTS_FILE, summary
    from maml_pointnet.evaluation.stored import evaluate
    from maml_pointnet.experiments import paper
    from maml_pointnet.runs.files import write_json
    from maml_pointnet.runtime import devices, progress

    out = FLAGS.out and RESULTS_FILE.check(FLAGS.out, [source, data])
    progress.say(f"Evaluating on {devices.describe()}")
    if FLAGS.for_report:
        paper.complete(source, data)
        print(f"maml-pointnet report {shlex.quote(str(source))}")
        return
    options: dict[str, Any] = {name: FLAGS[name].value for name in _OPTIONS}
    if loaded := FLAGS.load_episodes:
        options["load_episodes"] = Path(loaded).expanduser()
    if FLAGS.save_episodes:
        options["save_episodes"] = EPISODES_FILE.check(FLAGS.save_episodes, [loaded])
        if out and out.resolve() == options["save_episodes"].resolve():
            raise UserError("--out and --save_episodes name one file. Choose two.")
    results = evaluate(source, data=data, **options)
    print(summary(results))
    if out:
        write_json(out, results)


if __name__ == "__main__":
    launch.use_huge_pages()
    run_command(main, define_flags)
