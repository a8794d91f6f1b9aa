"""Times the real predict command, on synthetic scans with five classes of three examples."""

import os
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import processes
from data_prep import clouds, synthetic

LARGE_POINTS = 10_000_000
MANY = (1_000, 10_000)


class Timing(NamedTuple):
    seconds: float
    peak_bytes: int


def measure(deadline: float | None, source: Path | None = None) -> dict[str, Timing]:
    """Whole commands, start-up included, by what they classify."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        scans = _write_examples(root)
        for count in MANY:
            (root / str(count)).mkdir()
            for index in range(count):
                os.link(scans[index % len(scans)], root / str(count) / f"{index}.xyz")
        _write_large_ply(root / "large.ply", np.loadtxt(scans[0], np.float32))

        def run(path: Path) -> Timing:
            start = time.perf_counter()
            command = ("maml_pointnet.predict", f"--support={root}/examples", path)
            finished = processes.run(
                *command, timeout=deadline and deadline - time.monotonic(), source=source
            )
            return Timing(time.perf_counter() - start, finished.peak_bytes)

        paths = {"first": scans[0], "one": scans[0], "large": root / "large.ply"}
        paths |= {str(count): root / str(count) for count in MANY}
        return {name: run(path) for name, path in paths.items()}


def _write_examples(root: Path) -> list[Path]:
    """Text files of 2,500 points, the slowest format to read."""
    synthetic.generate(root / "meshes", shapes_per_class=3)
    paths = []
    for mesh in sorted((root / "meshes").glob("*/*"))[:15]:
        paths.append(root / "examples" / mesh.parent.name / f"{mesh.stem}.xyz")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(paths[-1], clouds.from_file(mesh), "%.6f")
    return paths


def _write_large_ply(path: Path, cloud: np.ndarray) -> None:
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {LARGE_POINTS}\n{axes}"
    rng = np.random.default_rng(0)
    with path.open("wb") as stream:
        stream.write(f"{header}end_header\n".encode())
        for _ in range(LARGE_POINTS // len(cloud)):
            stream.write((cloud + rng.normal(0, 0.005, cloud.shape)).astype("<f4").tobytes())
