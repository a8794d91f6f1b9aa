import numpy as np
import pytest

from data_prep import clouds
from data_prep.coordinates import z_up
from data_prep.errors import UserError
from data_prep.readers import geometry
from data_prep.sampling import Sampling, sample
from tests.data_prep import samples


def test_area_sampling_is_uniform_over_the_surface():
    lower = [[0, 0, 0], [3, 0, 0], [0, 3, 0]]
    upper = [[0, 0, 5], [1, 0, 5], [0, 1, 5]]
    mesh = geometry.mesh(np.array(lower + upper, float), np.array([[0, 1, 2], [3, 4, 5]]))
    cloud = sample(mesh, Sampling()).points
    assert cloud.shape == (2500, 3) and cloud.dtype == np.float32
    on_upper = cloud[:, 2] > 0
    assert on_upper.sum() == pytest.approx(250, abs=1)
    assert on_upper[:500].sum() == pytest.approx(50, abs=20)  # in random order
    x, y, _ = ((cloud - cloud.min(axis=0)) * 5 / np.ptp(cloud[:, 2]))[~on_upper].T
    assert (x + y).max() < 3.001
    for near_a_corner in (x > 1.5, y > 1.5, x + y < 1.5):
        assert near_a_corner.mean() == pytest.approx(0.25, abs=0.03)


def test_large_cloud_is_thinned_without_bias_or_repeats():
    rng = np.random.default_rng(0)
    dense, sparse = rng.random((90_000, 3)), rng.random((10_000, 3)) + np.array([9, 0, 0])
    cloud = clouds.from_array(np.vstack([dense, sparse]))
    assert len(np.unique(cloud, axis=0)) == 2500
    assert (cloud[:, 0] > 0.5).mean() == pytest.approx(0.1, abs=0.02)
    assert (cloud[:500, 0] > 0.5).mean() == pytest.approx(0.1, abs=0.04)
    np.testing.assert_allclose(cloud.mean(axis=0), 0, atol=1e-6)
    assert np.linalg.norm(cloud, axis=1).max() == pytest.approx(1)


GRID = np.mgrid[:21, :21, :21].reshape(3, -1).T.astype(float)


@pytest.mark.parametrize("points", [samples.points(300), samples.points(20_000), GRID])
def test_order_unit_and_offset_change_no_point(points):
    twin = np.random.default_rng(1).permutation(points) * 0.0254 + [5e5, 5e6, 30]
    before = twin.copy()
    np.testing.assert_allclose(clouds.from_array(twin), clouds.from_array(points), atol=1e-6)
    np.testing.assert_array_equal(twin, before)


@pytest.mark.parametrize("unit", [1e-200, 0.0254, 1e200])
def test_the_radius_restores_the_true_size(unit):
    points = np.random.default_rng(0).random((3000, 3))
    scan = clouds.read((np.vstack([points, [[40, 0, 0]]]) + 7) * unit)
    mesh = sample(geometry.mesh(samples.VERTICES * unit, np.array(samples.TRIANGLES)), Sampling())
    for cloud, sides in ((scan, 1), (mesh, np.ptp(samples.VERTICES, axis=0))):
        np.testing.assert_allclose(
            np.ptp(cloud.points, axis=0) * (cloud.radius / unit), sides, 0.03
        )
    assert (scan.is_mesh, mesh.is_mesh) == (False, True)


def test_rounding_changes_few_of_the_chosen_points():
    points = np.random.default_rng(0).normal(size=(100_000, 3))
    exact, rounded = clouds.from_array(points), clouds.from_array(points.round(5))
    nearest = np.linalg.norm(exact[:500, None] - rounded, axis=2).min(axis=1)
    assert (nearest < 2e-3).mean() > 0.98


def test_order_of_faces_corners_and_vertices_changes_no_point():
    rng = np.random.default_rng(0)
    triangles, order = np.array(samples.TRIANGLES), rng.permutation(10)
    shuffled = rng.permuted(rng.permutation(np.argsort(order)[triangles]), axis=1)
    np.testing.assert_allclose(
        sample(geometry.mesh(samples.VERTICES[order], shuffled), Sampling()).points,
        sample(geometry.mesh(samples.VERTICES, triangles), Sampling()).points,
        atol=1e-6,
    )


def test_y_up_is_rotated_without_mirroring():
    x, y, z = samples.points().T
    np.testing.assert_array_equal(
        clouds.from_array(samples.points(), Sampling(up="y")),
        clouds.from_array(np.column_stack([x, -z, y])),
    )


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_every_up_axis_is_turned_upright_without_mirroring(up):
    turn = z_up(np.eye(3), up)
    assert np.linalg.det(turn) == 1
    assert turn[2, "xyz".index(up[-1])] == (-1 if "-" in up else 1)
    upright = clouds.from_array(samples.points() @ turn, Sampling(up))
    np.testing.assert_array_equal(upright, clouds.from_array(samples.points()))


def test_seed_changes_the_choice():
    first, second = (clouds.from_array(GRID, Sampling(seed=seed)) for seed in (0, 1))
    assert np.abs(first - second).mean() > 0.1


def test_unknown_up_axis_is_refused():
    with pytest.raises(UserError, match="up is 'w'"):
        Sampling(up="w")


def test_a_few_far_points_are_dropped_and_a_distant_part_is_not():
    scan = np.random.default_rng(0).random((3000, 3)) + np.array([5e5, 4e6, 100])
    strays = [[0, 0, 0]] * 20 + [scan[0] + 50]
    found = clouds.from_array(np.vstack([scan, strays]))
    np.testing.assert_allclose(found, clouds.from_array(scan), atol=1e-5)
    two_parts = clouds.from_array(np.vstack([scan, scan[:100] + 50]))
    assert (np.linalg.norm(two_parts, axis=1) > 0.9).mean() == pytest.approx(1 / 31, abs=0.01)
