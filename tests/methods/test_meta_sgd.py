import jax
import numpy as np
import pytest

from tests import reference

MODEL = {"stem": (6,), "trunk": (7, 16), "head": (), "tnets": False}


def test_the_gradients_of_weights_and_rates_equal_a_dense_networks(float64):
    method = reference.method(MODEL, method="meta_sgd", inner_steps=2)
    params, episode = reference.awkward_params(method), reference.awkward_episode()
    params["rates"] = jax.tree.map(lambda rate: rate / 20, params["rates"])  # of either sign

    def dense(params):
        weights = {name: params[name] for name in params["rates"]}
        return reference.maml_loss(method.backbone.module, weights, episode, params["rates"], 2)

    def ours(params):
        return method.loss(params, episode, jax.random.key(0))[0]

    (loss, grads), expected = (jax.jit(jax.value_and_grad(f))(params) for f in (ours, dense))

    assert float(loss) == pytest.approx(float(expected[0]), rel=1e-9)
    for name in params:
        assert reference.relative_error(grads[name], expected[1][name]) < 1e-9, name


def test_each_adapted_weight_starts_with_mamls_rate():
    method = reference.method(MODEL | {"tnets": True}, method="meta_sgd", adapt_tnets=False)
    params = jax.jit(method.init, static_argnums=1)(jax.random.key(0), 24)
    adapted = {name: params[name] for name in ("stem_0", "encoder", "logits")}
    expected = jax.tree.map(lambda x: np.full(x.shape, 0.4, np.float32), adapted)
    np.testing.assert_equal(jax.device_get(params["rates"]), expected)
