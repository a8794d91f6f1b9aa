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
from maml_pointnet.data.splits import distinct_shapes, split_of, split_shapes
from maml_pointnet.evaluation import episode_files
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
        save_episodes: Path | None = None,
        load_episodes: Path | None = None,
        **settings: int | None,
    ) -> Results:
        """Measures on a part of the run's split, or on other `data`. By default, repeats its test.

        `settings` are `n_way`, `k_shot`, `n_query`, `num_points`, `inner_steps`, `episodes` and
        `seed`. Any left out is the model's own.
        """
        given = {key: value for key, value in settings.items() if value is not None}
        corpus, table, asked = self.corpus(data), None, given.keys() & _EPISODE_SETTINGS
        if load_episodes and (asked or protocol):
            raise UserError(
                f"the loaded episodes settle --{min(asked, default='protocol')}. Leave it out."
            )
        protocol = self._protocol(protocol, corpus, bool(asked or save_episodes or load_episodes))
        held_out = self._part(data, part, protocol)
        shapes, title = self._shapes(data, held_out, unseen)
        if load_episodes:
            table, loaded = episode_files.load(load_episodes, corpus.data, shapes, title)
            given, protocol = loaded | given, "loaded"
        tested = self.model.for_task({_CONFIG_KEYS.get(k, k): v for k, v in given.items()})
        config = tested.config

        evaluator = Evaluator(tested.method)
        task = evaluator.sampler, evaluator.seed, config.inner_steps
        evaluator = self._evaluators.setdefault(task, evaluator)
        episodic = protocol != "classes"
        if episodic and not load_episodes:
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
        if save_episodes:
            if table is None:
                table = evaluator.drawn(self._pools[key], config.evaluation.test_episodes, protocol)
            episode_files.save(save_episodes, table, config.k_shot, corpus.data, evaluator.seed)
        results = measure(evaluator, tested, corpus, self._pools[key], protocol, table)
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
            parts = split_shapes(split, dataset) if data else split_of(self.model.config, dataset)
            shapes = getattr(parts, part)
            title = f"the {part} part of split {split}"
        if unseen:
            shapes &= (outputs(dataset.class_names, self.model.seen_classes) < 0)[dataset.label]
            title += ", without the classes that --unseen leaves out,"
        if not shapes.any():
            raise TooFewShapes(f"{title} is empty. Name another data set with --data.")
        return shapes, title
