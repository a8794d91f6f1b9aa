"""The one training loop: step, save and validate, from wherever a run stopped to its test."""

import contextlib
import functools
import json
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from threading import Event
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.splits import Split, class_names, split_of
from maml_pointnet.evaluation.evaluator import Evaluator
from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.evaluation.results import Results, measure
from maml_pointnet.methods.interface import Stage
from maml_pointnet.runs.folder import RunFolder
from maml_pointnet.runs.model import Model, batches, calibrated, method_of
from maml_pointnet.runtime import devices, progress
from maml_pointnet.training import start
from maml_pointnet.training.checkpointer import Checkpointer
from maml_pointnet.training.step import Trainer


def train(config: ConfigDict, workdir: Path, cache: Path | None = None) -> Results:
    """Starts, resumes or extends the run in `workdir`, and returns its meta-test.

    `cache` is a folder in which to keep the traced step for later launches.
    """
    folder = RunFolder(workdir)
    config = start.resolved(config, folder.read()[0] if folder.has_progress() else None)
    method, corpus = method_of(config), Corpus(config.data)
    split = split_of(config, corpus.data)
    classes = class_names(corpus.data, split.train)
    trainer = Trainer(method, len(classes), cache)
    _check_split(trainer, corpus, split)

    with folder.locked() if devices.is_writer() else contextlib.nullcontext():
        folder.check_compatible(config, corpus.identity["crc32"])
        if results := folder.results(config.steps):
            progress.say(f"{workdir} is finished. Raise --config.steps to train on.")
            return results | {"model": folder.describe("best")}
        saved = Checkpointer(folder, jax.eval_shape(trainer.initial_state))
        _check_start(config, corpus, saved, workdir)
        try:
            with contextlib.closing(saved):
                if devices.is_writer():
                    folder.begin(config, corpus, classes)
                    saved.log.open()
                verb = f"Resuming at step {saved.log.step}" if saved.resumed else "Training"
                progress.say(f"{verb} on {devices.describe()}, in {workdir}")
                loop = Loop(trainer, saved, corpus, split)
                loop.run()
            assert saved.best
            params, step, validation_accuracy, temperature = saved.best
            if config.init_from and config.steps and not step:
                progress.say("No step beat the start on validation, so the model is unchanged.")
            best = Model(folder.describe("best"), params, config, classes, step, temperature)
            test = corpus.pool(split.test)
            results = measure(loop.evaluator, best, corpus, test, method.protocol)
        except KeyboardInterrupt:
            progress.say(f"Stopped at step {saved.log.step}. The same command resumes the run.")
            raise
        results |= {"part": "test", "validation_accuracy": validation_accuracy}
        results |= {"steps": config.steps, "seconds": saved.log.seconds}
        if devices.is_writer():
            folder.finish(results)
    return results


