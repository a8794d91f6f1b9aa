"""A Siamese PointNet: maml-pointnet train --config=configs/siamese.py

docs/sweep.md says how the settings were chosen.
"""

from ml_collections import ConfigDict

from maml_pointnet.config import SAME_BUDGET, defaults

QUICK = {"num_points": 128, "steps": 700, "cycle.steps": 700, "eval_every": 350}
COMPARE = SAME_BUDGET | {"cycle.steps": SAME_BUDGET["steps"]}


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "siamese"
    config.inner_steps = 0
    config.n_way = 5
    config.num_points = 1024
    config.augment.update(heading=True, stretch=0.2)

    config.steps = 4000
    config.cycle.steps = 4000
    config.meta_batch = 2
    config.meta_lr = 0.01
    config.eval_every = config.checkpoint_every = 500
    return config
