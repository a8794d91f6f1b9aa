"""Missed returns and strays go, and no part of the object does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_prep import clouds
from data_prep.errors import UserError

SEEDS = st.integers(0, 999)
SIZES = st.sampled_from([300, 2000, 20_000])


def directions(rng, count):
    vectors = rng.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def egg(rng, count):
    return directions(rng, count) * [1, 0.6, 0.4]


def assert_cleaned(rng, scan, rubbish):
    found = clouds.from_array(rng.permutation(np.vstack([scan, rubbish])))
    np.testing.assert_allclose(found, clouds.from_array(scan), atol=1e-4)


@given(SEEDS, SIZES, st.sampled_from([0, 0.01, 0.3, 9]), st.sampled_from([0, 2, 5e6]))
def test_rows_of_zeros_go_in_any_share(seed, size, share, distance):
    rng = np.random.default_rng(seed)
    assert_cleaned(rng, egg(rng, size) + distance, np.zeros((2 + int(share * size), 3)))


def test_missed_returns_go_after_scans_have_been_moved():
    rng = np.random.default_rng(0)
    assert_cleaned(rng, egg(rng, 2000), np.tile([[0.5, -1.5, 0.2], [0, 1, 1]], (1500, 1)))


def test_one_zero_goes_unless_it_is_among_its_neighbours():
    rng = np.random.default_rng(0)
    scan = egg(rng, 2000)
    assert_cleaned(rng, scan + np.array([0, 0, 1]), np.zeros((1, 3)))
    assert len(clouds.from_array(scan - scan[7])) == 2000
    assert len(clouds.from_array(np.mgrid[:9, :9, :9].reshape(3, -1).T)) == 9**3


@given(SEEDS, SIZES, st.floats(0.02, 0.1), st.sampled_from([3, 30, 1e5]), st.sampled_from([1, 3]))
def test_scattered_points_go(seed, size, share, distance, repeats):
    rng, count = np.random.default_rng(seed), int(share * size)
    strays = directions(rng, count) * distance * rng.uniform(1, 3, (count, 1))
    assert_cleaned(rng, egg(rng, size) + 10, np.repeat(strays[::repeats], repeats, axis=0) + 10)


@given(SEEDS, st.integers(8, 60), st.floats(2, 8))
def test_a_thin_pole_stays(seed, count, height):
    rng = np.random.default_rng(seed)
    pole = np.column_stack([rng.normal(0, 0.02, (count, 2)), rng.uniform(0, height, count)])
    assert len(clouds.from_array(np.vstack([egg(rng, 2000), pole]))) == 2000 + count


def test_a_pole_stays_while_the_scatter_around_it_goes():
    rng = np.random.default_rng(0)
    lamp = np.vstack([egg(rng, 2000), np.linspace([0, 0, 0.4], [0, 0, 3], 40)])
    assert_cleaned(rng, lamp, directions(rng, 80) * rng.uniform(8, 20, (80, 1)))


@given(SEEDS, st.integers(4, 60), st.floats(1, 6))
def test_a_sparse_far_side_stays(seed, count, depth):
    rng = np.random.default_rng(seed)
    near, far = (rng.uniform(-1, 1, (n, 3)) * [1, 0.02, 0.7] for n in (2000, count))
    assert len(clouds.from_array(np.vstack([near, far + np.array([0, depth, 0])]))) == 2000 + count


def test_too_few_points_are_refused_however_often_they_repeat():
    with pytest.raises(UserError, match="3 distinct points, too few"):
        clouds.from_array(np.tile(np.eye(3), (50, 1)))


def test_scatter_that_reaches_the_object_goes_but_for_what_touches_it():
    rng = np.random.default_rng(0)
    dirty = np.vstack([directions(rng, 2000) * [1, 0.2, 0.2], rng.uniform(-1.5, 1.5, (200, 3))])
    cloud = clouds.from_array(dirty)
    assert 2000 <= len(cloud) < 2010
    assert np.hypot(*cloud.T[1:]).max() < 0.4
