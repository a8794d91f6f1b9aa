"""Meta-trains a small model on synthetic shapes and writes its report, with no download.

maml-pointnet demo
"""

from pathlib import Path

from absl import flags
from ml_collections import config_flags

from data_prep import synthetic
from data_prep.errors import run_command
from maml_pointnet.config import shipped_file
from maml_pointnet.runtime import cache, launch

FLAGS = flags.FLAGS


def main() -> None:
    config, workdir = FLAGS.config, Path(FLAGS.workdir)
    if not Path(config.data).exists():
        synthetic.prepare(Path(config.data))
    launch.start_jax(config.meta_batch)

    from maml_pointnet.evaluation.metrics import Score
    from maml_pointnet.evaluation.stored import evaluate
    from maml_pointnet.experiments import paper
    from maml_pointnet.experiments.page import write_report
    from maml_pointnet.training.loop import train

    after = train(config, workdir, cache.folder())
    before = evaluate(workdir, checkpoint="initial")
    other_shots = (shot for shot in paper.SHOTS if shot != config.k_shot)
    paper.complete(workdir, None, tuple(paper.EvaluationSpec(config.n_way, k) for k in other_shots))
    page, *_ = write_report(workdir, workdir / "report.html")

    shapes = "synthetic shapes" if after["data"]["synthetic"] else config.data
    title = f"{config.n_way}-way {config.k_shot}-shot MAML on {shapes}"
    print(f"{title}: {after['episodes']} episodes of {len(after['classes'])} held-out classes")
    for moment, results in (("before", before), ("after", after)):
        print(f"accuracy {moment} meta-training: {Score.read(results)}")
    print(f"report: {page}")


if __name__ == "__main__":
    launch.use_huge_pages()
    config_flags.DEFINE_config_file("config", str(shipped_file("demo")), "The demo's settings.")
    flags.DEFINE_string("workdir", "runs/demo", "The run folder.")
    run_command(main)
