import jax
import numpy as np
import pytest
from sklearn.preprocessing import minmax_scale

from maml_pointnet.models.backbone import Clouds
from tests import reference


@pytest.mark.parametrize(
    ("backbone", "min_max", "poolings"),
    [("pointnet", False, 3), ("pointnet", True, 3), ("hybrid", False, 2), ("local", False, 1)],
)
def test_the_winners_alone_give_the_same_prediction(float64, backbone, min_max, poolings):
    model = {"stem": (6,), "trunk": (7, 12), "head": (8,), "tnet_gain": 0.3}
    local = {"local__radii": (0.3,), "local__hidden": 7, "local__features": 12}
    method = reference.method(model, backbone=backbone, min_max=min_max, **local)
    network, params = method.backbone, reference.awkward_params(method)
    clouds = reference.awkward_episode(rows=200).support.inputs
    whole = jax.jit(network)(params, clouds, None, None)
    variables = {"params": params, "statistics": whole.statistics}

    winners = np.asarray(jax.jit(network.winners)(params, clouds, whole.statistics))

    assert winners.shape == (6, 12 * poolings)
    assert np.take_along_axis(clouds.mask, winners, 1).all()
    described, _ = jax.jit(network.preprocess)(clouds)
    kept = np.take_along_axis(np.asarray(described), winners[..., None], 1)
    layers = jax.jit(lambda mask: network.module.apply(variables, kept, mask)[0])
    np.testing.assert_allclose(layers(winners >= 0), whole.features, rtol=1e-8)
    assert not np.allclose(layers(winners != winners[:, :1]), whole.features)


def test_min_max_scaling_equals_scikit_learns_on_the_real_points(float64):
    clouds = Clouds(*reference.awkward_episode().support.inputs)
    clouds.points[0, :, 2] = 4.0
    scaled, _ = reference.method(min_max=True).backbone.preprocess(clouds)
    for found, points, mask in zip(np.asarray(scaled), *clouds[:2], strict=True):
        np.testing.assert_allclose(found[mask], minmax_scale(points[mask]), atol=1e-12)
