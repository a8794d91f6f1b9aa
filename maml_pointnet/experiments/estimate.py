"""How long the work will take: its passes through each network, at their speed on this machine."""

import functools
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from maml_pointnet.experiments.paper import EvaluationSpec
from maml_pointnet.experiments.plan import Work, describe
from maml_pointnet.methods.interface import Method, Stage
from maml_pointnet.models.backbone import Backbone, Clouds
from maml_pointnet.runs.model import method_of
from maml_pointnet.runtime import devices, launch, programs

_PROBE_CLOUDS = 12
_PROBE_SECONDS = 0.3
# Second-order MAML's first and further inner steps, in gradients of the support set.
_FIRST_INNER_STEP, _FURTHER_INNER_STEP = 1.5, 2.1
# Starting a run and compiling its step, and compiling an evaluation, in compilations of the probe.
_RUN_START, _EVALUATION_START, _HEAD_EVALUATION_START = 6.0, 1.0, 0.2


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
        """Gives the time of all the work, when each run starts on the device that is free first."""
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
    gpus = 0 if devices.is_cpu() else devices.mesh().size
    probe, seconds = functools.cache(_probe), []
    for item in work:
        method, data = method_of(item.run.config), describe(item.run.config.data)
        speed = probe(method.backbone, min(method.config.num_points, data.rows))
        seconds.append(_seconds(item, method, speed, data.shapes // 5))
    return Estimate(seconds, jax.devices()[0].device_kind if gpus else devices.hardware(), gpus)


def _probe(backbone: Backbone, rows: int) -> Speed:
    def output(params: Any, index: jax.Array, training: bool) -> jax.Array:
        key = jax.random.key(index)
        points = jax.random.uniform(key, (_PROBE_CLOUDS, rows, 3), minval=-1)
        clouds = Clouds(points, points[..., 0] < 2)
        return backbone(params, clouds, None, key if training else None).features.std()

    def timed(function: Callable[[Any, jax.Array], jax.Array]) -> tuple[float, float]:
        program, points = programs.DeviceMap(function), _PROBE_CLOUDS * rows
        size, chunk = devices.mesh().size, devices.tasks_at_once(points)
        times: list[float] = []
        while len(times) < 3 or sum(times[1:]) < _PROBE_SECONDS:
            start = time.perf_counter()
            program(params, count=size * chunk, points=points)
            times.append(time.perf_counter() - start)
        clouds = _PROBE_CLOUDS * chunk * (size if devices.is_cpu() else 1)  # a run gets one GPU
        return float(np.median(times[1:])) / clouds, times[0] - times[1]

    rng, shapes = np.random.default_rng(0), jax.eval_shape(backbone.init, jax.random.key(0))
    params = jax.tree.map(lambda leaf: rng.standard_normal(leaf.shape, np.float32) / 9, shapes)
    params = devices.replicate(params)
    gradient, first = timed(lambda at, index: optax.tree.norm(jax.grad(output)(at, index, True)))
    forward, second = timed(lambda at, index: output(at, index, False))
    return Speed(gradient, forward, first + second)


def _seconds(work: Work, method: Method, speed: Speed, held_out: int) -> float:
    config, specs, seconds = method.config, list(work.evaluations), 0.0
    validations = 0
    if work.step is not None:
        step, validations = work.step, (config.steps - work.step - 1) // config.eval_every + 1 or 1
        for stage in method.stages():
            steps = max(0, min(stage.end, config.steps) - step)
            seconds += steps * config.meta_batch * _task_seconds(method, stage, speed)
            step += steps
        # A CPU core without a task of its own adds little.
        seconds *= max(1, devices.mesh().size / config.meta_batch) ** 0.5 if devices.is_cpu() else 1
        seconds += _RUN_START * speed.compiling
    if method.embeds:
        pools = len({spec.part for spec in specs})
        starts = pools + _HEAD_EVALUATION_START * len({spec[:2] for spec in specs})
        passes = pools + validations + bool(validations)
        return seconds + passes * held_out * speed.forward + starts * speed.compiling
    shapes = {(spec[:2], spec.part == "transfer", spec.inner_steps) for spec in specs}
    own = EvaluationSpec(config.n_way, config.k_shot)
    specs += [own._replace(part="validation")] * validations + [own] * bool(validations)
    seconds += (1 + _EVALUATION_START * len(shapes)) * speed.compiling
    return seconds + sum(_evaluation_seconds(method, spec, speed, held_out) for spec in specs)


def _task_seconds(method: Method, stage: Stage, speed: Speed) -> float:
    support, queries = method.way * method.config.k_shot, method.way * method.config.n_query
    if steps := method.backbone_steps:
        support *= _FIRST_INNER_STEP + _FURTHER_INNER_STEP * (steps - 1)
    clouds = stage.batch or support + queries
    return clouds * (speed.forward if "backbone" in stage.frozen else speed.gradient)


def _evaluation_seconds(method: Method, spec: EvaluationSpec, speed: Speed, shapes: int) -> float:
    settings, steps = spec.settings(method.config), method.backbone_steps
    support, queries = (spec.n_way * settings[name] for name in ("k_shot", "n_query"))
    episodes = shapes / (support + queries) if spec.protocol == "disjoint" else settings["episodes"]
    steps = spec.inner_steps if steps and spec.inner_steps is not None else steps
    adaptations = 1 if spec.protocol == "one_support" else episodes
    adapting = adaptations * support * max(steps * speed.gradient, speed.forward)
    return adapting + episodes * queries * speed.forward