class Loop:
    def __init__(self, trainer: Trainer, saved: Checkpointer, corpus: Corpus, split: Split) -> None:
        self._trainer, self._saved, self._log = trainer, saved, saved.log
        self._method, self._config = trainer.method, trainer.config
        self._training = corpus.pool(split.train)
        self._validation = corpus.pool(split.validation) if split.validation.any() else None
        self.evaluator = Evaluator(self._method)
        self._state = devices.replicate(saved.resumed) if saved.resumed else trainer.initial_state()
        if self._config.init_from and not saved.resumed:
            params = start.started(self._config, devices.copy_to_host(self._state.params))
            saved.keep_start(params)
            self._state = self._state._replace(params=devices.replicate(params))

    def run(self) -> None:
        """Trains to the last step. A signal raises KeyboardInterrupt once the state is saved."""
        config, log, stages = self._config, self._log, self._trainer.stages
        # Saving calibrates the backbone, which is wasted if that is about to be trained.
        is_wasted = self._method.embeds and config.steps and self._trains_backbone(1)
        if not self._saved.resumed and (config.init_from or not is_wasted):
            self._save()
        with progress.bar("train", config.steps, "step", initial=log.step) as self._bar:
            self._validate_if_due()
            for stage in stages:
                end = min(stage.end, config.steps)
                if stage.purpose and log.step < end:
                    progress.say(f"Steps {log.step + 1} to {end} {stage.purpose}.")
                pool = self._pool(stage) if log.step < end else None
                program = functools.cache(functools.partial(self._compile, stage, pool))
                while log.step < end:
                    intervals = config.eval_every, config.checkpoint_every
                    steps = min(end - log.step, *(n - log.step % n for n in intervals))
                    size = devices.steps_at_once()
                    bursts = list(map(program, [size] * (steps // size) + [1] * (steps % size)))
                    with progress.deferred_interrupts() as stop:
                        self._train(bursts, pool, stop)
                        self._save()
                        if any(devices.from_all_hosts(stop.is_set())):
                            raise KeyboardInterrupt
                    self._validate_if_due()

    def _trains_backbone(self, step: int) -> bool:
        return "backbone" not in next(s for s in self._trainer.stages if step <= s.end).frozen

    def _pool(self, stage: Stage) -> Any:
        if not stage.prepare:
            return self._training
        return stage.prepare(self._state.params, batches(self._method, self._training))

    def _compile(self, stage: Stage, pool: Any, steps: int) -> Callable:
        program = self._trainer.compile(stage, steps, self._state, pool)
        self._bar.unpause()
        return program

    def _train(self, bursts: list[Callable], pool: Any, stop: Event) -> None:
        def dispatch() -> Iterator[np.ndarray]:
            for program in bursts:
                if any(devices.from_all_hosts(stop.is_set())):
                    return
                self._state, metrics = program(self._state, pool)
                yield metrics

        log, clock = self._log, time.perf_counter()
        for burst in devices.fetch_late(dispatch()):
            before, clock = clock, time.perf_counter()
            if len(bad := np.flatnonzero(~np.isfinite(burst).all(1))):
                raise UserError(
                    f"the loss or its gradient is not finite at step {log.step + bad[0] + 1}. The "
                    "checkpoints are intact. Lower inner_lr or meta_lr, in another --workdir."
                )
            for metrics in burst.tolist():
                log.count(metrics, (clock - before) / len(burst))
                if log.step % self._config.log_every == 0 and not self._validation_is_due():
                    log.write()
                    self._bar.set_postfix(loss=f"{log.current['loss']:.3f}", refresh=False)
            self._bar.update(len(burst))

    def _save(self) -> None:
        step = self._log.step
        if self._method.embeds and (
            self._trains_backbone(step) if step else not self._config.init_from
        ):
            params = calibrated(self._method, self._state.params, self._training)
            self._state = self._state._replace(params=params)
        self._saved.save(self._state)

    def _validation_is_due(self) -> bool:
        step, config = self._log.step, self._config
        return bool(
            step == config.steps
            or ((step > 0 or config.init_from) and step % config.eval_every == 0)
        )

    def _validate_if_due(self) -> None:
        """Validates after its step's checkpoint, so that a run stopped here loses no training."""
        if not self._validation_is_due() or self._saved.is_validated():
            return
        params, pool, step = self._state.params, self._validation, self._log.step
        score, temperature = None, self._config.temperature
        if pool:
            episodes = self._config.evaluation.validation_episodes
            if self._method.protocol == "classes":
                found = self.evaluator.shapes(params, pool, np.arange(len(pool.members)))
            else:
                found = self.evaluator.episodes(params, pool, episodes)
            score = Score.of(found.accuracies())
            if step or not self._config.init_from:  # a start keeps its own
                temperature = found.best_temperature()
            progress.say(f"step {step}: validation accuracy {score}")
        # A stage's checkpoints compete with each other, and stand in until a later stage has one.
        since = max((stage.end for stage in self._trainer.stages if stage.end < step), default=-1)
        since = -1 if self._config.init_from else since  # all of them must beat the start
        self._saved.add_validation(params, score, temperature, since)


def _check_split(trainer: Trainer, corpus: Corpus, split: Split) -> None:
    data, name = corpus.data, trainer.config.split
    if trainer.method.protocol != "classes":
        for part, shapes in split._asdict().items():
            if part == "train" or shapes.any():
                trainer.sampler.check(data, shapes, f"the {part} part of split {name}")
    elif missing := sorted(set(data.class_names) - set(class_names(data, split.train))):
        raise UserError(
            f"a supervised run needs training shapes of every class, and split {name} "
            f"leaves none of {', '.join(missing)}. Use split official, or add shapes."
        )


def _check_start(config: ConfigDict, corpus: Corpus, saved: Checkpointer, workdir: Path) -> None:
    if saved.log.step > config.steps:
        raise UserError(
            f"{workdir} is already at step {saved.log.step}, past steps={config.steps}. "
            "Raise steps, or choose another --workdir."
        )
    view = [config.to_dict(), corpus.identity["crc32"], saved.log.step, saved.is_validated()]
    if len(set(devices.from_all_hosts(zlib.crc32(json.dumps(view).encode())))) > 1:
        raise UserError(
            "the hosts differ in their config, data or checkpoint. Give them all the same "
            "command, with a --workdir on a file system that they share."
        )
