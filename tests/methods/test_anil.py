import jax
import pytest

from tests import reference

MODEL = {"stem": (6,), "trunk": (7, 16), "head": (), "tnets": False}


@pytest.mark.parametrize(("steps", "second_order"), [(2, True), (1, False)])
def test_it_is_a_dense_maml_with_all_but_the_last_layer_frozen(float64, steps, second_order):
    inner_loop = {"inner_lr": 0.3, "inner_steps": steps, "second_order": second_order}
    anil = reference.method(MODEL, method="anil", **inner_loop)
    params, episode = reference.awkward_params(anil), reference.awkward_episode()

    def dense(params):
        frozen = params.keys() - {"logits"}
        module = anil.backbone.module
        return reference.maml_loss(module, params, episode, 0.3, steps, second_order, frozen)

    def ours(params):
        return anil.loss(params, episode, jax.random.key(0))[0]

    (loss, grads), expected = (jax.jit(jax.value_and_grad(f))(params) for f in (ours, dense))

    assert float(loss) == pytest.approx(float(expected[0]), rel=1e-9)
    for name in params:
        assert reference.relative_error(grads[name], expected[1][name]) < 1e-9, name
