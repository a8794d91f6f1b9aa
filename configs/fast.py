"""Pre-training, then Proto-MAML: maml-pointnet train --config=configs/fast.py

It takes under three minutes on two CPU cores. docs/accuracy.md has the recipe and its results.
"""

from ml_collections import ConfigDict

from maml_pointnet.config import defaults

QUICK = {}  # short enough as it is


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "proto_maml"
    config.backbone = "local"
    config.num_points = 1024
    config.augment.update(stretch=0.4, noise=0.02, thin=0.75, cut=0.1)

    config.steps = 860
    config.pretrain.steps = config.get_oneway_ref("steps") * 800 // 860  # follows steps
    config.meta_batch = 2
    config.meta_lr = 0.01
    config.inner_steps = 5
    config.inner_lr = 2.0

    config.eval_every = config.checkpoint_every = 1000
    config.evaluation.validation_episodes = 600
    return config
