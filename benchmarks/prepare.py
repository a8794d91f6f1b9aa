"""Preparation's speed beside trimesh's, and its memory as the files grow tenfold."""

import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import trimesh

from benchmarks import processes
from data_prep import clouds, store, synthetic

_REPEATS = 3
_FILES = 120


def measure(meshes: Path | None) -> dict[str, Any]:
    """Measures on the OFF files below `meshes`, or on synthetic ones."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = meshes or scratch / "synthetic"
        if meshes is None:
            synthetic.generate(folder, shapes_per_class=3)
        files = sorted(folder.resolve().rglob("[!.]*.[oO][fF][fF]"))
        if not files:
            raise FileNotFoundError(f"there is no OFF file below {folder}")
        ours, peer = _best_seconds(files, clouds.from_file, _trimesh_load_and_sample)
        spread = files[:: max(1, len(files) // _FILES)]
        counts = [len(spread), 10 * len(spread)]
        return {
            "meshes": "synthetic" if meshes is None else "real",
            "files": len(files),
            "megabytes": sum(file.stat().st_size for file in files) / 1e6,
            "seconds": ours,
            "trimesh_seconds": peer,
            "speedup": peer / ours,
            "memory_files": counts,
            "peak_megabytes": [_peak_megabytes(spread, n, scratch / str(n)) for n in counts],
        }


def _trimesh_load_and_sample(file: Path) -> None:
    # Without its default merging of vertices, which sampling does not need.
    trimesh.sample.sample_surface(trimesh.load_mesh(file, process=False), store.ROWS)


def _best_seconds(files: list[Path], *contenders: Callable[[Path], object]) -> list[float]:
    """Each contender's best time on each file, summed. They alternate, to share any noise."""
    totals = [0.0] * len(contenders)
    for file, (index, contender) in itertools.product(files, enumerate(contenders)):
        totals[index] += min(_seconds(contender, file) for _ in range(_REPEATS))
    return totals


def _seconds(function: Callable[[Path], object], file: Path) -> float:
    """Processor time over all threads: what one core would take."""
    start = time.process_time()
    function(file)
    return time.process_time() - start


def _peak_megabytes(files: list[Path], count: int, folder: Path) -> float:
    """The peak resident memory of the real command, with one worker, on `count` linked files."""
    (folder / "class").mkdir(parents=True)
    for index in range(count):
        (folder / "class" / f"{index}.off").symlink_to(files[index % len(files)])
    flags = [f"--source={folder}", f"--out={folder}.h5", "--workers=1"]
    return processes.run("data_prep.folder", *flags).peak_bytes / 1e6
