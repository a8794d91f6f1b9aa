"""Leica's PTX: one or more organised scans, each with the transform that registers it."""

import itertools
from typing import BinaryIO

import numpy as np

from data_prep.readers import geometry, lines


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    scans = [np.empty((0, 3))]
    with lines.decode(stream) as text:
        rows = lines.content_lines(text)
        # Columns, rows, the scanner's place and axes, and a 4×4 matrix that acts on row vectors.
        while header := list(itertools.islice(rows, 10)):
            if len(header) < 10 or not all(size.strip().isdecimal() for size in header[:2]):
                raise ValueError("is truncated or not PTX: a scan has no complete header")
            count, matrix = int(header[0]) * int(header[1]), lines.coordinates(header[6:])
            geometry.check_point_limit(count)
            points = lines.coordinates(itertools.islice(rows, count))
            geometry.check_promise(count, len(points), "points")
            scans.append(points[points.any(axis=1)] @ matrix[:3] + matrix[3])
    return geometry.cloud(np.concatenate(scans))
