"""ProtoNet on PointNet: maml-pointnet train --config=configs/protonet.py

docs/sweep.md says how the settings were chosen.
"""

from ml_collections import ConfigDict

from maml_pointnet.config import SAME_BUDGET, defaults

QUICK = {"num_points": 128, "steps": 700, "pretrain.steps": 700, "eval_every": 350}
COMPARE = SAME_BUDGET | {"pretrain.steps": SAME_BUDGET["steps"]}


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "protonet"
    config.inner_steps = 0
    config.whitening.update(rank=0, clouds=1024, points=2500)
    config.n_way = 5
    config.num_points = 1024
    config.augment.update(heading=True, stretch=0.2)

    config.pretrain.update(lr=0.003, scale=8.0)
    config.steps = 4000
    config.pretrain.steps = config.get_oneway_ref("steps")  # the length of its rate's decay
    config.meta_batch = 2
    config.eval_every = config.checkpoint_every = 500
    return config
