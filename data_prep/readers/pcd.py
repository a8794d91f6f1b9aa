"""The Point Cloud Library's PCD, in ASCII, binary and compressed."""

import re
import warnings
from typing import Any, BinaryIO, cast

import numpy as np
from pypcd4 import PointCloud

from data_prep.readers import geometry

_MAX_HEADER_BYTES = 1 << 16


def read(stream: BinaryIO) -> geometry.Geometry:
    header = re.search(rb"(?ms)^POINTS +(\d+).*?^DATA", stream.read(_MAX_HEADER_BYTES))
    if not header:
        raise ValueError("is truncated or not PCD: it has no complete header")
    promised = int(header[1])
    geometry.check_point_limit(promised)
    stream.seek(0)
    try:
        with warnings.catch_warnings(action="ignore"):  # of no rows, which is reported below
            rows = np.atleast_1d(PointCloud.from_fileobj(cast(Any, stream)).pc_data)
    except (ValueError, TypeError) as error:
        raise ValueError(f"is damaged or truncated ({' '.join(str(error).split())})") from error
    geometry.check_promise(promised, len(rows), "points")
    return geometry.cloud(np.stack([rows[axis] for axis in "xyz"], axis=1))
