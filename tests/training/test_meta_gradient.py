import jax
import numpy as np
import pytest
from jax.sharding import Mesh

from maml_pointnet.runtime.devices import AXIS
from maml_pointnet.training.step import meta_gradient
from tests import reference

METHOD = reference.method(
    {"stem": (6,), "trunk": (7, 16), "head": (), "tnets": False}, inner_lr=0.1
)
PARAMS = reference.awkward_params(METHOD)
EPISODES = [reference.awkward_episode(seed) for seed in range(5)]
one_task = jax.jit(jax.value_and_grad(METHOD.loss, has_aux=True))


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    ("tasks", "devices", "chunk"), [(4, 1, 1), (4, 2, 4), (5, 2, 2), (4, 3, 1), (1, 2, 1)]
)
def test_any_division_of_the_tasks_gives_their_mean(tasks, devices, chunk, monkeypatch):
    def task_loss(params, leaves, task):
        episode = jax.tree.structure(EPISODES[0]).unflatten(x[task] for x in leaves)
        return METHOD.loss(params, episode, jax.random.key(0))

    mesh = Mesh(np.array(jax.devices("cpu")[:devices]), (AXIS,))
    monkeypatch.setattr("maml_pointnet.runtime.devices.mesh", lambda: mesh)
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *EPISODES)
    grads, loss, accuracy = jax.jit(
        lambda *args: meta_gradient(task_loss, *args, tasks=tasks, chunk=chunk)
    )(PARAMS, jax.tree.leaves(stacked))

    each = [one_task(PARAMS, episode, jax.random.key(0)) for episode in EPISODES[:tasks]]
    means, expected = jax.tree.map(lambda *parts: np.mean(parts, axis=0), *each)
    assert reference.relative_error(grads, expected) < 1e-9
    np.testing.assert_allclose((loss, accuracy), means, rtol=1e-6)
