import jax
import numpy as np
import pytest
from scipy import stats

from maml_pointnet.models import sensors
from maml_pointnet.models.backbone import Clouds

RNG = np.random.default_rng(0)
BALL = RNG.normal(size=(1000, 3)).astype(np.float32)
BALL /= np.linalg.norm(BALL, axis=1, keepdims=True)
LEAK = 0.15  # random points leave gaps that no disc closes: on a plane, exp(-π 1.8² / 4), or 8%
ALL = np.ones(1000, bool)
look = jax.jit(lambda points: sensors.look(points, ALL, sensors.camera_at(0.0, 0.0), 4.0))


def test_a_camera_sees_a_ball_up_to_its_tangent():
    seen = np.asarray(look(BALL).seen)
    assert seen[BALL[:, 0] > 0.3].mean() > 0.98  # the tangents touch at x = 1/4
    assert seen[BALL[:, 0] < -0.3].mean() < LEAK


def test_a_plate_casts_a_shadow_in_perspective():
    points = RNG.uniform(-1, 1, (1000, 3)).astype(np.float32)
    is_plate = np.arange(1000) % 8 == 0
    points[is_plate] *= 0.3
    points[:, 0] = np.where(is_plate, 1, -1)
    seen, reach = np.asarray(look(points).seen), abs(points[:, 1:]).max(1)
    assert seen[is_plate].all() and seen[reach > 0.65].all()
    assert seen[~is_plate & (reach < 0.45)].mean() < LEAK  # the shadow reaches 0.3 × 5 / 3


@pytest.mark.parametrize("change", [sensors.scan, sensors.bite])
def test_a_changed_cloud_is_partial_and_normalised_and_keeps_its_true_size(change):
    count = 40
    clouds = Clouds(np.tile(BALL, (count, 1, 1)), np.tile(ALL, (count, 1)), np.full(count, 7.0))
    chances = 1.0 * (np.arange(count) > 0)
    changed, _ = jax.jit(sensors.sometimes, static_argnums=0)(
        change, chances, clouds, jax.random.key(0)
    )
    points, mask, radius = jax.device_get(changed)

    np.testing.assert_array_equal(points[0], BALL)
    assert (np.diff(mask.astype(int)) <= 0).all() and mask.sum(1).min() >= 48
    assert np.median(mask.sum(1)) < 750
    np.testing.assert_allclose(points[1:].sum(1), 0, atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(points, axis=2).max(1), 1, atol=1e-5)
    fitted = []
    for cloud in (r * p[m] for p, m, r in zip(points, mask, radius, strict=True)):
        *centre, rest = np.linalg.lstsq(np.c_[2 * cloud, np.ones(len(cloud))], (cloud**2).sum(1))[0]
        fitted.append(np.sqrt(rest + np.dot(centre, centre)))
    assert np.median(fitted) == pytest.approx(7, rel=0.06)


def test_random_poses_are_uniform_rotations():
    axes = Clouds(np.tile(np.eye(3, dtype=np.float32), (1000, 1, 1)), np.ones((1000, 3), bool))
    turns = np.asarray(jax.jit(sensors.posed)(axes, jax.random.key(0)).points)
    np.testing.assert_allclose(turns @ turns.mT, axes.points, atol=1e-5)
    np.testing.assert_allclose(np.linalg.det(turns), 1, atol=1e-5)
    for entry in turns.reshape(-1, 9).T:  # Archimedes: a height on a sphere is uniform
        assert stats.kstest(entry, stats.uniform(-1, 2).cdf).pvalue > 0.001
