"""The sizes that the benchmark times, and how a timing process is told of one."""

import dataclasses
import json
import statistics
import time
from collections.abc import Callable


@dataclasses.dataclass(frozen=True)
class Case:
    """The default is the paper's meta-batch, with as many queries as support shapes."""

    n_way: int = 3
    k_shot: int = 3
    num_points: int = 2500
    inner_steps: int = 1

    def __str__(self) -> str:
        steps = f", {self.inner_steps} inner steps" if self.inner_steps > 1 else ""
        return f"{self.n_way}×{self.k_shot}, {self.num_points:,} points{steps}"

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))


def median_seconds(work: Callable[[], object], budget: float) -> float:
    """Repeats `work`, which must be warm already, until `budget` seconds have passed."""
    times: list[float] = []
    while not times or sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
