"""Untrained features: maml-pointnet train --config=configs/untrained.py

Each query takes the nearest class mean of a random PointNet's features.
"""

from ml_collections import ConfigDict

from maml_pointnet.config import SAME_POINTS, defaults

QUICK = {"num_points": 128}
COMPARE = SAME_POINTS


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "protonet"
    config.steps = 0
    config.inner_steps = 0
    config.whitening.update(rank=0, clouds=1024, points=2500)
    config.num_points = 1024
    config.model.tnets = False  # untrained, they are the identity
    return config
