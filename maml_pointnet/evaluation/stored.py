"""Evaluates a stored model, on its run's held-out shapes or on another data set."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import UserError
from maml_pointnet import model
from maml_pointnet.data import augment
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.episodes import Embedded, Pool, TooFewShapes
from maml_pointnet.data.splits import distinct_shapes, split_shapes
from maml_pointnet.evaluation.evaluator import Evaluator
from maml_pointnet.evaluation.results import Results, measure, outputs
from maml_pointnet.training import devices
from maml_pointnet.training.run_folder import RunFolder
from maml_pointnet.training.step import Stepper

_CONFIG_KEYS = {"episodes": "evaluation.test_episodes", "seed": "evaluation.seed"}
_EPISODE_SETTINGS = {"n_way", "k_shot", "n_query", "episodes"}


def evaluate(source: Path | None, *, checkpoint: str = "best", **question: Any) -> Results:
    """One result. `Examiner.measure` lists the questions."""
    return Examiner(source, checkpoint).measure(**question)


class Examiner:
    """A run folder, an exported file or, with no `source`, the bundled model.

    It keeps the data, features and compiled programs that its questions share.
    """

    def __init__(self, source: Path | None, checkpoint: str = "best") -> None:
        self._folder = RunFolder(source) if source and not source.is_file() else None
        if not self._folder and checkpoint != "best":
            raise UserError("only a run folder has other checkpoints. Name one with --workdir.")
        self._mesh = devices.task_mesh()
        self._corpus = functools.cache(self._load_corpus)
        self._shapes = functools.cache(self._choose_shapes)
        self._evaluators: dict[tuple, Evaluator] = {}
        self._pools: dict[tuple, Pool | Embedded] = {}
        is_initial = checkpoint == "initial"
        self.model = self._untrained() if is_initial else model.load(source, checkpoint)

    def measure(
        self,
        data: Path | None = None,
        part: str = "test",
        protocol: str | None = None,
        unseen: bool = False,
        perturb: str | None = None,
        **settings: int | None,
    ) -> Results:
        """With no argument, this repeats the run's test.

        `settings` are `n_way`, `k_shot`, `n_query`, `num_points`, `inner_steps`, `episodes` and
        `seed`. Any left out is the model's own.
        """
        given = {key: value for key, value in settings.items() if value is not None}
        config = self.model.config_for({_CONFIG_KEYS.get(k, k): v for k, v in given.items()})
        corpus = self._corpus(data)
        protocol = self._protocol(protocol, corpus, bool(given.keys() & _EPISODE_SETTINGS))
        held_out = self._part(data, part, protocol)
        shapes, title = self._shapes(data, held_out, unseen)

        evaluator = Evaluator.of(config, self._mesh)
        task = evaluator.sampler, evaluator.seed, config.inner_steps
        evaluator = self._evaluators.setdefault(task, evaluator)
        episodic = protocol != "classes"
        if episodic:
            evaluator.sampler.check(corpus.data, shapes, title)
        key = data, held_out, unseen, perturb, config.num_points, evaluator.seed, episodic
        if key not in self._pools:
            pool = corpus.pool(shapes)
            pool = augment.perturbed(pool, perturb, evaluator.seed) if perturb else pool
            params = devices.replicate(self.model.params, self._mesh)
            self._pools[key] = evaluator.embedded(params, pool) if episodic else pool
        trained = dataclasses.replace(self.model, config=config)
        results = measure(evaluator, trained, corpus, self._pools[key], protocol)
        return results | {"perturb": perturb, "part": held_out, "unseen": unseen}

    def identity(self, data: Path | None) -> dict[str, Any]:
        return self._corpus(data).identity

    def _protocol(self, asked: str | None, corpus: Corpus, wants_episodes: bool) -> str:
        names = np.array(corpus.data.class_names)
        new = ", ".join(names[outputs(corpus.data.class_names, self.model.train_classes) < 0])
        obstacles = {
            "a supervised model": self.model.config.method != "supervised",
            f"a model that was trained on {new}": new,
            "no flag about episodes": wants_episodes,
        }
        need = next((text for text, holds in obstacles.items() if holds), None)
        if asked == "classes" and need:
            raise UserError(f"--protocol=classes needs {need}.")
        return asked or ("random" if need else "classes")

    def _part(self, data: Path | None, part: str, protocol: str) -> str | None:
        """None for all the shapes. A classifier is never scored on what may have trained it."""
        corpus = self._corpus(data)
        is_divided = "test" in corpus.data.official_split
        is_own = corpus.identity["crc32"] == self.model.data_crc32
        if not data or (protocol == "classes" and (is_divided or is_own)):
            return part
        if part == "validation":
            raise UserError(f"all of {data} is evaluated, so it has no --part={part}.")
        return None

    def _load_corpus(self, data: Path | None) -> Corpus:
        if data:
            return Corpus(data, self._mesh)
        if not self._folder:
            raise UserError(
                "without a run folder there are no test classes. "
                "Name a data set with --data, or a run with --workdir."
            )
        config, record = self._folder.read()
        identity = record["data"]
        # The config's path may be relative to a folder that we are not in, or that has moved.
        path = identity["path"] if Path(identity["path"]).exists() else config.data
        corpus = Corpus(path, self._mesh)
        if corpus.identity["crc32"] != identity["crc32"]:
            raise UserError(
                f"{corpus.path} has changed since training, so its split may have too. "
                "Restore it, or pass it as --data to evaluate on all its classes."
            )
        return corpus

    def _choose_shapes(
        self, data: Path | None, part: str | None, unseen: bool
    ) -> tuple[np.ndarray, str]:
        """A mask, and what messages call it."""
        dataset, split = self._corpus(data).data, self.model.config.split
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

    def _untrained(self) -> model.Model:
        """The run's model as it was at step 0."""
        assert self._folder
        config, record = self._folder.read()
        classes = record["train_classes"]
        stepper = Stepper(config, len(classes), self._mesh)
        state = stepper.initial_state()
        if stepper.needs_measuring(0):
            corpus = self._corpus(None)
            training = split_shapes(config.split, corpus.data).train
            state = stepper.measured(state, corpus.pool(training))
        name, params = f"{self._folder.path} (untrained)", devices.copy_to_host(state.params)
        return model.Model(name, config, params, classes, 0, config.temperature)
