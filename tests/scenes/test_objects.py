"""Synthetic frames, whose true objects are known from the ray caster."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from benchmarks.scenes import overlaps
from data_prep import camera, clouds
from data_prep.primitives import ball, box, cylinder, lathe
from data_prep.readers import geometry
from maml_pointnet import UserError, find_objects
from maml_pointnet.scenes.objects import Scene

TABLE = box(420, 330, 5).at(z=-5)
WALL, FLOOR = box(2500, 5, 1500).at(0, 175, -700), box(3000, 600, 5).at(z=-705)
THINGS = [
    box(80, 50, 40).at(-70),
    cylinder(25, 70, sides=24).at(-5),  # touches the box
    box(40, 30, 30).at(-70, 0, 40),  # stands on it
    ball(25).at(90, -30, 25),
]


def frame(things, eye=(60, -400, 330), background=(TABLE,), noise=0.5, width=280):
    points, parts = camera.frame([*background, *things], eye, noise, width)
    return points, (parts - len(background)).clip(-1)


def assert_found(found, true, least=0.75):
    iou = overlaps(found.ravel(), true.ravel())
    assert iou.shape[0] == iou.shape[1] and iou.max(0).min() > least, iou.round(2)


@pytest.fixture(scope="module")
def touching():
    points, true = frame(THINGS)
    return points, true, find_objects(points)


def test_touching_and_stacked_objects_are_separated_and_numbered_by_size(touching):
    points, true, found = touching
    assert found.shape == true.shape and (found[~points.any(-1)] == -1).all()
    assert_found(found, true)
    assert true[found == 0].mean().round() in (0, 1)
    assert find_objects(points, touching=False).max() == 1


@settings(max_examples=5)
@given(st.integers(0, 99), st.sampled_from([1e-3, 1 / 25.4, 1e3]), st.sampled_from([0, np.nan]))
def test_unit_order_and_the_mark_of_a_missed_return_change_nothing(touching, seed, unit, gap):
    points, _, expected = touching
    order = np.random.default_rng(seed).permutation(expected.size)
    rows = np.where(points.any(-1, keepdims=True), points * unit, gap).reshape(-1, 3)
    np.testing.assert_array_equal(find_objects(rows[order]), expected.ravel()[order])


def test_the_origin_need_not_be_the_sensor(touching, tmp_path):
    points, true, _ = touching
    moved = Rotation.random(rng=3).apply(points.reshape(-1, 3)) + np.array([4e5, 6e6, 80])
    np.save(tmp_path / "frame.npy", moved)
    assert_found(find_objects(tmp_path / "frame.npy"), true)


@pytest.mark.parametrize("eye", [(60, -500, 200), (0, -600, 600), (0, -300, 700)])
def test_a_wall_and_the_floor_are_no_objects(eye):
    apart = [THINGS[0], THINGS[1].at(30), THINGS[3]]
    points, true = frame(apart, eye, (TABLE, WALL, FLOOR), width=360)
    assert_found(find_objects(points), true, 0.65)


def test_a_bowl_and_a_box_behind_another_are_each_one_object():
    bowl = lathe([0, 25, 45, 43, 24, 0], [0, 0, 50, 50, 6, 6], sides=32).at(110)
    points, true = frame(
        [bowl, box(170, 40, 40).at(-60, 60), box(40, 30, 100).at(-60)], (0, -400, 330)
    )
    assert_found(find_objects(points), true)


def test_a_scene_scanned_from_all_around():
    rng, things = np.random.default_rng(0), [THINGS[0], THINGS[1].at(30), THINGS[3]]
    parts = [rng.uniform(-1, 1, (12_000, 3)) * [210, 165, 0]]
    for thing in things:
        mesh = geometry.mesh(thing.vertices, thing.triangles)
        points, radius, _ = clouds.sample(mesh, clouds.Sampling())
        points *= radius
        parts.append(points + thing.vertices.min(0) - points.min(0))
    true = np.arange(-1, 3).repeat([*map(len, parts)])
    assert_found(
        find_objects(np.concatenate(parts) + rng.normal(0, 0.3, (len(true), 3))), true, 0.6
    )


def test_ground_that_rolls_is_still_ground():
    rng = np.random.default_rng(0)
    places = rng.uniform(-20, 20, (30_000, 2))
    posts = np.array([[-15, -15], [0, 3], [14, -8]]).repeat(400, 0)
    posts = posts + 0.6 * np.exp(2j * np.pi * rng.random((1200, 1))).view(float)
    places = np.concatenate([places, posts])
    heights = 0.7 * np.sin(places[:, 0] / 9) + rng.normal(0, 0.03, len(places))
    heights[30_000:] += rng.uniform(0, 4, 1200)
    true = np.arange(-1, 3).repeat([30_000, 400, 400, 400])
    assert_found(find_objects(np.column_stack([places, heights])), true)


def test_a_precise_sensor_finds_small_parts_on_a_large_table():
    small = [cylinder(4, 3, sides=16).at(x) for x in (-60, 0, 60)]
    points, true = frame(small, (0, -200, 420), noise=0.03, width=640)
    assert_found(find_objects(points), true)


def test_a_box_is_measured_in_the_frames_own_coordinates():
    points, _ = frame([box(90, 50, 40).turned("z", 33)])
    scene = Scene(geometry.cloud(points.reshape(-1, 3)))
    centre, size = scene.box(scene.numbers == 0)
    np.testing.assert_allclose(size, [90, 50, 40], atol=2.5)
    # The camera looks at the middle of the box's foot, and the centre is 20 above that.
    distance = np.linalg.norm([60, -400, 330])
    up = np.array([0, -np.hypot(60, 400), -330]) / distance
    np.testing.assert_allclose(centre, [0, 0, distance] + 20 * up, atol=1.5)


def test_an_empty_table_has_no_objects():
    assert find_objects(frame([])[0]).max() == -1


@given(st.integers(0, 999), st.sampled_from([3, 150, 900]), st.permutations([0, 1e-9, 1, 1, 1e200]))
def test_any_cloud_gets_numbers_or_a_message(seed, count, scales):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, 3)).round(seed % 4) * scales[:3]
    try:
        found = find_objects(points)
    except UserError as fault:
        assert "is no scene" in str(fault) or "degrees" in str(fault)
    else:
        assert found.shape == (count,) and {*found} - {-1} == {*range(found.max() + 1)}
