import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maml_pointnet.methods.interface import Episode, Examples, Output
from maml_pointnet.methods.maml import Maml
from tests import reference

pytestmark = pytest.mark.usefixtures("float64")
SMALL = {"stem": (6,), "trunk": (7, 16), "head": (8,), "tnet_gain": 0.3}
NO_TNETS = {"stem": (6,), "trunk": (7, 16), "head": (8,), "tnets": False}


def meta_gradient(method, params, episode):
    return jax.jit(jax.value_and_grad(lambda p: method.loss(p, episode, jax.random.key(0))[0]))(
        params
    )


@pytest.mark.parametrize(
    ("model", "steps", "second_order"),
    [
        ({}, 1, True),
        (NO_TNETS, 0, True),
        (NO_TNETS, 4, True),
        (NO_TNETS, 2, False),
    ],
    ids=["paper", "no-step", "four-steps", "first-order"],
)
def test_meta_gradient_equals_a_dense_pointnets(model, steps, second_order, request):
    if not model:
        request.getfixturevalue("optimised")
    method = reference.method(model, inner_lr=0.02, inner_steps=steps, second_order=second_order)
    params, episode = reference.awkward_params(method), reference.awkward_episode()
    module = method.backbone.module

    loss, grads = meta_gradient(method, params, episode)

    dense = jax.value_and_grad(
        lambda p: reference.maml_loss(module, p, episode, 0.02, steps, second_order)
    )
    expected_loss, expected = jax.jit(dense)(params)
    assert float(loss) == pytest.approx(float(expected_loss), rel=1e-9)
    for name in expected:
        assert reference.relative_error(grads[name], expected[name]) < 1e-9, name


def test_meta_gradient_agrees_with_finite_differences():
    model = SMALL | {"orthogonality": 0.1, "dropout": 0.2}
    method = reference.method(model, inner_lr=0.05, inner_steps=2)
    params, episode = reference.awkward_params(method), reference.awkward_episode()
    loss = jax.jit(lambda p: method.loss(p, episode, jax.random.key(0))[0])
    _, grads = meta_gradient(method, params, episode)

    for seed in (1, 2, 3):
        direction = reference.awkward_params(method, seed)
        above, below = (
            loss(jax.tree.map(lambda p, d, h=h: p + h * d, params, direction))
            for h in (1e-8, -1e-8)
        )
        slope = sum(jax.tree.leaves(jax.tree.map(np.vdot, grads, direction)))
        assert (above - below) / 2e-8 == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize("adapt_tnets", [True, False])
def test_inner_update_changes_every_parameter_but_those_left_out(adapt_tnets):
    method = reference.method(SMALL, adapt_tnets=adapt_tnets)
    params = reference.awkward_params(method)

    fast, _ = method.adapt(params, reference.awkward_episode().support)

    moved = jax.tree.map(lambda before, after: bool((before != after).any()), params, fast)
    for path, changed in jax.tree.leaves_with_path(moved):
        assert changed == (adapt_tnets or "tnet" not in path[0].key), path


@pytest.mark.parametrize("second_order", [True, False])
def test_any_parameter_tree_gives_logistic_regressions_closed_form(second_order):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 10, 4)), rng.integers(0, 2, (2, 10))
    w = rng.normal(size=4)

    def apply(params, inputs, statistics, key):
        score = inputs @ params[0][0]
        return Output(jnp.stack([jnp.zeros_like(score), score], axis=1))

    episode = Episode(Examples(x[0], y[0]), Examples(x[1], y[1]))
    _, grads = meta_gradient(Maml(apply, 0.4, 1, second_order), [(w,)], episode)

    p = 1 / (1 + np.exp(-x[0] @ w))
    fast = w - 0.4 * x[0].T @ (p - y[0]) / 10
    query_gradient = x[1].T @ (1 / (1 + np.exp(-x[1] @ fast)) - y[1]) / 10
    hessian = x[0].T * (p * (1 - p)) @ x[0] / 10
    expected = query_gradient - second_order * 0.4 * hessian @ query_gradient
    np.testing.assert_allclose(grads[0][0], expected, rtol=1e-12)
