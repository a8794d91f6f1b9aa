import multiprocessing
import os

import pytest

from data_prep import parallel
from data_prep.errors import UserError


def test_results_keep_their_order_and_workers_end():
    assert list(parallel.ordered_map(str, range(1000), workers=3)) == list(map(str, range(1000)))
    assert not multiprocessing.active_children()


def test_dead_worker_is_reported():
    with pytest.raises(UserError, match="worker process died"):
        list(parallel.ordered_map(os._exit, [1, 1], workers=2))
