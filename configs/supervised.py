"""The tutorial's ordinary classifier: maml-pointnet train --config=configs/supervised.py

docs/supervised.md has the recipe and its results.
"""

from ml_collections import ConfigDict

from maml_pointnet.config import defaults

QUICK = {"steps": 600, "cycle.steps": 600, "eval_every": 300}
QUICK_SHAPENET = {"steps": 200, "cycle.steps": 200, "eval_every": 100}


def get_config() -> ConfigDict:
    config = defaults()
    config.method = "supervised"
    config.split = "official"
    config.backbone = "hybrid"
    config.num_points = 1024
    config.local.training_points = 384
    config.model.dropout = 0.4
    config.augment.update(heading=True, noise=0.005, stretch=0.08)
    config.supervised.update(class_weights=0.5, focus=1.0, smoothing=0.2)

    config.steps = 4000
    config.meta_batch = 2
    config.meta_lr = 6e-3
    config.cycle.update(steps=2000, decay=0.5)
    config.weight_decay = 0.05
    config.eval_every = config.checkpoint_every = 1000
    return config
