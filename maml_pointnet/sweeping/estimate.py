"""How long the work will take: its passes through each network, at their speed on this machine."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax.sharding import Mesh
from ml_collections import ConfigDict

from maml_pointnet import launch, learner
from maml_pointnet.data.episodes import Clouds
from maml_pointnet.evaluation.suite import Question
from maml_pointnet.sweeping.plan import Work, describe
from maml_pointnet.training import devices

_PROBE_CLOUDS = 12
_PROBE_SECONDS = 0.3
# Second-order MAML's first and further inner steps, in gradients of the support set.
_FIRST_INNER_STEP, _FURTHER_INNER_STEP = 1.5, 2.1
# Starting a run and compiling its step, and compiling an evaluation, in compilations of the probe.
_RUN_START, _QUESTION_START = 6.0, 1.0
_HEAD_QUESTION_START = 0.2


class Speed(NamedTuple):
    """Seconds for a cloud's gradient and for its prediction, and to compile the two."""

    gradient: float
    forward: float
    compiling: float


class Estimate(NamedTuple):
    seconds: list[float]  # for each piece of work
    hardware: str  # on which one run trains
    gpus: int

    def total(self) -> float:
        """Each run starts on the device that is free first."""
        ends = [0.0] * max(1, self.gpus)
        for seconds in self.seconds:
            ends[ends.index(min(ends))] += seconds
        return max(ends)


def estimate(work: list[Work]) -> Estimate:
    # In a process of its own, which gives the GPUs' memory back before any run starts.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_estimate, work).result()


def _estimate(work: list[Work]) -> Estimate:
    launch.divide_cores(max(item.run.config.meta_batch for item in work))
    mesh, gpus = devices.task_mesh(), 0
    if not devices.is_cpu(mesh):
        mesh, gpus = Mesh(mesh.devices[:1], mesh.axis_names), mesh.size
    speeds: dict[tuple[str, int], Speed] = {}
    seconds = []
    for item in work:
        config = item.run.config
        data, network = describe(Path(config.data)), learner.backbone(config)
        key = repr(network), min(config.num_points, data.rows)
        if key not in speeds:
            speeds[key] = _probe(network, key[1], mesh)
        seconds.append(_seconds(item, speeds[key], data.shapes, mesh))
    return Estimate(seconds, devices.hardware(mesh), gpus)


def _probe(network: learner.Network, rows: int, mesh: Mesh) -> Speed:
    def output(params: Any, index: jax.Array, training: bool) -> jax.Array:
        key = jax.random.key(index)
        points = jax.random.uniform(key, (_PROBE_CLOUDS, rows, 3), minval=-1)
        clouds = Clouds(points, points[..., 0] < 2)
        return network.apply(params, clouds, None, key if training else None).logits.std()

    def timed(function: Callable[[Any, jax.Array], jax.Array]) -> tuple[float, float]:
        spread, points = devices.Spread(function, mesh), _PROBE_CLOUDS * rows
        count = mesh.size * devices.tasks_at_once(mesh, points)
        times: list[float] = []
        while len(times) < 3 or sum(times[1:]) < _PROBE_SECONDS:
            start = time.perf_counter()
            spread(params, count=count, points=points)
            times.append(time.perf_counter() - start)
        return float(np.median(times[1:])) / count / _PROBE_CLOUDS, times[0] - times[1]

    rng, shapes = np.random.default_rng(0), jax.eval_shape(network.init, jax.random.key(0))
    params = jax.tree.map(lambda leaf: rng.standard_normal(leaf.shape, np.float32) / 9, shapes)
    params = devices.replicate(params, mesh)
    gradient, first = timed(lambda at, index: optax.tree.norm(jax.grad(output)(at, index, True)))
    forward, second = timed(lambda at, index: output(at, index, False))
    return Speed(gradient, forward, first + second)


def _seconds(work: Work, speed: Speed, shapes: int, mesh: Mesh) -> float:
    config, questions, seconds = work.run.config, list(work.questions), 0.0
    held_out = shapes // 5
    embeds = config.method not in ("maml", "scratch")
    if work.step is not None:
        # A CPU core without a task of its own adds little.
        idle = max(1, mesh.size / config.meta_batch) ** 0.5
        seconds += idle * _training_seconds(config, work.step, speed) + _RUN_START * speed.compiling
        validations = (config.steps - work.step - 1) // config.eval_every + 1 or 1
        if embeds:
            validated = held_out / (2.5 if config.method == "supervised" else 1)
            seconds += (validations * validated + held_out) * speed.forward
        else:
            own = Question(config.n_way, config.k_shot)
            validation = own._replace(part="validation")
            seconds += validations * _question_seconds(config, validation, speed, held_out)
            seconds += _question_seconds(config, own, speed, held_out)
    if embeds:
        pools = len({question.part for question in questions})
        starts = pools + _HEAD_QUESTION_START * len({q[:2] for q in questions})
        return seconds + pools * held_out * speed.forward + starts * speed.compiling
    programs = {(q[:2], q.part == "transfer", q.inner_steps) for q in questions}
    seconds += (1 + _QUESTION_START * len(programs)) * speed.compiling
    return seconds + sum(_question_seconds(config, q, speed, held_out) for q in questions)


def _training_seconds(config: ConfigDict, step: int, speed: Speed) -> float:
    support, queries = config.n_way * config.k_shot, config.n_way * config.n_query
    task = (support + queries) * speed.gradient
    pretraining = config.pretrain.batch * speed.gradient
    if config.pretrain.loss == "episodes":
        pretraining = task
    if config.method == "maml":
        inner = _FIRST_INNER_STEP + _FURTHER_INNER_STEP * max(0, config.inner_steps - 1)
        task = (inner * support + queries) * speed.gradient
    elif config.method == "proto_maml":
        task = (support + queries) * speed.forward
    elif config.method == "supervised":
        task = config.supervised.batch * speed.gradient
    first = max(0, min(config.steps, config.pretrain.steps) - step)
    return config.meta_batch * (first * pretraining + max(0, config.steps - step - first) * task)


def _question_seconds(config: ConfigDict, question: Question, speed: Speed, shapes: int) -> float:
    settings = question.settings(config)
    support, queries = (question.n_way * settings[name] for name in ("k_shot", "n_query"))
    episodes = settings["episodes"]
    if question.protocol == "disjoint":
        episodes = shapes / (support + queries)
    steps = config.inner_steps if question.inner_steps is None else question.inner_steps
    steps = config.scratch.steps if config.method == "scratch" else steps
    adaptations = 1 if question.protocol == "one_support" else episodes
    return adaptations * steps * support * speed.gradient + episodes * queries * speed.forward
