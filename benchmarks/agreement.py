"""Checks on the default device that we and the peer compute one meta-gradient. Prints JSON."""

import json
import sys

import jax
import numpy as np
import torch
from flax.traverse_util import flatten_dict

from benchmarks.torch_maml import Task, TorchMaml, initial_params
from maml_pointnet.config import defaults
from maml_pointnet.methods.interface import Episode, Examples
from maml_pointnet.models.backbone import Clouds
from maml_pointnet.runs.model import method_of
from maml_pointnet.runtime import devices, launch
from maml_pointnet.training.step import meta_gradient

TOLERANCE = 1e-9
TASKS, POINTS, PADDING = 3, 40, 8


def relative_error() -> float:
    """In float64, with padding, negative scales, and tasks batched as the device prefers."""
    config, rng = defaults(), np.random.default_rng(0)
    method = method_of(config)
    params = jax.tree.map(
        lambda leaf: rng.normal(size=leaf.shape) / 8,
        jax.eval_shape(lambda: method.init(jax.random.key(0), config.n_way)),
    )
    points = rng.normal(size=(TASKS, 2, 6, POINTS + PADDING, 3))
    mask = jax.numpy.tile(np.arange(POINTS + PADDING) < POINTS, (6, 1))
    labels = np.arange(6) % config.n_way

    def task_loss(params: dict, points: jax.Array, task: jax.Array) -> tuple[jax.Array, jax.Array]:
        episode = Episode(*(Examples(Clouds(part, mask), labels) for part in points[task]))
        return method.loss(params, episode, jax.random.key(0))

    chunk = devices.tasks_at_once(points[0].size // 3)
    with jax.enable_x64():
        ours = jax.jit(lambda p, x: meta_gradient(task_loss, p, x, TASKS, chunk)[0])(params, points)

    theirs = {
        name: torch.tensor(value, requires_grad=True)
        for name, value in flatten_dict(params, sep="/").items()
    }
    timed = initial_params(config.n_way)
    assert {k: v.shape for k, v in theirs.items()} == {k: v.shape for k, v in timed.items()}
    peer = TorchMaml(1, config.inner_lr, config.model.tnet_gain, config.model.orthogonality)
    for support, query in torch.tensor(points[..., :POINTS, :]):
        task = Task(support, torch.tensor(labels), query, torch.tensor(labels))
        (peer.loss(theirs, task, "second") / TASKS).backward()

    found = flatten_dict(jax.device_get(ours), sep="/")
    expected = np.concatenate([np.ravel(value.grad) for value in theirs.values()])
    error = np.concatenate([found[name].ravel() for name in theirs]) - expected
    return float(np.linalg.norm(error) / np.linalg.norm(expected))


if __name__ == "__main__":
    launch.start_jax(TASKS)
    if not (error := relative_error()) < TOLERANCE:
        sys.exit(f"the meta-gradients differ by a relative {error:.1e}")
    print(json.dumps({"error": error, "devices": devices.describe()}))
