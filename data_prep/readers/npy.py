"""NumPy's array file."""

import math
from typing import IO

import numpy as np
from numpy.lib import format as npy

from data_prep.readers import arrays, geometry


def read(stream: IO[bytes], context: geometry.Context) -> geometry.Geometry:
    if stream.read(len(npy.MAGIC_PREFIX)) != npy.MAGIC_PREFIX:
        raise ValueError("is not a NumPy array file (pickles are never loaded); use numpy.save")
    stream.seek(0)
    try:
        first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(stream)
    except ValueError as error:
        raise ValueError("its header is truncated or damaged") from error
    if dtype.hasobject:
        raise ValueError("holds pickled objects, which are never loaded; save an array of floats")
    data, count = stream.read(), math.prod(shape)
    geometry.check_promise(count * dtype.itemsize, len(data), "bytes")
    values = np.frombuffer(data, dtype, count).reshape(shape, order="F" if fortran_order else "C")
    return arrays.from_array(values, context.columns)
