"""Times our step, evaluator or checkpoint in a process of its own: MODE CASE SECONDS.

It prints JSON. Unlike the train command, it can go past a data set's 2,500 rows.
"""

import dataclasses
import json
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

from benchmarks.case import Case, median_seconds
from maml_pointnet.config import defaults
from maml_pointnet.data.episodes import Pool
from maml_pointnet.evaluation.evaluator import Evaluator
from maml_pointnet.runs import files
from maml_pointnet.runs.model import method_of
from maml_pointnet.runtime import cache, devices, launch
from maml_pointnet.training.step import Trainer

MOST_EPISODES = 600


def measure(mode: str, case: Case, budget: float) -> dict[str, float]:
    config = defaults()
    config.update(dataclasses.asdict(case))
    launch.start_jax(config.meta_batch)
    members = np.arange(2 * case.k_shot * case.n_way, dtype=np.int32).reshape(case.n_way, -1)
    points = np.random.default_rng(0).standard_normal((members.size, case.num_points, 3), "f")
    counts = np.full(members.size, case.num_points, np.int32)
    pool = Pool(*devices.replicate((points, counts, members)))
    trainer = Trainer(method_of(config), case.n_way, cache.folder())
    state = trainer.initial_state()

    if mode == "evaluate":
        evaluator = Evaluator(trainer.method)

        def episode_seconds(episodes: int) -> float:
            start = time.perf_counter()
            evaluator.episodes(state.params, pool, episodes)
            return (time.perf_counter() - start) / episodes

        # As many as the timed call takes at once, so that this compiles its program.
        block = devices.mesh().size * devices.tasks_at_once(
            evaluator.sampler.points_per_episode(pool)
        )
        episode_seconds(block)
        episodes = block * int(min(MOST_EPISODES, budget / episode_seconds(block)) / block + 1)
        result = {"seconds": episode_seconds(episodes), "episodes": episodes}
    elif mode == "save":
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "latest.npz")
            result = {
                "seconds": median_seconds(
                    lambda: files.write_arrays(path, devices.copy_to_host(state), {}), budget / 8
                )
            }
    else:
        burst = devices.steps_at_once()
        program = trainer.compile(trainer.stages[0], burst, state, pool)

        def work() -> None:
            nonlocal state
            state, _ = jax.block_until_ready(program(state, pool))

        work()
        result = {"seconds": median_seconds(work, budget) / burst}
    result["gpu"] = not devices.is_cpu()
    if result["gpu"]:
        result["device_bytes"] = jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    return result


if __name__ == "__main__":
    launch.use_huge_pages()
    mode, case, budget = sys.argv[1:]
    print(json.dumps(measure(mode, Case(**json.loads(case)), float(budget))))
