"""glTF 2, as .glb or .gltf: all the meshes of the scene, each where its nodes put it. y is up."""

import base64
import dataclasses
import functools
import json
import re
import struct
import urllib.parse
from typing import Any, BinaryIO

import numpy as np

from data_prep.readers import geometry, polygons, scenes

_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4}
_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_INSTANCING = "EXT_mesh_gpu_instancing"
# Extensions that are applied here, or that change no geometry.
_KNOWN = re.compile(rf"{_INSTANCING}|KHR_mesh_quantization|.*(material|texture|light|techniq).*")


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    file = _File(stream.read(), context)
    if unknown := [n for n in file.json.get("extensionsRequired", []) if not _KNOWN.fullmatch(n)]:
        raise ValueError(f"uses {unknown[0]}, which is not read. Export it without that extension")
    nodes = file.json.get("nodes", [])
    if file.json.get("scenes"):
        roots = file.json["scenes"][file.json.get("scene", 0)].get("nodes", [])
    else:
        roots = sorted({*range(len(nodes))} - {c for n in nodes for c in n.get("children", [])})
    scene = scenes.flatten([(index, _transform(nodes[index])) for index in roots], file.node)
    return dataclasses.replace(scene, up="y")


class _File:
    def __init__(self, data: bytes, context: geometry.Context) -> None:
        self._context, self._binary = context, memoryview(b"")
        if data.startswith(b"glTF"):
            geometry.check_promise(20, len(data), "bytes")
            version, length, json_length = struct.unpack_from("<3I", data, 4)
            if version != 2:
                raise ValueError(f"is glTF {version}. Export it as glTF 2")
            geometry.check_promise(max(length, json_length), len(data), "bytes")
            data, self._binary = data[20 : 20 + json_length], memoryview(data)[28 + json_length :]
        try:
            self.json: dict[str, Any] = json.loads(data)
        except ValueError:
            raise ValueError("is truncated or not glTF: it has no complete JSON") from None
        if not str(self.json.get("asset", {}).get("version")).startswith("2"):
            raise ValueError("is not glTF 2. Export it as that")
        self._buffer = functools.cache(self._read_buffer)
        self._mesh = functools.cache(self._read_mesh)

    def node(self, index: int) -> scenes.Node[int]:
        nodes = self.json["nodes"]
        node, parts, places = nodes[index], [], scenes.IN_PLACE
        if instancing := node.get("extensions", {}).get(_INSTANCING):
            names = instancing["attributes"].keys() & {"TRANSLATION", "ROTATION", "SCALE"}
            given = {name.lower(): self._accessor(instancing["attributes"][name]) for name in names}
            places = _matrices(**given)
        if "mesh" in node:
            if any(node.get("weights", self.json["meshes"][node["mesh"]].get("weights", []))):
                raise ValueError("is shaped by morph targets, which are not read. Apply them first")
            parts = [(part, places) for part in self._mesh(node["mesh"])]
        return scenes.Node(parts, [(i, _transform(nodes[i])) for i in node.get("children", [])])

    def _read_mesh(self, index: int) -> list[geometry.Geometry]:
        parts = []
        for primitive in self.json["meshes"][index]["primitives"]:
            mode = primitive.get("mode", _TRIANGLES)
            if "POSITION" not in primitive["attributes"] or _POINTS < mode < _TRIANGLES:  # lines
                continue
            vertices = self._accessor(primitive["attributes"]["POSITION"])
            indices = np.arange(len(vertices))
            if "indices" in primitive:
                indices = self._accessor(primitive["indices"]).ravel().astype(np.int64)
                geometry.check_indices(indices, vertices)
            if mode == _POINTS:
                parts.append(geometry.cloud(vertices[indices]))
            elif len(indices) >= 3:
                parts.append(geometry.mesh(vertices, _triangles(indices, mode)))
        return parts

    def _accessor(self, index: int) -> np.ndarray:
        accessor = self.json["accessors"][index]
        geometry.check_point_limit(accessor["count"] // 3)
        shape, dtype = (
            (accessor["count"], _WIDTHS[accessor["type"]]),
            _TYPES[accessor["componentType"]],
        )
        values = (
            self._view(accessor, shape, dtype)
            if "bufferView" in accessor
            else np.zeros(shape, dtype)
        )
        if sparse := accessor.get("sparse"):
            count, where, values = sparse["count"], sparse["indices"], values.copy()
            rows = self._view(where, (count, 1), _TYPES[where["componentType"]]).ravel()
            values[rows] = self._view(sparse["values"], (count, shape[1]), dtype)
        if accessor.get("normalized") and values.dtype.kind != "f":
            return np.maximum(values / np.iinfo(values.dtype).max, -1)
        return values

    def _view(self, source: dict[str, Any], shape: tuple[int, ...], dtype: str) -> np.ndarray:
        view, size = self.json["bufferViews"][source["bufferView"]], np.dtype(dtype).itemsize
        data, stride = self._buffer(view["buffer"]), view.get("byteStride") or size * shape[1]
        start = view.get("byteOffset", 0) + source.get("byteOffset", 0)
        geometry.check_promise(
            start + stride * (shape[0] - 1) + size * shape[1], len(data), "bytes"
        )
        return np.ndarray(shape, dtype, data, start, (stride, size))

    def _read_buffer(self, index: int) -> Any:
        uri = self.json["buffers"][index].get("uri")
        if uri is None:
            return self._binary
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2] + "==")
        return self._context.beside(urllib.parse.unquote(uri))


def _triangles(indices: np.ndarray, mode: int) -> np.ndarray:
    if mode == _STRIP:
        return polygons.strip(indices)
    if mode == _FAN:
        return polygons.fans(indices[None])[0]
    return indices[: len(indices) // 3 * 3].reshape(-1, 3)


def _transform(node: dict[str, Any]) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    return _matrices(**{n: [node[n]] for n in ("translation", "rotation", "scale") if n in node})[0]


def _matrices(
    translation: Any = ((0, 0, 0),), rotation: Any = ((0, 0, 0, 1),), scale: Any = ((1, 1, 1),)
) -> np.ndarray:
    """[copies, 4, 4]: scales, then turns by a quaternion (x, y, z, w), then moves."""
    quaternions = np.array(rotation, float)
    quaternions /= np.linalg.norm(quaternions, axis=1, keepdims=True)
    axis, cosine = quaternions[:, :3], quaternions[:, 3, None, None]
    cross = np.cross(np.eye(3), axis[:, None])
    linear = (np.eye(3) + 2 * cosine * cross + 2 * cross @ cross) * np.array(scale)[:, None]
    matrices = np.tile(np.eye(4), (max(len(linear), len(translation)), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = linear, translation
    return matrices
