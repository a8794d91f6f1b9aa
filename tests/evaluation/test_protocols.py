import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from maml_pointnet.data.episodes import Sampler
from maml_pointnet.evaluation import evaluator as protocols

SAMPLER = Sampler(n_way=3, k_shot=2, n_query=1, num_points=1)
pools = st.lists(st.integers(3, 40), min_size=3, max_size=6)
seeds = st.integers(0, 2**31 - 1)


def members(sizes):
    """Shape 100c + i is the i-th of class c. Class 0 is outside the pool."""
    sizes = np.array([0, *sizes, 0, 0, 0])[:7, None]
    table = 100 * np.arange(7)[:, None] + np.arange(40)
    return np.where(np.arange(40) < sizes, table, -1).astype(np.int32)


@given(pools, seeds, st.sampled_from(sorted(protocols.PROTOCOLS)))
def test_an_episode_has_distinct_shapes_of_distinct_classes(sizes, seed, name):
    table = protocols.PROTOCOLS[name](SAMPLER, members(sizes), 9, seed)
    np.testing.assert_array_equal(
        table, protocols.PROTOCOLS[name](SAMPLER, members(sizes), 9, seed)
    )
    assert np.isin(table, members(sizes)).all()
    assert table.min() >= 0
    for episode in table:
        assert len(np.unique(episode)) == 9
        assert len(np.unique(episode // 100)) == 3
        assert (episode // 100 == episode[:, :1] // 100).all()


@given(pools, seeds)
def test_disjoint_tasks_share_no_shape_and_leave_no_task_out(sizes, seed):
    table = protocols.disjoint(SAMPLER, members(sizes), 1, seed)
    assert len(np.unique(table)) == table.size
    left = np.array(sizes) - np.bincount(table.ravel() // 100, minlength=len(sizes) + 1)[1:]
    assert (left >= 3).sum() < 3


def test_one_support_set_meets_many_query_sets():
    table = protocols.one_support(SAMPLER, members([40] * 5), 100, 0)
    assert (table[:, :, :2] == table[0, :, :2]).all()
    assert len(np.unique(table[:, :, 2:], axis=0)) > 90


def test_more_random_episodes_begin_with_the_same_ones():
    few, many = (protocols.random(SAMPLER, members([40] * 5), n, 3) for n in (7, 250))
    np.testing.assert_array_equal(few, many[:7])
    assert len(np.unique(many, axis=0)) == 250
