"""glTF, 3MF and STEP: parts end up where their transforms put them."""

import base64
import json
import shutil
import zipfile

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from data_prep import clouds, readers
from data_prep.errors import UserError
from data_prep.sampling import Sampling
from data_prep.sources import open_source
from tests.data_prep import samples
from tests.data_prep.samples import TRIANGLES, VERTICES

TURN = Rotation.from_euler("xyz", [20, 50, 70], degrees=True)
CORNERS = VERTICES[TRIANGLES]
_CODES = {"int8": 5120, "int16": 5122, "uint16": 5123, "float32": 5126}


def gltf(arrays, primitive=(), node=(), buffer=None, **more):
    """One mesh whose positions are the first array and whose indices are the second."""
    starts = np.cumsum([0] + [array.nbytes for array in arrays]).tolist()
    data = b"".join(array.tobytes() for array in arrays)
    accessors = [
        {
            "bufferView": i,
            "count": len(array),
            "type": "SCALAR" if array.ndim == 1 else f"VEC{3 if i == 0 else array.shape[1]}",
            "componentType": _CODES[array.dtype.name],
            "normalized": array.dtype.kind == "i",
        }
        for i, array in enumerate(arrays)
    ]
    views = [{"buffer": 0, "byteOffset": start} for start in starts]
    views[0]["byteStride"] = arrays[0][0].nbytes
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0} | dict(node)],
        "meshes": [
            {"primitives": [{"attributes": {"POSITION": 0}, "indices": 1} | dict(primitive)]}
        ],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"uri": buffer or f"data:;base64,{base64.b64encode(data).decode()}"}],
    }
    return json.dumps(document | more), data


HOUSE = [np.float32(VERTICES), np.uint16(TRIANGLES).ravel()]


def corners(tmp_path, name, content=None):
    if content:
        samples.write(tmp_path, {name: content})
    with (tmp_path / name).open("rb") as stream:
        found = readers.read(stream, (tmp_path / name).suffix)
    return found.vertices[found.triangles]


def test_nested_nodes_and_instances_are_placed(tmp_path):
    moves, sizes = np.float32([[0, 0, 0], [9, 1, 2]]), np.float32([[1, 1, 1], [2, 3, 4]])
    turns = np.float32([[0, 0, 0, 1], TURN.as_quat()])
    attributes = {"TRANSLATION": 2, "ROTATION": 3, "SCALE": 4}
    nodes = [
        {"children": [1], "matrix": [0, 1, 0, 0, -1, 0, 0, 0, 0, 0, 1, 0, 5, 0, 0, 1]},
        {"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": attributes}}},
        {"mesh": 0},  # in no scene
    ]
    text, _ = gltf([*HOUSE, moves, turns, sizes], nodes=nodes)
    x, y, z = np.concatenate([CORNERS, CORNERS * sizes[1] @ TURN.as_matrix().T + moves[1]]).T
    np.testing.assert_allclose(
        corners(tmp_path, "a.gltf", text), np.array([5 - y, x, z]).T, atol=1e-5
    )


def test_quantised_positions_are_scaled_back(tmp_path):
    padded = np.int16(np.pad(VERTICES / [2, 3, 4] * 32767, ((0, 0), (0, 1))).round())
    required = {"extensionsRequired": ["KHR_mesh_quantization"]}
    text, _ = gltf([padded, HOUSE[1]], node={"scale": [2, 3, 4]}, **required)
    np.testing.assert_allclose(corners(tmp_path, "a.gltf", text), CORNERS, atol=1e-4)


@pytest.mark.parametrize(
    ("mode", "triangles"), [(5, [[0, 1, 2], [1, 2, 3], [2, 3, 4]]), (6, TRIANGLES[:3])]
)
def test_strips_and_fans_become_triangles(tmp_path, mode, triangles):
    text, _ = gltf([HOUSE[0], np.arange(5, dtype=np.uint16)], {"mode": mode})
    np.testing.assert_array_equal(corners(tmp_path, "a.gltf", text), VERTICES[triangles])


@pytest.mark.parametrize("form", [None, "zip", "gztar"])
def test_gltf_is_y_up_and_finds_its_buffer(tmp_path, form):
    text, data = gltf(
        [HOUSE[0][:, [0, 2, 1]] * np.float32([1, 1, -1]), HOUSE[1]], buffer="a%201.bin"
    )
    root = samples.write(tmp_path / "set", {"c/a.gltf": text, "c/a 1.bin": data})
    twin = samples.write(tmp_path, {"twin.off": samples.off()}) / "twin.off"
    with open_source(tmp_path / shutil.make_archive(root, form, root) if form else root) as source:
        (file,) = source.shapes().values()
        np.testing.assert_allclose(clouds.from_file(file), clouds.from_file(twin), atol=1e-6)
        as_stored = clouds.from_file(file, Sampling(up="z"))
    np.testing.assert_allclose(as_stored, clouds.from_file(twin, Sampling(up="-y")), atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "uses KHR_draco"),
        ({"node": {"weights": [1]}}, "morph targets"),
        ({"node": {"children": [0]}}, "contains itself"),
        ({"nodes": [{"children": [i + 1] * 2} for i in range(40)] + [{"mesh": 0}]}, "limit"),
        ({"buffer": "../secret.bin"}, "points outside"),
        ({"buffer": "absent.bin"}, "buffer absent.bin: No such file"),
    ],
)
def test_what_gltf_cannot_give_is_refused_by_name(tmp_path, changes, cause):
    with pytest.raises(UserError, match=cause):
        clouds.from_file(samples.write(tmp_path, {"a.gltf": gltf(HOUSE, **changes)[0]}) / "a.gltf")


