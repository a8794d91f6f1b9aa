import jax
import numpy as np
import pytest
from sklearn.preprocessing import minmax_scale

from maml_pointnet import config, learner
from maml_pointnet.data.episodes import Clouds
from maml_pointnet.models.preprocessing import Preprocessing
from tests import reference


@pytest.mark.parametrize(
    ("backbone", "min_max", "poolings"),
    [("pointnet", False, 3), ("pointnet", True, 3), ("hybrid", False, 2), ("local", False, 1)],
)
def test_the_winners_alone_give_the_same_prediction(float64, backbone, min_max, poolings):
    settings = config.defaults()
    settings.update(backbone=backbone, min_max=min_max)
    settings.model.update(stem=(6,), trunk=(7, 12), head=(8,), tnet_gain=0.3)
    settings.local.update(radii=(0.3,), hidden=7, features=12)
    network = learner.backbone(settings, classes=3)
    params, clouds = (
        reference.awkward_params(network),
        reference.awkward_episode(rows=200)[0].inputs,
    )
    whole = jax.jit(network.apply)(params, clouds, None, None)
    variables = {"params": params, "statistics": whole.statistics}

    winners = np.asarray(jax.jit(network.winners)(params, clouds, whole.statistics))

    assert winners.shape == (6, 12 * poolings)
    assert np.take_along_axis(clouds.mask, winners, 1).all()
    described, _ = jax.jit(network.preprocess)(*clouds)
    kept = np.take_along_axis(np.asarray(described), winners[..., None], 1)
    layers = jax.jit(lambda mask: network.module.apply(variables, kept, mask)[0])
    np.testing.assert_allclose(layers(winners >= 0), whole.logits, rtol=1e-8)
    assert not np.allclose(layers(winners != winners[:, :1]), whole.logits)


def test_min_max_scaling_equals_scikit_learns_on_the_real_points(float64):
    clouds = Clouds(*reference.awkward_episode().support.inputs)
    clouds.points[0, :, 2] = 4.0
    scaled, _ = Preprocessing(min_max=True)(*clouds)
    for found, points, mask in zip(np.asarray(scaled), *clouds, strict=True):
        np.testing.assert_allclose(found[mask], minmax_scale(points[mask]), atol=1e-12)
