import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maml_pointnet.models import pooling


@pytest.mark.parametrize("search", [pooling.search_in_tiles, pooling.search_at_once])
@pytest.mark.parametrize("points", [1, 9, 2561])
@given(seed=st.integers(0, 2**32 - 1), share=st.floats(0, 1))
def test_search_finds_a_real_point_with_the_largest_score(search, points, seed, share):
    rng = np.random.default_rng(seed)
    # Small whole numbers make the sums exact and ties common.
    x = rng.integers(-9, 10, (3, points, 4)).astype(np.float32)
    kernel = rng.integers(-9, 10, (11, 4)).astype(np.float32)
    mask = rng.random((3, points)) < share
    mask[np.arange(3), rng.integers(0, points, 3)] = True
    x[~mask] = 1000

    scores, winners = jax.device_get(jax.jit(search)(x, mask, kernel))

    np.testing.assert_array_equal(jax.jit(pooling.max_pool)(x, mask, kernel), scores)
    np.testing.assert_array_equal(scores, np.where(mask[..., None], x @ kernel.T, -np.inf).max(1))
    for cloud, real, rows in zip(x, mask, winners, strict=True):
        assert real[rows].all()
        np.testing.assert_array_equal(
            (cloud[rows] * kernel).sum(1), (cloud[real] @ kernel.T).max(0)
        )
