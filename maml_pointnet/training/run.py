"""A whole run: check everything, take the folder, train, and end with the meta-test."""

import contextlib
import json
import zlib
from pathlib import Path

import jax
from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet import config as configs
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.splits import class_names, split_shapes
from maml_pointnet.model import Model
from maml_pointnet.reporting import progress
from maml_pointnet.reporting.evaluator import Evaluator
from maml_pointnet.reporting.results import Results, measure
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
    for part, shapes in split._asdict().items():
        if part == "train" or shapes.any():
            stepper.sampler.check(corpus.data, shapes, f"the {part} part of split {config.split}")
    folder = RunFolder(workdir)

    with folder.locked() if devices.is_writer() else contextlib.nullcontext():
        folder.check_compatible(config, corpus.identity)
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
            folder.begin(config, corpus.identity, train_classes)
            journal.open()

        verb = f"Resuming at step {journal.step}" if journal.resumed else "Training"
        progress.say(f"{verb} on {devices.describe(mesh)}, in {workdir}")
        if config.steps < config.pretrain.steps:
            progress.say("Note: steps is below pretrain.steps, so the run ends in pre-training.")
        evaluator = Evaluator(stepper.method, stepper.sampler, mesh, config.evaluation.seed)
        validation = corpus.pool(split.validation) if split.validation.any() else None
        try:
            with contextlib.closing(journal):
                Loop(
                    config, stepper, evaluator, journal, corpus.pool(split.train), validation
                ).run()
            assert journal.best
            params, step, validation_accuracy, temperature = journal.best
            best = Model(folder.describe("best"), config, params, train_classes, step, temperature)
            results = measure(evaluator, best, corpus, split.test)
        except KeyboardInterrupt:
            progress.say(f"Stopped at step {journal.step}. The same command resumes the run.")
            raise
        results |= {
            "validation_accuracy": validation_accuracy,
            "steps": config.steps,
            "seconds": journal.seconds,
        }
        if devices.is_writer():
            write_json(folder.results, results)
    return results


def _check_hosts_agree(config: ConfigDict, corpus: Corpus, journal: Journal) -> None:
    view = [config.to_dict(), corpus.identity["crc32"], journal.step, journal.is_validated()]
    if len(set(devices.from_all_hosts(zlib.crc32(json.dumps(view).encode())))) > 1:
        raise UserError(
            "the hosts differ in their config, data or checkpoint. Give them all the same "
            "command, with a --workdir on a file system that they share."
        )
