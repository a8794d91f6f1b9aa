import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maml_pointnet.models.backbone import Clouds
from maml_pointnet.models.layers import CloudLayer
from maml_pointnet.models.pointnet import orthogonality_penalty
from tests import reference

MODEL = {"stem": (6, 5), "trunk": (6, 7, 16), "head": (9, 8), "dropout": 0.3}
MAML = reference.method(MODEL, inner_lr=0.05)
PARAMS = reference.awkward_params(MAML)
classify = jax.jit(lambda p, support, queries: MAML.predict(p, MAML.adapt(p, support), queries))
seeds = st.integers(0, 2**32 - 1)


def logits(support, queries):
    with jax.enable_x64():
        return np.asarray(classify(PARAMS, support, queries))


@given(seeds)
def test_point_order_and_padding_change_no_prediction(seed):
    support, query = reference.awkward_episode(seed)
    rng = np.random.default_rng(seed)

    def pad_and_shuffle(clouds):
        points = np.pad(clouds.points, ((0, 0), (0, 7), (0, 0)), constant_values=np.nan)
        mask = np.pad(clouds.mask, ((0, 0), (0, 7)))
        order = rng.permuted(np.indices(mask.shape)[1], axis=1)
        return Clouds(*(part[np.arange(len(mask))[:, None], order] for part in (points, mask)))

    found = logits(
        support._replace(inputs=pad_and_shuffle(support.inputs)), pad_and_shuffle(query.inputs)
    )
    np.testing.assert_allclose(found, logits(support, query.inputs), rtol=1e-7, atol=1e-9)


@given(seeds, st.integers(0, 5))
def test_other_queries_change_no_prediction(seed, index):
    support, query = reference.awkward_episode(seed)
    alone = Clouds(*(part[index : index + 1] for part in query.inputs[:2]))
    np.testing.assert_allclose(
        logits(support, alone)[0], logits(support, query.inputs)[index], rtol=1e-7, atol=1e-9
    )


def test_one_shot_statistics_do_not_blow_a_query_up():
    layer, rng = CloudLayer(512), np.random.default_rng(0)
    support, queries = rng.normal(size=(3, 64)), rng.normal(size=(50, 64))
    variables = layer.init(jax.random.key(0), support)
    variance = (support @ np.asarray(variables["params"]["kernel"]).T).var(0)

    _, found = variables["statistics"]["moments"]

    np.testing.assert_allclose(found, 0.4 * variance + 0.6 * variance.mean(), rtol=1e-4)
    assert layer.apply(variables, queries).max() < 10


def test_default_widths_are_pointnets():
    shapes = jax.eval_shape(lambda: reference.method(n_way=5).init(jax.random.key(0), 24))
    encoder = ["point_0", "point_1", "pooled", "cloud_0", "cloud_1"]
    for tree in (shapes, shapes["input_tnet"], shapes["feature_tnet"]):
        widths = [tree["encoder"][name]["kernel"].shape[0] for name in encoder]
        assert widths == [64, 128, 1024, 512, 256]
    assert [shapes[f"stem_{n}"]["kernel"].shape for n in (0, 1)] == [(64, 3), (64, 64)]
    assert shapes["input_tnet"]["offset"]["kernel"].shape == (256, 3 * 3)
    assert shapes["feature_tnet"]["offset"]["kernel"].shape == (256, 64 * 64)
    assert shapes["logits"]["kernel"].shape == (256, 5)


@pytest.mark.usefixtures("float64")
def test_dropout_acts_only_with_a_key():
    clouds = reference.awkward_episode().support.inputs
    apply = jax.jit(lambda key: MAML.apply(PARAMS, clouds, None, key).logits)
    unpadded = [points[mask] for points, mask in zip(*clouds[:2], strict=True)]
    plain = jax.jit(lambda: reference.pointnet(MAML.backbone.module, PARAMS, unpadded, {})[0])()
    np.testing.assert_allclose(apply(None), plain, rtol=1e-9)
    assert not np.allclose(apply(jax.random.key(0)), plain)
    assert not np.allclose(apply(jax.random.key(0)), apply(jax.random.key(1)))


def test_orthogonality_penalty_is_flat_at_the_identity():
    identity = np.eye(4, dtype=np.float32)[None]
    assert orthogonality_penalty(2 * identity) == 4 * 3**2
    np.testing.assert_array_equal(jax.grad(orthogonality_penalty)(identity), 0)
