"""Evaluates a stored model, on its run's held-out shapes or on another data set."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import UserError
from maml_pointnet.config import keeps_size
from maml_pointnet.data import augment
from maml_pointnet.data.corpus import Corpus, find
from maml_pointnet.data.episodes import AnyPool, TooFewShapes
from maml_pointnet.data.splits import distinct_shapes, split_shapes
from maml_pointnet.evaluation.evaluator import Evaluator
from maml_pointnet.evaluation.results import Results, measure, outputs
from maml_pointnet.runs import model
from maml_pointnet.runs.folder import RunFolder
from maml_pointnet.runtime import devices

_CONFIG_KEYS = {"episodes": "evaluation.test_episodes", "seed": "evaluation.seed"}
_EPISODE_SETTINGS = {"n_way", "k_shot", "n_query", "episodes"}


def evaluate(source: Path | None, *, checkpoint: str = "best", **options: Any) -> Results:
    """Measures a model once, with the options of `MetaTest.measure`."""
    return MetaTest(source, checkpoint, once=True).measure(**options)


class MetaTest:
    """Measures what `model.load` loads, and keeps the data, features and programs for next time."""

    def __init__(self, source: Path | None, checkpoint: str = "best", once: bool = False) -> None:
        self.model = model.load(source, checkpoint)
        self._source, self._once = source, once
        self.corpus = functools.cache(self._load_corpus)
        self._shapes = functools.cache(self._choose_shapes)
        self._evaluators: dict[tuple, Evaluator] = {}
        self._pools: dict[tuple, AnyPool] = {}

    def measure(
        self,
        data: Path | None = None,
        part: str = "test",
        protocol: str | None = None,
        unseen: bool = False,
        perturb: str | None = None,
        size: str = "auto",
        **settings: int | None,
    ) -> Results:
        """Measures on a part of the run's split, or on other `data`. By default, repeats its test.

        `settings` are `n_way`, `k_shot`, `n_query`, `num_points`, `inner_steps`, `episodes` and
        `seed`. Any left out is the model's own.
        """
        given = {key: value for key, value in settings.items() if value is not None}
        tested = self.model.for_task({_CONFIG_KEYS.get(k, k): v for k, v in given.items()})
        config, corpus = tested.config, self.corpus(data)
        protocol = self._protocol(protocol, corpus, bool(given.keys() & _EPISODE_SETTINGS))
        held_out = self._part(data, part, protocol)
        shapes, title = self._shapes(data, held_out, unseen)

        evaluator = Evaluator(tested.method)
        task = evaluator.sampler, evaluator.seed, config.inner_steps
        evaluator = self._evaluators.setdefault(task, evaluator)
        episodic = protocol != "classes"
        if episodic:
            evaluator.sampler.check(corpus.data, shapes, title)
        key = data, held_out, unseen, perturb, size, config.num_points, evaluator.seed, episodic
        if key not in self._pools:
            pool = corpus.pool(shapes)
            pool = augment.perturbed(pool, perturb, evaluator.seed) if perturb else pool
            pool = pool if keeps_size(size) else pool._replace(radius=None)
            params = devices.replicate(tested.params)
            # A single measurement embeds only the shapes that its episodes draw.
            is_kept = episodic and not self._once
            self._pools[key] = evaluator.embedded(params, pool) if is_kept else pool
        results = measure(evaluator, tested, corpus, self._pools[key], protocol)
        return results | {"perturb": perturb, "size": size, "part": held_out, "unseen": unseen}

    def _protocol(self, asked: str | None, corpus: Corpus, wants_episodes: bool) -> str:
        names = np.array(corpus.data.class_names)
        new = ", ".join(names[outputs(corpus.data.class_names, self.model.train_classes) < 0])
        needs = ["a supervised model"] * (self.model.method.protocol != "classes")
        needs += [f"a model that was trained on {new}"] * bool(new)
        needs += ["no flag about episodes"] * wants_episodes
        if asked == "classes" and needs:
            raise UserError(f"--protocol=classes needs {needs[0]}.")
        return asked or ("random" if needs else "classes")

    def _part(self, data: Path | None, part: str, protocol: str) -> str | None:
        """Names the part to test, or None for all: never what may have trained a classifier."""
        corpus = self.corpus(data)
        is_divided = "test" in corpus.data.official_split
        is_own = corpus.identity["crc32"] == self.model.data_crc32
        if not data or (protocol == "classes" and (is_divided or is_own)):
            return part
        if part == "validation":
            raise UserError(f"all of {data} is evaluated, so it has no --part={part}.")
        return None

    def _load_corpus(self, data: Path | None) -> Corpus:
        if data:
            return Corpus(data)
        if not (self._source and self._source.is_dir()):
            raise UserError(
                "without a run folder there are no test classes. "
                "Name a data set with --data, or a run with --workdir."
            )
        return find(RunFolder(self._source).read()[1]["data"], self.model.config.data)

    def _choose_shapes(
        self, data: Path | None, part: str | None, unseen: bool
    ) -> tuple[np.ndarray, str]:
        """Masks the shapes to test, and gives what messages call them."""
        dataset, split = self.corpus(data).data, self.model.config.split
        if not part:
            shapes, title = distinct_shapes(dataset), str(data)
        else:
            split = "official" if data else split
            shapes = getattr(split_shapes(split, dataset), part)
            title = f"the {part} part of split {split}"
        if unseen:
            shapes &= (outputs(dataset.class_names, self.model.train_classes) < 0)[dataset.label]
            title += ", without the classes that --unseen leaves out,"
        if not shapes.any():
            raise TooFewShapes(f"{title} is empty. Name another data set with --data.")
        return shapes, title