def test_3mf_places_components_from_other_parts(tmp_path):
    start = '<model xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02" xmlns:p="p">'
    vertices = samples.rows(VERTICES, '<vertex x="{}" y="{}" z="{}"/>')
    triangles = samples.rows(TRIANGLES, '<triangle v1="{:.0f}" v2="{:.0f}" v3="{:.0f}"/>')
    with zipfile.ZipFile(tmp_path / "a.3mf", "w") as archive:
        archive.writestr("_rels/.rels", '<R><L Target="/3D/a.model" Type="x/3dmodel"/></R>')
        archive.writestr(
            "3D/b.model",
            f'{start}<resources><object id="1"><mesh><vertices>{vertices}</vertices>'
            f"<triangles>{triangles}</triangles></mesh></object></resources></model>",
        )
        archive.writestr(
            "3D/a.model",
            f'{start}<resources><object id="1"><components><component p:path="/3D/b.model" '
            'objectid="1" transform="0 1 0 -1 0 0 0 0 1 5 0 0"/></components></object></resources>'
            '<build><item objectid="1" transform="2 0 0 0 1 0 0 0 1 0 0 7"/></build></model>',
        )
    x, y, z = CORNERS.T
    np.testing.assert_allclose(corners(tmp_path, "a.3mf"), np.array([10 - 2 * y, x, z + 7]).T)


def step(triangles):
    """A faceted solid in millimetres."""
    entities = []

    def add(text):
        entities.append(f"#{len(entities) + 1}={text};\n")
        return f"#{len(entities)}"

    def vector(kind, values):
        return add(f"{kind}('',({','.join(f'{value:.6f}' for value in values)}))")

    faces = []
    for a, b, c in triangles:
        points = [vector("CARTESIAN_POINT", corner) for corner in (a, b, c)]
        normal, along = (vector("DIRECTION", v) for v in (np.cross(b - a, c - a), b - a))
        plane = add(f"PLANE('',{add(f'AXIS2_PLACEMENT_3D($,{points[0]},{normal},{along})')})")
        loop = add(f"POLY_LOOP('',({','.join(points)}))")
        faces.append(
            add(f"FACE_SURFACE('',({add(f'FACE_OUTER_BOUND($,{loop},.T.)')}),{plane},.T.)")
        )
    shell = add(f"CLOSED_SHELL('',({','.join(faces)}))")
    solid, unit = (
        add(f"FACETED_BREP('',{shell})"),
        add("(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.))"),
    )
    space = add(
        f"(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT(({unit}))"
        "REPRESENTATION_CONTEXT('',''))"
    )
    shape = add(f"FACETED_BREP_SHAPE_REPRESENTATION('',({solid}),{space})")
    field = add("APPLICATION_CONTEXT('')")
    product = add(f"PRODUCT('a','a','',({add(f'PRODUCT_CONTEXT($,{field},$)')}))")
    version = add(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
    part = add(
        f"PRODUCT_DEFINITION('','',{version},{add(f'PRODUCT_DEFINITION_CONTEXT($,{field},$)')})"
    )
    add(f"SHAPE_DEFINITION_REPRESENTATION({add(f'PRODUCT_DEFINITION_SHAPE($,$,{part})')},{shape})")
    return (
        "ISO-10303-21;\nHEADER;FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');"
        f"FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));ENDSEC;\nDATA;\n{''.join(entities)}ENDSEC;\n"
        "END-ISO-10303-21;\n"
    )


def test_step_gives_its_twins_cloud_and_prints_nothing(tmp_path, capfd):
    vertices = np.array([[0.0, 0, 0], [40, 0, 0], [0, 20, 0], [0, 0, 70]])
    faces = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]
    whole = step(vertices[faces])
    files = {"a.step": whole, "b.stp": whole.replace("#9=", "#9=(("), "c.stp": whole[:900]}
    samples.write(tmp_path, files | {"twin.off": samples.off(vertices, faces)})
    expected = clouds.from_file(tmp_path / "twin.off")
    np.testing.assert_allclose(clouds.from_file(tmp_path / "a.step"), expected, atol=1e-5)
    for name, cause in (("b.stp", "damaged"), ("c.stp", "truncated")):
        with pytest.raises(UserError, match=cause):
            clouds.from_file(tmp_path / name)
    assert not capfd.readouterr().out
