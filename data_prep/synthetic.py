"""A data set that needs no download: synthetic meshes, sent through the real preparation."""

import tempfile
from pathlib import Path

import numpy as np

from data_prep import catalogue, pipeline, primitives
from data_prep.folder import find
from data_prep.sources import open_source

_STRETCH = 0.25  # each axis is scaled by up to exp(±this)
_TILT_DEGREES = 8


def generate(folder: Path, shapes_per_class: int = 30, seed: int = 0) -> None:
    """Writes `<folder>/<class>/<class>_0001.off` and so on, z-up and facing any way."""
    for label, (name, recipe) in enumerate(catalogue.RECIPES.items()):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(1, shapes_per_class + 1):
            rng = np.random.default_rng([seed, label, number])
            shape = (
                primitives.join(recipe(rng.uniform))
                .scaled(*np.exp(rng.uniform(-_STRETCH, _STRETCH, 3)))
                .turned("x", rng.uniform(-_TILT_DEGREES, _TILT_DEGREES))
                .turned("z", rng.uniform(0, 360))
            )
            (folder / name / f"{name}_{number:04}.off").write_text(_as_off(shape))


def prepare(out: Path, shapes_per_class: int = 30, seed: int = 0) -> None:
    """Writes the HDF5 data set of such meshes, marked as synthetic."""
    with tempfile.TemporaryDirectory() as scratch:
        generate(Path(scratch), shapes_per_class, seed)
        with open_source(Path(scratch)) as source:
            pipeline.prepare(find(source), out, source="synthetic", seed=seed, synthetic=True)


def _as_off(shape: primitives.Part) -> str:
    vertices, triangles = shape.vertices, shape.triangles
    return (
        f"OFF\n{len(vertices)} {len(triangles)} 0\n"
        + "%.5f %.5f %.5f\n" * len(vertices) % tuple(vertices.ravel().tolist())
        + "3 %d %d %d\n" * len(triangles) % tuple(triangles.ravel().tolist())
    )
