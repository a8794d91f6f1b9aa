"""Times the real train command on synthetic clouds: SECONDS POINTS. Prints JSON.

The data set has POINTS real points in each shape's 2,500 rows.
"""

import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from data_prep import store
from maml_pointnet.runs import metrics_log
from maml_pointnet.runs.folder import RunFolder

CLASSES, SHAPES = 15, 6
_LEAST_LINES = 4


def measure(budget: float, points: int, scratch: Path) -> dict[str, float]:
    rng = np.random.default_rng(0)
    shapes = (
        store.Shape(
            rng.normal(size=(points, 3)) * rng.uniform(0.1, 0.3, 3), f"c{n % CLASSES}", str(n)
        )
        for n in range(CLASSES * SHAPES)
    )
    store.write(scratch / "data.h5", shapes, source="benchmark", synthetic=True)
    folder = RunFolder(scratch / "run")
    command = [
        *(sys.executable, "-m", "maml_pointnet.train", "--config=configs/n3k3.py"),
        *(f"--config.data={scratch / 'data.h5'}", f"--workdir={folder.path}"),
        "--config.log_every=1",
    ]

    def wait_for(lines: int, seconds: float) -> list[dict[str, float]]:
        while process.poll() is None:
            found = metrics_log.read(folder)
            if len(found) >= lines and found[-1]["seconds"] >= seconds:
                return found
            time.sleep(0.02 if lines == 1 else 0.5)
        sys.exit(process.returncode)

    launched = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        first = wait_for(1, 0)[-1]["seconds"]
        first_logged = time.perf_counter() - launched
        lines = wait_for(_LEAST_LINES, first + budget)
        process.send_signal(signal.SIGINT)
    steps = np.diff([line["seconds"] for line in lines])
    return {"seconds": float(np.median(steps)), "start_seconds": first_logged - first}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(float(sys.argv[1]), int(sys.argv[2]), Path(folder))))
