import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from data_prep.errors import UserError
from data_prep.store import Dataset
from maml_pointnet.data.augment import Augmentation
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.data.episodes import Pool, Sampler, member_table
from maml_pointnet.models.backbone import Clouds

LABEL = np.random.default_rng(0).permutation(np.repeat(np.arange(6), [7, 9, 12, 8, 7, 20]))
COUNT = np.random.default_rng(1).integers(1, 17, len(LABEL))
DATA = Dataset(None, COUNT, LABEL, tuple("abcdef"), (), (), "", True, None, None)
# Each point says which shape and row it is, counting from 1 so that padding stands out.
POINTS = np.ones((len(LABEL), 16, 3), np.float32)
POINTS[..., :2] += np.moveaxis(np.indices((len(LABEL), 16)), 0, -1)
POINTS[np.arange(16) >= COUNT[:, None]] = 0
SAMPLER = Sampler(n_way=3, k_shot=2, n_query=3, num_points=10)
draw = jax.jit(SAMPLER.episode)


@given(st.integers(0, 2**31 - 1), st.sets(st.integers(0, 5), min_size=3))
def test_an_episode_leaks_no_shape_class_or_padding(seed, classes):
    allowed = np.isin(LABEL, list(classes))
    allowed[np.random.default_rng(seed).choice(len(LABEL), 2)] = False
    pool = Pool(POINTS, COUNT, member_table(DATA, allowed))

    support, query = jax.device_get(draw(pool, jax.random.key(seed)))

    points, mask = map(np.concatenate, zip(support.inputs[:2], query.inputs[:2], strict=True))
    labels = np.concatenate([support.labels, query.labels])
    shapes = points[:, 0, 0].astype(int) - 1
    assert len(set(shapes)) == 3 * (2 + 3)
    assert allowed[shapes].all()
    assert len(set(zip(labels, LABEL[shapes], strict=True))) == len(set(LABEL[shapes])) == 3
    assert np.bincount(support.labels).tolist() == [2, 2, 2]
    for cloud, real, shape in zip(points, mask, shapes, strict=True):
        assert (cloud[real, 0] == shape + 1).all()
        assert len(set(cloud[real, 1])) == real.sum() == min(COUNT[shape], 10)
        assert not cloud[~real].any()


def test_classes_labels_and_shapes_are_drawn_uniformly():
    pool = jax.device_put(Pool(POINTS, COUNT, member_table(DATA, LABEL >= 2)))
    keys = jax.random.split(jax.random.key(0), 3000)
    shapes = np.asarray(jax.vmap(lambda key: SAMPLER.shapes(pool.members, key))(keys))

    orders = list(map(tuple, LABEL[shapes[:, :, 0]]))
    counts = [orders.count(order) for order in itertools.permutations(range(2, 6), 3)]
    assert chisquare(counts).pvalue > 0.001
    for position in (0, -1):
        drawn = np.bincount(shapes[:, :, position].ravel(), minlength=len(LABEL))
        assert chisquare(drawn[LABEL == 5]).pvalue > 0.001


def test_rows_that_are_padding_in_every_shape_cost_nothing():
    pool = Pool(POINTS, COUNT, member_table(DATA, LABEL >= 0))
    episode = jax.eval_shape(Sampler(3, 2, 3, 2500).episode, pool, jax.random.key(0))
    assert episode.support.inputs.points.shape == (6, 16, 3)


def test_an_impossible_episode_is_refused():
    with pytest.raises(UserError, match="needs 3 classes, and the pool has 2"):
        SAMPLER.check(DATA, LABEL < 2, "the pool")
    with pytest.raises(UserError, match=r"needs 8 shapes .* a has 7, e has 7\."):
        Sampler(3, 4, 4, 10).check(DATA, LABEL >= 0, "the pool")


