"""Binary glTF: all the meshes of the scene, each where its node's transforms put it."""

import json
import os
import struct
from typing import BinaryIO

import numpy as np
import trimesh

from data_prep.readers import geometry

# trimesh reads compressed vertices as zeros.
_COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression"}


def read(stream: BinaryIO) -> geometry.Geometry:
    _check_header(stream)
    stream.seek(0)
    scene = trimesh.load_scene(stream, "glb", process=False, skip_materials=True)
    vertices, triangles, count = [np.empty((0, 3))], [np.empty((0, 3), np.int64)], 0
    for node in scene.graph.nodes_geometry:
        transform, name = scene.graph[node]
        part = scene.geometry[name]
        if isinstance(part, trimesh.Trimesh):
            triangles.append(geometry.mesh(part.vertices, part.faces).triangles + count)
        # Not trimesh's own transform, which skips one that is within 1e-8 of the identity.
        vertices.append(part.vertices @ transform[:3, :3].T + transform[:3, 3])
        count += len(part.vertices)
    return geometry.mesh(np.concatenate(vertices), np.concatenate(triangles))


def _check_header(stream: BinaryIO) -> None:
    magic, _, length, json_length, _ = struct.unpack("<4s4I", stream.read(20))
    if magic != b"glTF":
        raise ValueError("is not a binary glTF file")
    geometry.check_promise(max(length, json_length), stream.seek(0, os.SEEK_END), "bytes")
    stream.seek(20)
    required = json.loads(stream.read(json_length)).get("extensionsRequired", [])
    if compression := _COMPRESSIONS.intersection(required):
        raise ValueError(f"uses {min(compression)}. Export it without compression")
