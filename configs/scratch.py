"""PointNet from scratch: maml-pointnet train --config=configs/scratch.py

Each episode trains a new network on its support set alone. docs/sweep.md has the recipe.
"""

from ml_collections import ConfigDict

from maml_pointnet.config import SAME_POINTS, defaults

QUICK = {"num_points": 128, "scratch.steps": 30}
QUICK |= {"evaluation.validation_episodes": 60, "evaluation.test_episodes": 200}
COMPARE = SAME_POINTS


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "scratch"
    config.steps = 0
    config.inner_steps = 0
    config.scratch.update(steps=60, lr=1e-3)
    config.num_points = 1024
    config.model.tnets = False
    config.augment.update(stretch=0.2, noise=0.01)
    return config
