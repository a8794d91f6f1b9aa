import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from maml_pointnet.models import geometry

RADII = (0.1, 0.25)
describe = jax.jit(geometry.describe, static_argnums=(2, 3))


def chair(seed, count=200):
    """A seat and a back, so that it has a heading and two different ends."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 1, (count, 3)) * [1.6, 1, 1]
    points[: count // 2, 2] = 0
    points[count // 2 :, 0] = 0
    return points + 0.01 * rng.normal(size=points.shape)


def test_neighbourhoods_equal_weighted_moments(float64):
    points, radius = chair(0), 0.15
    found = geometry.neighbourhoods(points.T, np.full(200, 1 / 200), 7, radius)

    for index, centre in enumerate(points[:7]):
        bell = np.maximum(1 - np.square(points - centre).sum(1) / (8 * radius**2), 0) ** 4
        covariance = np.cov(points.T, aweights=bell, bias=True)
        offset = (np.average(points, 0, bell) - centre) / radius
        np.testing.assert_allclose(found.offset[:, index], offset, atol=1e-7)
        spread = covariance / (np.trace(covariance) + 0.05 * radius**2)
        np.testing.assert_allclose(found.spread[..., index], spread, atol=1e-7)
        np.testing.assert_allclose(found.density[index], bell.mean() / radius**2)


@given(st.integers(0, 999), st.floats(0, 6.3), st.booleans(), st.floats(0.01, 100))
def test_no_description_depends_on_pose_order_or_padding(seed, angle, mirrored, scale):
    points, rng = chair(seed), np.random.default_rng(seed)
    cos, sin = np.cos(angle), np.sin(angle)
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) * [1 - 2 * mirrored, 1, 1]
    order = rng.permutation(200)
    moved = np.concatenate([scale * points[order] @ turn + rng.normal(size=3), np.ones((30, 3))])

    with jax.enable_x64():
        expected = np.asarray(describe(points, np.ones(200, bool), 200, RADII))
        found = np.asarray(describe(moved, np.arange(230) < 200, 230, RADII))

    np.testing.assert_allclose(found[:, :200], expected[:, order], atol=1e-5)


def test_flat_straight_and_tiny_clouds_have_finite_descriptions():
    points = chair(0).astype(np.float32)
    for shape in ([1, 1, 0], [0, 0, 1], [1, 0, 0], [0, 0, 0]):
        for count in (1, 2, 200):
            found = describe(points * np.float32(shape), np.arange(200) < count, 200, RADII)
            assert np.isfinite(found).all()


@jax.jit
def in_own_poses(points):
    mask = np.ones(len(points), bool)
    surface = geometry.Surface.of(points, mask, len(points), RADII)
    poses = surface.own_poses()
    found = geometry.extents(points, mask, jax.numpy.stack([poses[-1], surface.own_heading()]))
    return jax.vmap(surface.describe)(poses), found


@given(st.integers(0, 999))
def test_the_own_poses_are_the_same_in_any_pose(seed):
    points = chair(seed)
    with jax.enable_x64():
        expected, found = (
            np.asarray(in_own_poses(cloud)[0]).reshape(6, -1)
            for cloud in (points, Rotation.random(rng=seed).apply(points))
        )
    assert cdist(expected, found, "chebyshev").min(1).max() < 1e-4


def test_the_extents_of_a_box_are_its_sides_despite_a_stray_point():
    rng = np.random.default_rng(0)
    points = rng.uniform(-0.5, 0.5, (1000, 3))
    points[np.arange(1000), rng.integers(3, size=1000)] = rng.choice([-0.5, 0.5], 1000)
    points[0] = 0.8
    upright = Rotation.from_euler("z", 0.5).apply(points * [1, 2, 3])
    np.testing.assert_allclose(in_own_poses(upright)[1], [[3, 2, 1], [2, 1, 3]], rtol=0.06)
