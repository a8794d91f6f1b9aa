"""Fine-tunes the bundled model on your own classes, in a few minutes on two CPU cores.

    maml-pointnet train --config=configs/finetune.py --config.data=data/mine.h5

Some shapes of each class are held out, and the start competes with each later step on them.
"""

from ml_collections import ConfigDict

from maml_pointnet.config import shipped


def get_config() -> ConfigDict:
    config = shipped("scans")
    config.init_from = "bundled"
    config.split = "official"
    config.k_shot = 1

    config.steps = 300
    config.pretrain.lr = 0.005
    config.meta_lr = 0.005
    config.cue_maml.bank = 96
    config.whitening.clouds = 2048
    config.eval_every = config.checkpoint_every = 200
    return config
