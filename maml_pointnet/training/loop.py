"""The one training loop: step, save, validate and log, from wherever the run stopped."""

import time
from collections.abc import Callable, Iterator
from threading import Event

import jax
import numpy as np
from ml_collections import ConfigDict

from data_prep.errors import UserError
from maml_pointnet import progress
from maml_pointnet.data.episodes import Pool
from maml_pointnet.evaluation.evaluator import Trial
from maml_pointnet.evaluation.metrics import Score
from maml_pointnet.methods.interface import Params
from maml_pointnet.training import devices, interrupts
from maml_pointnet.training.journal import Journal
from maml_pointnet.training.step import Program, Report, Stepper


class Loop:
    def __init__(
        self,
        config: ConfigDict,
        stepper: Stepper,
        journal: Journal,
        training: Pool,
        validate: Callable[[Params], Trial] | None,
    ) -> None:
        self._config = config
        self._stepper = stepper
        self._journal = journal
        self._training = training
        self._validate = validate
        self._programs: dict[tuple[bool, int], Program] = {}
        if journal.resumed is None:
            self._state = stepper.initial_state()
            # Saving means measuring the backbone, which is wasted if it is about to be trained.
            if not (config.steps and config.pretrain.steps):
                self._save()
        else:
            self._state = devices.replicate(journal.resumed, stepper.mesh)

    def run(self) -> None:
        """Trains to the last step. A signal raises KeyboardInterrupt once the state is saved."""
        config, journal = self._config, self._journal
        with progress.bar("train", config.steps, "step", initial=journal.step) as self._bar:
            self._validate_if_due()
            while journal.step < config.steps:
                intervals = (config.eval_every, config.checkpoint_every)
                pause = min(config.steps, *((journal.step // n + 1) * n for n in intervals))
                if self._is_pretraining():
                    pause = min(pause, config.pretrain.steps)
                self._compile(pause - journal.step)
                with interrupts.deferred() as stop:
                    self._train_until(pause, stop)
                    self._save()
                    if any(devices.from_all_hosts(stop.is_set())):
                        raise KeyboardInterrupt
                self._validate_if_due()

    def _is_pretraining(self) -> bool:
        return bool(self._journal.step < self._config.pretrain.steps)

    def _save(self) -> None:
        if self._stepper.needs_measuring(self._journal.step):
            self._state = self._stepper.measured(self._state, self._training)
        self._journal.save(self._state)

    def _bursts(self, steps: int) -> list[int]:
        size = devices.steps_at_once(self._stepper.mesh)
        return [size] * (steps // size) + [1] * (steps % size)

    def _compile(self, steps: int) -> None:
        pretraining = self._is_pretraining()
        for size in sorted(set(self._bursts(steps))):
            if (pretraining, size) not in self._programs:
                program = self._stepper.compile(self._state, self._training, size, pretraining)
                self._programs[pretraining, size] = program
                self._bar.unpause()

    def _train_until(self, pause: int, stop: Event) -> None:
        pretraining = self._is_pretraining()

        def dispatch() -> Iterator[tuple[jax.Array, ...]]:
            for size in self._bursts(pause - self._journal.step):
                if any(devices.from_all_hosts(stop.is_set())):
                    return
                self._state, report = self._programs[pretraining, size](self._state, self._training)
                yield report

        clock = time.perf_counter()
        for reports in devices.fetch_late(dispatch(), self._stepper.mesh):
            before, clock = clock, time.perf_counter()
            for report in zip(*reports, strict=True):
                self._finish_step(Report(*report), (clock - before) / len(reports[0]))

    def _finish_step(self, report: Report, seconds: float) -> None:
        journal = self._journal
        if not np.isfinite(np.array(report)).all():
            raise UserError(
                f"the loss or its gradient is not finite at step {journal.step + 1}. The last good "
                "checkpoint is intact. Lower inner_lr or meta_lr, and choose another --workdir."
            )
        journal.add(report, seconds)
        self._bar.update()
        if journal.step % self._config.log_every == 0 and not self._validation_is_due():
            self._bar.set_postfix(loss=f"{journal.log()['loss']:.3f}", refresh=False)

    def _validation_is_due(self) -> bool:
        step, config = self._journal.step, self._config
        return bool(step == config.steps or (step > 0 and step % config.eval_every == 0))

    def _validate_if_due(self) -> None:
        """Follows its step's checkpoint, so that a run stopped in here loses no training."""
        journal = self._journal
        if not self._validation_is_due() or journal.is_validated():
            return
        score, temperature = None, self._config.temperature
        if self._validate:
            answers = self._validate(self._state.params).answers
            score, temperature = Score.of(answers.accuracies()), answers.best_temperature()
            progress.say(f"step {journal.step}: validation accuracy {score}")
        # Checkpoints from pre-training compete with each other, and stand in until a later stage.
        boundary = self._config.pretrain.steps
        since = boundary if journal.step > boundary else -1
        journal.log_validation(self._state.params, score, temperature, since)
