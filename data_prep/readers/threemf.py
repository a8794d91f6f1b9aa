"""3MF, from CAD tools and slicers: every item of the build, where its transforms put it."""

import functools
import zipfile
from typing import BinaryIO
from xml.etree import ElementTree

import numpy as np

from data_prep.readers import geometry, scenes

type _Key = tuple[str, str]  # a part of the package, and an object's id in it

_MESH = (("vertices/{*}vertex", ("x", "y", "z")), ("triangles/{*}triangle", ("v1", "v2", "v3")))


def read(stream: BinaryIO, context: geometry.Context) -> geometry.Geometry:
    if not zipfile.is_zipfile(stream):
        raise ValueError("is truncated or not 3MF, which is a zip archive")
    with zipfile.ZipFile(stream) as archive:

        @functools.cache
        def parse(part: str) -> ElementTree.Element:
            member = archive.getinfo(part.lstrip("/"))
            geometry.check_size(member.file_size)
            with archive.open(member) as xml:
                return ElementTree.parse(xml).getroot()

        @functools.cache
        def objects(part: str) -> dict[str, ElementTree.Element]:
            return {o.attrib["id"]: o for o in parse(part).iterfind("{*}resources/{*}object")}

        def node(key: _Key) -> scenes.Node[_Key]:
            element = objects(key[0])[key[1]]
            meshes = [_mesh(mesh) for mesh in element.iterfind("{*}mesh")]
            components = element.iterfind("{*}components/{*}component")
            children = [_placed(component, key[0]) for component in components]
            return scenes.Node([(mesh, scenes.IN_PLACE) for mesh in meshes], children)

        links = parse("_rels/.rels")
        start = next(
            link.attrib["Target"] for link in links if link.attrib["Type"].endswith("3dmodel")
        )
        items = parse(start).iterfind("{*}build/{*}item")
        return scenes.flatten([_placed(item, start) for item in items], node)


def _placed(element: ElementTree.Element, part: str) -> tuple[_Key, np.ndarray]:
    """The object that an item or a component refers to, which may be in another part."""
    part = next((value for name, value in element.items() if name.endswith("}path")), part)
    matrix = np.eye(4)
    if transform := element.get("transform"):
        matrix[:3] = np.array(transform.split(), float).reshape(4, 3).T
    return (part, element.attrib["objectid"]), matrix


def _mesh(mesh: ElementTree.Element) -> geometry.Geometry:
    vertices, triangles = (
        [[row.attrib[name] for name in names] for row in mesh.iterfind("{*}" + path)]
        for path, names in _MESH
    )
    try:
        arrays = np.array(vertices, float), np.array(triangles, np.int64)
    except ValueError:
        raise ValueError("a vertex or a triangle holds something other than numbers") from None
    return geometry.mesh(*arrays)
