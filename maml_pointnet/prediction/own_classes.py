"""A supervised model's answers among the classes that it was trained on."""

from collections.abc import Iterable, Iterator

import numpy as np

from data_prep.errors import UserError
from data_prep.sampling import Sampling
from maml_pointnet import learner, precision
from maml_pointnet import model as models
from maml_pointnet.methods.supervised import Supervised
from maml_pointnet.prediction.classifier import Answer, Cloud, PathLike, choose, read_clouds
from maml_pointnet.prediction.engine import Engine


class OwnClasses:
    def __init__(self, source: PathLike | None, sampling: Sampling) -> None:
        model = models.load(source)
        _, method = learner.build(model.config)
        if not isinstance(method, Supervised):
            raise UserError(
                "name the examples with --support=DIR, where DIR has a folder per class."
            )
        self.model_name_ = model.name
        self._engine, self._sampling = Engine(model), sampling
        self._classify = precision.jit(method.classify)

    def answers(self, clouds: Iterable[Cloud]) -> Iterator[Answer | UserError]:
        engine = self._engine
        classes = np.array(engine.model.train_classes)
        for cloud in read_clouds(clouds, self._sampling):
            if isinstance(cloud, UserError):
                yield cloud
            else:
                logits = np.asarray(self._classify(engine.params, engine.padded(cloud)))[0]
                yield Answer(*choose(engine.model, classes, logits), np.nan, np.empty(0))