def test_augmentations_do_what_they_say():
    points = np.random.default_rng(0).normal(size=(200, 50, 3)).astype(np.float32)
    points[:, 40:] = 0
    clouds, key = Clouds(points, points.any(-1)), jax.random.key(0)

    def changed(**settings):
        result = np.asarray(Augmentation(**settings)(clouds, key).points)
        assert not result[:, 40:].any()
        return result[:, :40]

    real = points[:, :40]
    np.testing.assert_array_equal(changed(), real)
    assert (changed(noise=0.01) - real).std() == pytest.approx(0.01, rel=0.02)
    factors = changed(stretch=0.2) / real
    assert np.ptp(factors, axis=1).max() < 1e-5
    assert (factors.min(), factors.max()) == pytest.approx((0.8, 1.2), abs=0.01)
    turned = changed(heading=True)
    np.testing.assert_array_equal(turned[..., 2], real[..., 2])
    turns = (turned[..., :2] @ [1, 1j]) / (real[..., :2] @ [1, 1j])
    np.testing.assert_allclose(turns, np.exp(1j * np.angle(turns[:, :1])) + 0 * turns, atol=1e-4)
    assert abs(turns.mean()) < 0.2


def test_thinning_and_cutting_keep_real_points_first():
    points = np.random.default_rng(0).normal(size=(300, 100, 3)).astype(np.float32)
    points[:, 80:] = 0
    clouds, key = Clouds(points, points.any(-1)), jax.random.key(0)

    thin, mask, _ = jax.device_get(Augmentation(thin=0.75)(clouds, key))
    np.testing.assert_array_equal(thin, points * mask[..., None])
    assert 20 <= mask.sum(1).min() <= 22 and 78 <= mask.sum(1).max() <= 80

    half, mask, _ = jax.device_get(Augmentation(cut=1.0)(clouds, key))
    np.testing.assert_array_equal(mask, np.arange(100) < mask.sum(1, keepdims=True))
    assert mask.sum(1).mean() == pytest.approx(40, abs=1)
    np.testing.assert_allclose(half.sum(1), 0, atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(half, axis=2).max(1), 1, rtol=1e-5)
    # Half of a round Gaussian has 1 - 2/pi of its variance across the cut.
    spreads = np.linalg.eigvalsh(half.mT @ half)
    assert np.median(spreads[:, 0] / spreads[:, 1:].mean(1)) == pytest.approx(0.35, abs=0.05)


def test_a_batch_draws_the_pools_classes_equally_and_no_other_shape():
    allowed = np.isin(LABEL, [1, 2, 5])
    pool = jax.device_put(Pool(POINTS, COUNT, member_table(DATA, allowed)))
    clouds, labels, _ = jax.device_get(SAMPLER.batch(pool, 2000, jax.random.key(0)))

    shapes = clouds.points[:, 0, 0].astype(int) - 1
    assert set(shapes) == set(np.flatnonzero(allowed))
    np.testing.assert_array_equal(np.array([1, 2, 5])[labels], LABEL[shapes])
    assert chisquare(np.bincount(labels)).pvalue > 0.001


def test_a_weighted_batch_draws_shapes_equally_and_weighs_small_classes_more():
    allowed = np.isin(LABEL, [1, 2, 5])
    pool = jax.device_put(Pool(POINTS, COUNT, member_table(DATA, allowed)))
    clouds, labels, weights = jax.device_get(SAMPLER.batch(pool, 2000, jax.random.key(0), 0.5))

    shapes = clouds.points[:, 0, 0].astype(int) - 1
    assert chisquare(np.bincount(shapes, minlength=len(LABEL))[allowed]).pvalue > 0.001
    np.testing.assert_array_equal(np.array([1, 2, 5])[labels], LABEL[shapes])
    np.testing.assert_allclose(weights, np.array([9, 12, 20])[labels] ** -0.5, rtol=1e-6)


def test_the_devices_share_the_loaded_points(project):
    corpus = Corpus(project.data)
    shards = corpus.pool(corpus.data.label >= 0).points.addressable_shards
    assert {s.data.unsafe_buffer_pointer() for s in shards} == {corpus.data.points.ctypes.data}
