"""The bundled model's recipe: maml-pointnet train --config=configs/scans.py

It takes under ten minutes on two CPU cores. docs/accuracy.md has the recipe and its results.
"""

from ml_collections import ConfigDict

from maml_pointnet.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "cue_maml"
    config.cue_maml = {"views": 12, "bank": 480, "tasks": 4}
    config.backbone = "local"
    config.num_points = 1024
    config.local.update(training_points=160, described=512, posed=192, spreads=512)
    config.augment.update(stretch=0.3, noise=0.01, thin=0.75, scan=0.35, bite=0.8)
    config.whitening.update(rank=320, clouds=4096)

    config.steps = 1800
    config.pretrain.steps = config.get_oneway_ref("steps") * 2 // 3  # follows steps
    config.meta_batch = 2
    config.meta_lr = 0.03
    config.inner_steps = 3

    config.eval_every = config.checkpoint_every = 2000
    config.evaluation.validation_episodes = 600
    return config
