"""From synthetic shapes to a meta-trained model, with no download: ./run.sh demo"""

from pathlib import Path

from absl import flags
from ml_collections import config_flags

from data_prep import synthetic
from data_prep.errors import run_command
from maml_pointnet import launch

FLAGS = flags.FLAGS


def main(arguments: list[str]) -> None:
    config, workdir = FLAGS.config, Path(FLAGS.workdir)
    if not Path(config.data).exists():
        synthetic.prepare(Path(config.data))
    launch.start_jax(config.meta_batch)

    from maml_pointnet.reporting.curves import plot_learning_curves
    from maml_pointnet.reporting.evaluation import evaluate
    from maml_pointnet.reporting.metrics import Score
    from maml_pointnet.training import metrics_log
    from maml_pointnet.training.run import train
    from maml_pointnet.training.run_folder import RunFolder

    after = train(config, workdir, launch.cache_folder())
    before = evaluate(workdir, checkpoint="initial")
    episodes = config.evaluation.validation_episodes
    start = evaluate(workdir, checkpoint="initial", part="validation", episodes=episodes)
    lines = [
        {"step": 0, "validation_accuracy": start["accuracy"], "validation_ci95": start["ci95"]},
        *metrics_log.read(RunFolder(workdir).metrics),
    ]
    shapes = "synthetic shapes" if after["data"]["synthetic"] else config.data
    title = f"{config.n_way}-way {config.k_shot}-shot MAML on {shapes}"
    plot_learning_curves(lines, title, workdir / "learning_curves.png")

    print(f"{title}: {after['episodes']} episodes of {len(after['classes'])} held-out classes")
    for moment, results in (("before", before), ("after", after)):
        print(f"accuracy {moment} meta-training: {Score(results['accuracy'], results['ci95'])}")
    print(f"learning curves: {workdir / 'learning_curves.png'}")


if __name__ == "__main__":
    launch.use_huge_pages()
    config_flags.DEFINE_config_file("config", "configs/demo.py", "The demo's settings.")
    flags.DEFINE_string("workdir", "runs/demo", "The run folder.")
    run_command(main)
