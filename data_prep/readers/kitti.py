"""Bare rows of float32: four to a point in KITTI's .bin, and five in nuScenes' .pcd.bin."""

from typing import BinaryIO

import numpy as np

from data_prep.readers import geometry

_WIDTHS = range(3, 9)
_VALUES_TRIED = 840 * 100  # a multiple of every width


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    data = stream.read()
    width = 5 if context.name.lower().endswith(".pcd.bin") else 4
    values = np.frombuffer(data, "<f4", len(data) // 4)
    if len(data) % (4 * width) or not _repeats_every(width, values):
        raise ValueError(
            f"does not hold clear rows of {width} floats. A .bin has four, as in KITTI, and a "
            ".pcd.bin five, as in nuScenes. Rename it if it is the other, or save it as .npy"
        )
    return geometry.cloud(values.reshape(-1, width)[:, :3])


def _repeats_every(width: int, values: np.ndarray) -> bool:
    """The file states no row length. Under a wrong one its columns blend, and so look alike."""
    start = (len(values) - min(len(values), _VALUES_TRIED)) // 2
    tried = np.nan_to_num(values[start : start + _VALUES_TRIED])
    _, inverse, counts = np.unique(tried, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[inverse] / len(tried) - 0.5
    # Columns may differ in their middle or in their spread.
    traits = np.stack([ranks, abs(ranks) - abs(ranks).mean()], axis=1)

    def contrast(width: int) -> float:
        """How much the columns differ, less what chance alone would give."""
        columns = traits[: len(traits) // width * width].reshape(-1, width, 2)
        between = len(columns) * np.square(columns.mean(axis=0)).sum(axis=0)
        return float((between / (traits.var(axis=0) + 1e-12)).sum() - 2 * width)

    rivals = [other for other in _WIDTHS if len(values) % other == 0]
    return contrast(width) > max(20, 0.9 * max(map(contrast, rivals)))
