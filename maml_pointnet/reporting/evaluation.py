"""Evaluates a stored model, on its run's test classes or on another data set."""

import dataclasses
from pathlib import Path

from jax.sharding import Mesh

from data_prep.errors import UserError
from maml_pointnet import learner, model
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.episodes import Sampler
from maml_pointnet.data.splits import distinct_shapes, split_shapes
from maml_pointnet.reporting import progress
from maml_pointnet.reporting.evaluator import Evaluator
from maml_pointnet.reporting.results import Results, is_seen, measure
from maml_pointnet.training import devices
from maml_pointnet.training.run_folder import RunFolder
from maml_pointnet.training.step import Stepper

_CONFIG_KEYS = {"episodes": "evaluation.test_episodes", "seed": "evaluation.seed"}


def evaluate(
    source: Path | None,
    *,
    data: Path | None = None,
    checkpoint: str = "best",
    part: str = "test",
    unseen: bool = False,
    perturb: str | None = None,
    **settings: int | None,
) -> Results:
    """Measures a run folder, an exported file or, with no `source`, the bundled model.

    `settings` are `n_way`, `k_shot`, `n_query`, `num_points`, `inner_steps`, `episodes` and `seed`.
    Any left out is the model's own, so that by default this repeats a run's meta-test.
    """
    folder = RunFolder(source) if source and not source.is_file() else None
    if not folder and (data is None or checkpoint != "best"):
        raise UserError(
            "without a run folder there are no test classes and no other checkpoints. "
            "Name a data set with --data, or a run with --workdir."
        )
    mesh = devices.task_mesh()
    trained = model.load(source, checkpoint)
    if folder and checkpoint == "initial":
        trained = _untrained(trained, folder, mesh)
    config = trained.config_for(
        {_CONFIG_KEYS.get(key, key): value for key, value in settings.items() if value is not None}
    )

    if data is None:
        assert folder
        corpus = _training_corpus(folder, mesh)
        shapes = getattr(split_shapes(config.split, corpus.data), part)
        title = f"the {part} part of split {config.split}"
        if not shapes.any():
            raise UserError(f"{title} is empty. Name another data set with --data.")
    else:
        corpus = Corpus(data, mesh)
        shapes, title = distinct_shapes(corpus.data), str(data)
    if unseen:
        shapes &= ~is_seen(corpus.data.class_names, trained.train_classes)[corpus.data.label]
        title += ", without the classes that --unseen leaves out,"
    sampler = Sampler(config.n_way, config.k_shot, config.n_query, config.num_points)
    sampler.check(corpus.data, shapes, title)

    progress.say(f"Evaluating on {devices.describe(mesh)}")
    evaluator = Evaluator(learner.build(config)[1], sampler, mesh, config.evaluation.seed)
    trained = dataclasses.replace(trained, config=config)
    return measure(evaluator, trained, corpus, shapes, perturb) | {"part": None if data else part}


def _training_corpus(folder: RunFolder, mesh: Mesh) -> Corpus:
    config, record = folder.read()
    identity = record["data"]
    # The config's path may be relative to a folder that we are not in, or that has moved.
    corpus = Corpus(identity["path"] if Path(identity["path"]).exists() else config.data, mesh)
    if corpus.identity["crc32"] != identity["crc32"]:
        raise UserError(
            f"{corpus.path} has changed since training, so its split may have too. "
            "Restore it, or pass it as --data to evaluate on all its classes."
        )
    return corpus


def _untrained(trained: model.Model, folder: RunFolder, mesh: Mesh) -> model.Model:
    """The model as it was at step 0."""
    config = trained.config
    stepper = Stepper(config, len(trained.train_classes), mesh)
    state = stepper.initial_state()
    if not learner.has_fixed_classes(config):
        corpus = _training_corpus(folder, mesh)
        state = stepper.measured(state, corpus.pool(split_shapes(config.split, corpus.data).train))
    name, params = f"{folder.path} (untrained)", devices.copy_to_host(state.params)
    return model.Model(name, config, params, trained.train_classes, 0, config.temperature)
