"""The Point Cloud Library's PCD, in ASCII, binary and compressed, as leniently as PCL reads it."""

import itertools
import math
import struct
from typing import BinaryIO, NamedTuple

import lzf
import numpy as np

from data_prep.readers import geometry, lines

_MAX_HEADER_LINES, _MAX_LINE_BYTES = 1000, 1 << 16


class _Field(NamedTuple):
    name: str
    size: int
    kind: str
    values: int

    @property
    def bytes(self) -> int:
        return self.size * self.values

    @property
    def dtype(self) -> str:
        return f"<{self.kind}{self.size}"


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    fields, count, encoding = _header(stream)
    geometry.check_point_limit(count)
    names = [field.name for field in fields]
    if not {*"xyz"} <= {*names}:
        raise ValueError(f"has no x, y and z among its fields, {' '.join(names)}")
    if not count:
        raise ValueError("holds no points")
    if encoding == "ascii":
        return geometry.cloud(_text(stream, fields, count))
    if encoding == "binary":
        return geometry.cloud(_binary(stream.read(), fields, count))
    if encoding == "binary_compressed":
        return geometry.cloud(_compressed(stream.read(), fields, count))
    raise ValueError(f"has DATA {encoding}, and not ascii, binary or binary_compressed")


def _header(stream: BinaryIO) -> tuple[list[_Field], int, str]:
    entries: dict[str, list[str]] = {}
    for _ in range(_MAX_HEADER_LINES):
        line = stream.readline(_MAX_LINE_BYTES).decode("utf-8-sig", "replace")
        key, *values = line.lower().split() or [""]
        entries[key] = values
        if key == "data":
            break
    try:
        names = entries.get("fields") or entries["columns"]
        sizes, kinds, counts = (
            entries.get(key, [default] * len(names))
            for key, default in (("size", "4"), ("type", "f"), ("count", "1"))
        )
        fields = zip(names, map(int, sizes), kinds, map(int, counts), strict=True)
        extent = entries.get("points") or entries["width"] + entries.get("height", [])
        return [_Field(*f) for f in fields], math.prod(map(int, extent)), entries["data"][0]
    except (LookupError, ValueError):
        raise ValueError("is truncated or not PCD: it has no complete header") from None


def _starts(fields: list[_Field], lengths: list[int]) -> list[tuple[_Field, int]]:
    """The fields x, y and z, each with the sum of the lengths before it."""
    found = dict(zip(fields, itertools.accumulate(lengths, initial=0), strict=False))
    return [next(item for item in found.items() if item[0].name == axis) for axis in "xyz"]


def _text(stream: BinaryIO, fields: list[_Field], count: int) -> np.ndarray:
    with lines.decode(stream) as text:
        rows = lines.content_lines(text)
        first = list(itertools.islice(rows, 1))
        lengths = [field.values for field in fields]
        if first and len(first[0].split()) < sum(lengths):  # PCL writes no values for padding
            lengths = [field.values * (field.name != "_") for field in fields]
        columns = [start for _, start in _starts(fields, lengths)]
        points = lines.coordinates(itertools.chain(first, rows), columns)
    geometry.check_promise(count, len(points), "points")
    return points


def _binary(data: bytes, fields: list[_Field], count: int) -> np.ndarray:
    lengths = [field.bytes for field in fields]
    geometry.check_promise(count, len(data) // sum(lengths), "points")
    axes = _starts(fields, lengths)
    return np.stack([np.ndarray(count, f.dtype, data, at, (sum(lengths),)) for f, at in axes], 1)


def _compressed(data: bytes, fields: list[_Field], count: int) -> np.ndarray:
    """LZF, of one field after another."""
    geometry.check_promise(8, len(data), "bytes")
    packed, size = struct.unpack_from("<2I", data)
    geometry.check_promise(packed, len(data) - 8, "bytes")
    if size < count * sum(field.bytes for field in fields):
        fields = [field for field in fields if field.name != "_"]
    lengths = [count * field.bytes for field in fields]
    try:
        data = lzf.decompress(data[8 : 8 + packed], size) or b""
    except ValueError:
        raise ValueError("is damaged: its points do not decompress") from None
    geometry.check_promise(sum(lengths), len(data), "bytes")
    axes = _starts(fields, lengths)
    return np.stack([np.ndarray(count, f.dtype, data, at, (f.bytes,)) for f, at in axes], 1)
