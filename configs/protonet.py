"""ProtoNet on PointNet: python -m maml_pointnet.train --config=configs/protonet.py

docs/sweep.md says how the settings were chosen.
"""

from ml_collections import ConfigDict

from maml_pointnet.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "proto_maml"
    config.inner_steps = 0
    config.whitening.update(rank=0, clouds=1024, points=2500)
    config.n_way = 5
    config.num_points = 1024
    config.augment.update(heading=True, stretch=0.2)

    config.pretrain.update(loss="episodes", lr=0.003, scale=8.0)
    config.steps = 4000
    config.pretrain.steps = config.get_oneway_ref("steps")  # every step trains the backbone
    config.meta_batch = 2
    config.eval_every = config.checkpoint_every = 500
    return config
