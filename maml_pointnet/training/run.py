"""A whole run: check everything, take the folder, train, and end with the meta-test."""

import contextlib
import functools
import json
import zlib
from collections.abc import Callable
from pathlib import Path

import jax
from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet import progress
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.episodes import Sampler
from maml_pointnet.data.splits import Split, class_names, split_shapes
from maml_pointnet.evaluation.evaluator import Evaluator, Trial
from maml_pointnet.evaluation.results import Results, measure, outputs
from maml_pointnet.methods.interface import Params
from maml_pointnet.model import Model
from maml_pointnet.training import devices
from maml_pointnet.training.journal import Journal
from maml_pointnet.training.loop import Loop
from maml_pointnet.training.run_folder import RunFolder, write_json
from maml_pointnet.training.step import Stepper


def train(config: ConfigDict, workdir: Path, cache: Path | None = None) -> Results:
    """Starts, resumes or extends the run in `workdir`, and returns its meta-test.

    `cache` is a folder in which to keep the traced step for later launches.
    """
    configs.check(config)
    mesh = devices.task_mesh()
    corpus = Corpus(config.data, mesh)
    split = split_shapes(config.split, corpus.data)
    train_classes = class_names(corpus.data, split.train)
    stepper = Stepper(config, len(train_classes), mesh, cache)
    _check_split(config, corpus, split)
    folder = RunFolder(workdir)

    with folder.locked() if devices.is_writer() else contextlib.nullcontext():
        folder.check_compatible(config, corpus.identity["crc32"])
        if results := folder.finished_results(config.steps):
            progress.say(f"{workdir} is finished. Raise --config.steps to train on.")
            return results | {"model": folder.describe("best")}
        journal = Journal(folder, jax.eval_shape(stepper.initial_state))
        if journal.step > config.steps:
            raise UserError(
                f"{workdir} is already at step {journal.step}, past steps={config.steps}. "
                "Raise steps, or choose another --workdir."
            )
        _check_hosts_agree(config, corpus, journal)
        if devices.is_writer():
            hardware, points = devices.hardware(mesh), min(config.num_points, corpus.rows)
            folder.begin(
                config,
                data=corpus.identity,
                train_classes=train_classes,
                hardware=hardware,
                num_points=points,
            )
            journal.open()

        verb = f"Resuming at step {journal.step}" if journal.resumed else "Training"
        progress.say(f"{verb} on {devices.describe(mesh)}, in {workdir}")
        if config.method == "proto_maml" and journal.step < config.steps:
            progress.say(_stages_left(config, journal.step))
        evaluator = Evaluator(stepper.method, stepper.sampler, mesh, config.evaluation.seed)
        validate = _validator(config, evaluator, corpus, split)
        try:
            with contextlib.closing(journal):
                Loop(config, stepper, journal, corpus.pool(split.train), validate).run()
            assert journal.best
            params, step, validation_accuracy, temperature = journal.best
            best = Model(folder.describe("best"), config, params, train_classes, step, temperature)
            protocol = "classes" if config.method == "supervised" else "random"
            results = measure(evaluator, best, corpus, corpus.pool(split.test), protocol)
        except KeyboardInterrupt:
            progress.say(f"Stopped at step {journal.step}. The same command resumes the run.")
            raise
        results |= {
            "part": "test",
            "validation_accuracy": validation_accuracy,
            "steps": config.steps,
            "seconds": journal.seconds,
        }
        if devices.is_writer():
            write_json(folder.results, results)
    return results


def _stages_left(config: ConfigDict, step: int) -> str:
    boundary = min(max(config.pretrain.steps, step), config.steps)
    if boundary == config.steps:
        return f"Steps {step + 1} to {boundary} train the backbone."
    head = f"{boundary + 1} to {config.steps} train only the head"
    if boundary == step:
        return f"Steps {head}. To train the backbone, raise pretrain.steps past {step} with steps."
    return f"Steps {step + 1} to {boundary} train the backbone, and {head}."


def _check_split(config: ConfigDict, corpus: Corpus, split: Split) -> None:
    data = corpus.data
    if config.method != "supervised":
        for part, shapes in split._asdict().items():
            if part == "train" or shapes.any():
                Sampler.of(config).check(data, shapes, f"the {part} part of split {config.split}")
    elif missing := sorted(set(data.class_names) - set(class_names(data, split.train))):
        raise UserError(
            f"a supervised run needs training shapes of every class, and split {config.split} "
            f"leaves none of {', '.join(missing)}. Use split official, or add shapes."
        )


def _validator(
    config: ConfigDict, evaluator: Evaluator, corpus: Corpus, split: Split
) -> Callable[[Params], Trial] | None:
    if not split.validation.any():
        return None
    pool, names = corpus.pool(split.validation), corpus.data.class_names
    if config.method == "supervised":
        return functools.partial(evaluator.shapes, pool=pool, outputs=outputs(names, names))
    episodes = config.evaluation.validation_episodes
    return functools.partial(evaluator.episodes, pool=pool, count=episodes)


def _check_hosts_agree(config: ConfigDict, corpus: Corpus, journal: Journal) -> None:
    view = [config.to_dict(), corpus.identity["crc32"], journal.step, journal.is_validated()]
    if len(set(devices.from_all_hosts(zlib.crc32(json.dumps(view).encode())))) > 1:
        raise UserError(
            "the hosts differ in their config, data or checkpoint. Give them all the same "
            "command, with a --workdir on a file system that they share."
        )
