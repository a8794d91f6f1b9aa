"""The bundled model's recipe, configs/scans.py, shrunk."""

import numpy as np

from maml_pointnet.evaluation.stored import evaluate
from maml_pointnet.methods import cue_head
from tests.commands import arrays, metrics, results

SETTINGS = "num_points=64 k_shot=2 steps=90 pretrain.steps=60 pretrain.batch=16 log_every=10"
SETTINGS += " local.radii=(0.2,) local.hidden=16 local.features=48 local.spreads=8 local.posed=32"
SETTINGS += " local.training_points=32 whitening.rank=16 whitening.clouds=256 meta_batch=1"
SETTINGS += " cue_maml.bank=96 cue_maml.views=0 cue_maml.tasks=1 inner_steps=1"
SETTINGS += " evaluation.validation_episodes=60 evaluation.test_episodes=60"


def test_both_stages_learn_and_shapes_are_recognised_in_any_pose(project, tmp_path):
    flags = [f"--config.{setting}" for setting in SETTINGS.split()]
    project.train(f"--workdir={tmp_path}", *flags, config=project.source / "configs" / "scans")

    loss = {line["step"]: line["loss"] for line in metrics(tmp_path)}
    assert loss[60] < 0.9 * loss[10]
    rates = arrays(tmp_path)["params/head/rates/gates"]
    assert np.all(rates != cue_head.initial_params()["rates"]["gates"])
    assert results(tmp_path)["accuracy"] > 0.8
    assert evaluate(tmp_path, perturb="pose")["accuracy"] > 0.7
