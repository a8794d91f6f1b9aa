"""A narrow PointNet without T-nets on synthetic shapes: ./run.sh demo"""

from ml_collections import ConfigDict

from maml_pointnet.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.data = "data/demo.h5"
    config.num_points = 128
    config.steps = 2000
    config.meta_lr = 2e-3
    config.eval_every = 200
    config.model.update(stem=(32,), trunk=(64, 256), head=(128,), tnets=False)
    return config
