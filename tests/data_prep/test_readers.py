"""Every ordinary form gives its clean twin's cloud, and every bad one a message."""

import io
import pickle
import re
import struct
import tempfile
from pathlib import Path

import laspy
import numpy as np
import pye57
import pypcd4
import pytest
import trimesh

from data_prep import clouds, readers
from data_prep.errors import UserError
from data_prep.sampling import Sampling
from tests.data_prep import samples
from tests.data_prep.samples import POLYGONS, TRIANGLES, VERTICES, npy, obj, off, ply, rows

POINTS = samples.points()
WITH_GAPS = np.insert(POINTS, [0, 7, 7], np.nan, axis=0)
Y_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
XYZI = np.float32(np.column_stack([POINTS / [9, 1, 99] + [600, 0, -9], np.linspace(0, 1, 40)]))


def glb():
    """The house in two nodes, each stored moved or scaled and put right by its transform."""
    scene = trimesh.Scene()
    moved = trimesh.Trimesh(VERTICES - [8, 0, 0], TRIANGLES[:5], process=False)
    scene.add_geometry(moved, transform=trimesh.transformations.translation_matrix([8, 0, 0]))
    shrunk = trimesh.Trimesh(VERTICES / 4, TRIANGLES[5:], process=False)
    scene.add_geometry(shrunk, transform=np.diag([4.0, 4, 4, 1]))
    scene.apply_transform(Y_UP)
    return scene.export(file_type="glb")


def pcd(encoding, points=WITH_GAPS):
    stream = io.BytesIO()
    # The constant columns give the compressor something to save.
    table = np.column_stack([np.zeros((len(points), 4)), points])
    cloud = pypcd4.PointCloud.from_points(table, tuple("abcdxyz"), (np.float32,) * 7)
    cloud.save(stream, pypcd4.Encoding(encoding))
    assert f"DATA {encoding}\n".encode() in stream.getvalue()
    return stream.getvalue()


def las(compressed):
    header = laspy.LasHeader(point_format=3, version="1.2")
    header.offsets, header.scales = np.array([5e5, 5e6, 0]), np.array([0.125, 0.001, 0.025])
    scan = laspy.LasData(header)
    scan.x, scan.y, scan.z = (POINTS + header.offsets).T
    stream = io.BytesIO()
    scan.write(stream, do_compress=compressed)
    return stream.getvalue()


def e57():
    """Two scans, the second stored moved and turned, and put right by its pose."""
    x, y, z = np.vstack([POINTS[15:] - [5, 6, 7], [0, 0, 0]]).T
    scans = [(POINTS[:15].T, [1, 0, 0, 0], [0, 0, 0]), ((-x, -y, z), [0, 0, 0, 1], [5, 6, 7])]
    with tempfile.NamedTemporaryFile(suffix=".e57") as scratch:
        with pye57.E57(scratch.name, "w") as file:
            for xyz, turn, move in scans:
                fields = {f"cartesian{a}": np.array(v) for a, v in zip("XYZ", xyz, strict=True)}
                file.write_scan_raw(fields, rotation=np.array(turn), translation=np.array(move))
        return Path(scratch.name).read_bytes()


def ptx(points, matrix):
    body = rows(np.vstack([points, [0, 0, 0]]), "{} {} {} 0.5")
    return f"1\n{len(points) + 1}\n" + "0 0 0\n" * 4 + rows(matrix, "{} {} {} 0") + body


def npz(**arrays):
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


def plain_pcd(fields, body, data="ascii"):
    return f"VERSION .5\n{fields}\nWIDTH 20\nHEIGHT 2\nDATA {data}\n".encode() + body


def as_pcl_writes_ply():
    header, body = ply(POINTS, [], "binary_little_endian").split(b"property list")
    camera = b"element camera 1\nproperty float view_px\nproperty int viewportx\nend_header\n"
    return header + camera + body.partition(b"end_header\n")[2] + bytes(8)


def as_realsense_writes_ply():
    header = ply(VERTICES, TRIANGLES).partition(b"end_header")[0].decode()
    header = header.replace("element face", "property uchar red\nelement face")
    faces = rows(TRIANGLES, "3 {:.0f} {:.0f} {:.0f}")
    return f"{header}end_header\n{rows(VERTICES, '{} {} {} ', '\n255\n')}{faces}"


def unchunked_laz():
    content = las(True)
    start = content.index(b"laszip encoded") + 52
    return content[:start] + struct.pack("<H", 1) + content[start + 2 :]


MESHES = {
    "glued.off": off(header="OFF"),
    "one line.off": off(header="OFF "),
    "comments.off": "# made by hand\n\n" + off().replace("\n", " # é\n\n  \n"),
    "windows.OFF": "\ufeff" + off().replace("\n", "\r\n"),
    "polygons.off": off(faces=POLYGONS),
    "colours.off": off(faces=POLYGONS, header="COFF\n", vertex="{} {} {} 9 9 9 255"),
    "face colours.off": off(after_face=" 0.5 0.5 1.0"),
    "normals.off": off(header="NOFF\n", vertex="{:.6f} {:.6f} {:.6f} 0.000000 0.000000 1.000000"),
    "huge.off": off(VERTICES * 6e11),
    "beyond squaring.off": off(VERTICES * 1e300),
    "far.off": off(VERTICES + 5e6),
    "flat faces.off": off(faces=[[0, 0, 1], *TRIANGLES, [4, 4, 4]]),
    "stray vertex.off": off(np.vstack([VERTICES, [900, 0, 0]])),
    "plain.obj": obj(faces=POLYGONS),
    "textured.obj": "mtllib absent.mtl\nvt 0 0\nvn 0 0 1\n" + obj(corner="{0}/1/1") + "l 1 2\n",
    "continued.obj": obj(corner="{0}//1").replace("f ", "f \\\n"),
    "objects.obj": obj(faces=TRIANGLES[:4]) + "o b\n" + obj(faces=TRIANGLES[4:], first_index=-10),
    "text.ply": ply(),
    "polygons.ply": ply(faces=POLYGONS),
    "little.ply": ply(form="binary_little_endian"),
    "big.ply": ply(form="binary_big_endian"),
    "text.stl": samples.text_stl(),
    "solids.stl": samples.text_stl(TRIANGLES[:3]) + samples.text_stl(TRIANGLES[3:]),
    "binary.STL": samples.binary_stl(),
    "nodes.glb": glb(),
    "two corners.obj": obj(faces=[[0, 1], *TRIANGLES, [2, 3]]),
    "decimal commas.obj": obj().replace(".", ","),
    "mixed.ply": ply(faces=POLYGONS, form="binary_big_endian"),
    "undeclared colours.ply": re.sub(rb"(?m)^(3 \d \d \d)$", rb"\1 9 9 9", ply()),
    "RealSense.ply": as_realsense_writes_ply(),
    "blank lines.ply": ply().replace(b"\n", b"\r\n\r\n") + b"\x1a\0\0",
    "unused NaN.ply": ply(np.vstack([[np.nan] * 3, VERTICES]), np.add(TRIANGLES, 1)),
    "spaced.stl": samples.text_stl().replace("endsolid", "end solid").upper(),
    "spare bytes.stl": samples.binary_stl() + bytes(77),
}

CLOUDS = {
    "spaces.xyz": rows(POINTS, "  {}   {} {} "),
    "fixed.pts": rows(POINTS, "{:.5f} {:.5f} {:.5f}"),
    "tabs.txt": rows(POINTS, "{}\t{}\t{}"),
    "commas.csv": rows(POINTS, "{}, {}, {},"),
    "quoted.csv": rows(POINTS, '"{}","{}","{}"'),
    "semicolons.csv": rows(POINTS, "{};{};{}"),
    "decimal commas.csv": "X;Y;Z\n" + rows(POINTS, "{};{};{}").replace(".", ","),
    "decimal commas.txt": rows(POINTS, "{}\t{}\t{}").replace(".", ","),
    "named.csv": "name,nx,Z (m),X (m),Y (m)\n" + rows(POINTS, '"a, b",1,{2},{0},{1}'),
    "prefixed.csv": "normal_x,pos_x,pos_y,pos_z\n" + rows(POINTS, "1,{},{},{}"),
    "named.txt": "part name\tz\ty\tx\n" + rows(POINTS, "left wing\t{2}\t{1}\t{0}"),
    "savetxt.txt": "# z y x\n" + rows(POINTS, "{2:e} {1:e} {0:e}"),
    "cloudcompare.txt": "//X,Y,Z,R\n40\n" + rows(POINTS, "{},{},{},255"),
    "title.xyz": "Scan of 5 May, as x y z\n\n" + rows(POINTS),
    "latin-1.csv": "Pièce n° 2,,\n".encode("latin-1") + rows(POINTS, "{},{},{}").encode(),
    "count.pts": "40\n" + rows(POINTS, "{} {} {} -1200 10 20 30"),
    "empty rows.csv": "\ufeff" + rows(POINTS, "{},{},{}", "\r\n,,\r\n\r\n"),
    "pandas.csv": "0,1,2\n" + rows(POINTS, "{},{},{}"),
    "pandas index.csv": ",0,1,2,3\n" + rows(POINTS, "7,{},{},{},1"),
    "totals.csv": "id,x,y,z\n" + rows(POINTS, "p,{},{},{}") + "Total,90,80,70\n",
    "gaps.xyz": rows(WITH_GAPS),
    "no faces.off": off(POINTS, []),
    "no faces.obj": obj(POINTS, []),
    "text.ply": ply(POINTS, []),
    "binary.ply": ply(WITH_GAPS, [], "binary_little_endian"),
    "wide.npy": npy(np.hstack([POINTS, POINTS]).astype(np.float32)),
    "fortran.npy": npy(np.asfortranarray(POINTS * 8).astype(">i2")),
    "ascii.pcd": pcd("ascii"),
    "binary.pcd": pcd("binary"),
    "compressed.pcd": pcd("binary_compressed"),
    "old.pcd": plain_pcd("COLUMNS\tX  Y Z", rows(POINTS, "{}\t{}  {} ").encode()),
    "padded.pcd": plain_pcd(
        "FIELDS _ x y _ z _\nSIZE 1 4 4 1 4 1\nTYPE U F F U F U\nCOUNT 4 1 1 0 1 4",
        np.pad(POINTS, ((0, 0), (1, 1))).astype("<f4").tobytes() + bytes(9),
        "binary",
    ),
    "long rows.ply": ply(POINTS, []).replace(b"5\n", b"5 1 1\n"),
    "PCL.ply": as_pcl_writes_ply(),
    "latin-1.ply": ply(POINTS, []).replace(b"element v", b"comment Geh\xe4use\nelement v"),
    "faces without area.off": off(POINTS, [[0, 0, 1]]),
    "scans.e57": e57(),
    "scans.ptx": ptx(POINTS[:9], np.eye(4, 3))
    + ptx(POINTS[9:, ::-1] - 4, [*np.eye(3)[::-1], [4] * 3]),
    "one.npz": npz(points=POINTS),
    "colours.asc": rows(POINTS, "{} {} {} 9 9 9"),
    "survey.las": las(False),
    "survey.laz": las(True),
    "points.glb": trimesh.Scene(trimesh.PointCloud(POINTS @ Y_UP[:3, :3].T)).export(
        file_type="glb"
    ),
}

BAD = {
    "empty.off": ("", "empty"),
    "prose.off": ("Dear reader\n", "not with OFF"),
    "no counts.off": ("OFF\n", "counts"),
    "short.off": (off().rsplit("3 ", 1)[0], "promises 12 faces but the file holds 11"),
    "cut face.off": (off()[:-3], "face '3 2 8' is truncated"),
    "promises.off": ("OFF\n99999999999 1 0\n0 0 0\n", "promises 99,999,999,999 vertices"),
    "index.off": (off(faces=[[0, 1, 10]]), "out of range"),
    "negative.off": (off(faces=[[0, 1, -1]]), "out of range"),
    "nan.off": (off(np.vstack([VERTICES[1:], [np.nan] * 3])), "not finite"),
    "index.obj": (obj(first_index=0), "out of range"),
    "cut.obj": (obj()[:-3], "truncated"),
    "prose.obj": ("Dear reader\n", "no points"),
    "nan.xyz": ("nan nan nan\n1 inf 2\n", "no finite point"),
    "equal.xyz": ("0.1 0.2 0.3\n" * 7, "points are equal"),
    "cut.xyz": (rows(POINTS) + "1.5 2", "line '1.5 2'"),
    "first row.csv": ("1.5,n/a,2\n" + rows(POINTS, "{},{},{}"), "line '1.5,n/a,2'"),
    "count.pts": ("41\n" + rows(POINTS), "promises 41 points"),
    "unclear.xyz": ("Point ID X Y Z\n" + rows(POINTS, "7 {} {} {}"), "5 words but the rows have 4"),
    "two columns.csv": (rows(POINTS, "{},{}"), "no row of three numbers"),
    "numbered.csv": ("".join(f"{i},1,2,{i % 3}\n" for i in range(20)), "counts the rows"),
    "objects.npy": (npy(np.array([{}], object)), "pickle"),
    "pickle.npy": (pickle.dumps(POINTS), "pickle"),
    "cut.npy": (npy(POINTS)[:-8], "truncated"),
    "flat.npy": (npy(POINTS[:, :2]), r"shape \[40, 2\]"),
    "transposed.npy": (npy(POINTS.T), "transpose"),
    "strings.npy": (npy(POINTS.astype(str)), "not real numbers"),
    "prose.ply": ("Dear reader\n", "not PLY"),
    "short.ply": (ply().rsplit(b"3 ", 1)[0], "truncated"),
    "cut face.ply": (ply()[:-3], "truncated"),
    "short cloud.ply": (ply(POINTS, []).replace(b"vertex 40", b"vertex 41"), "truncated"),
    "cut binary.ply": (ply(form="binary_little_endian")[:-5], "truncated"),
    "lost faces.ply": (ply(form="binary_little_endian")[: -13 * 12], "truncated"),
    "index.ply": (ply(faces=[[0, 1, 10]]), "out of range"),
    "cut text.stl": ((samples.text_stl() * 2)[:-200], "truncated"),
    "cut binary.stl": (samples.binary_stl()[:-5], "truncated"),
    "cut.glb": (glb()[:-9], "truncated"),
    "short.pcd": (pcd("ascii").rsplit(b"\n", 2)[0], "truncated"),
    "cut binary.pcd": (pcd("binary")[:-5], "truncated"),
    "cut compressed.pcd": (pcd("binary_compressed")[:-5], "truncated"),
    "promises.pcd": (pcd("binary").replace(b"POINTS 43", b"POINTS 9999999999"), "past the limit"),
    "cut.las": (las(False)[:-34], "promises 40 points"),
    "cut.laz": (las(True)[:-100], "truncated"),
    "LASzip 1.laz": (unchunked_laz(), "LASzip 1.x"),
    "prose.las": ("Dear reader\n", "not LAS"),
    "cut.e57": (e57()[:-99], "truncated"),
    "two.npz": (npz(a=POINTS, b=POINTS), r"2 arrays \(a, b\)"),
    "splats.ply": (ply(POINTS, []).replace(b"double x", b"uint packed"), "no x, y and z"),
    "long rows.ply": (
        ply(POINTS, [], "binary_big_endian").replace(b"double", b"float"),
        "12 bytes",
    ),
    "low count.stl": (samples.binary_stl().replace(b"\x0c\0\0\0", b"\3\0\0\0", 1), "header says 3"),
    "depth.npy": (npy(np.ones((64, 48))), "depth image"),
    "batch.npy": (npy(samples.points(1200).reshape(4, 300, 3)), "4 clouds"),
    "grid.asc": ("ncols 3\nnrows 40\n" + rows(POINTS), "ESRI grid"),
    "flat.csv": ("id,x,y\n" + rows(POINTS, "{},{},{}"), "names no x, y and z"),
    "polar.csv": ("range,azimuth,elevation\n" + rows(POINTS, "{},{},{}"), "angles"),
    "commas.csv": (rows(POINTS / 9, "{:.2f},{:.2f},{:.2f}").replace(".", ","), "commas inside"),
    "thousands.txt": (rows(POINTS * 8, "{:,.0f} {:,.0f} {:,.0f}"), "commas inside"),
    "three.xyz": (rows(POINTS[:3]), "too few"),
    "five.bin": (np.pad(XYZI, ((0, 0), (0, 1))).tobytes(), "rows of 4 floats"),
    "three.bin": (XYZI[:, :3].tobytes(), "rows of 4 floats"),
    "six.bin": (np.pad(XYZI, ((0, 0), (0, 2))).tobytes(), "rows of 4 floats"),
    "doubles.bin": (np.float64(XYZI).tobytes(), "rows of 4 floats"),
    "model.fbx": ("anything", "Convert it"),
}


@pytest.mark.parametrize("name", MESHES)
def test_mesh_gives_its_clean_twins_cloud(name, tmp_path):
    samples.write(tmp_path, {name: MESHES[name], "twin.off": off()})
    expected = clouds.from_file(tmp_path / "twin.off")
    np.testing.assert_allclose(clouds.from_file(tmp_path / name), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["binary.STL", "polygons.off", "plain.obj"])
def test_vertex_sampling_gives_the_vertices(name, tmp_path):
    samples.write(tmp_path, {name: MESHES[name]})
    cloud = clouds.from_file(tmp_path / name, Sampling(method="vertices"))
    samples.assert_same_points(cloud, samples.normalised(VERTICES))


@pytest.mark.parametrize("name", CLOUDS)
def test_cloud_gives_its_arrays_cloud(name, tmp_path):
    cloud = clouds.from_file(samples.write(tmp_path, {name: CLOUDS[name]}) / name)
    samples.assert_same_points(cloud, samples.normalised(POINTS))
    np.testing.assert_allclose(cloud, clouds.from_array(POINTS), atol=1e-6)


@pytest.mark.parametrize("name", BAD)
def test_bad_file_is_named_with_its_cause(name, tmp_path):
    content, cause = BAD[name]
    path = samples.write(tmp_path, {name: content}) / name
    with pytest.raises(UserError, match=f"^{re.escape(str(path))}: .*{cause}"):
        clouds.from_file(path)


def test_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "scan.xyz").open("wb") as sparse:
        sparse.truncate(readers.geometry.MAX_BYTES + 1)
    with pytest.raises(UserError, match="size limit of 4 GiB"):
        clouds.from_file(tmp_path / "scan.xyz")


def test_missing_file_and_bad_array_are_named(tmp_path):
    with pytest.raises(UserError, match=r"absent\.off: No such file"):
        clouds.from_file(tmp_path / "absent.off")
    with pytest.raises(UserError, match=r"cloud 3: has shape \[3\]"):
        clouds.from_array([1, 2, 3], name="cloud 3")


@pytest.mark.parametrize(("name", "width"), [("kitti.bin", 4), ("nuscenes.pcd.bin", 5)])
def test_bare_floats_are_read_by_their_name(name, width, tmp_path):
    path = samples.write(tmp_path, {name: np.pad(XYZI, ((0, 0), (0, width - 4))).tobytes()}) / name
    np.testing.assert_array_equal(clouds.from_file(path), clouds.from_array(XYZI[:, :3]))


@pytest.mark.parametrize("write", [obj, off, ply])
@pytest.mark.parametrize("start", range(8))
def test_a_concave_polygon_is_covered_exactly(write, start):
    outline = [(0, 0), (8, 0), (8, 8), (7, 8), (7, 1), (1, 1), (1, 8), (0, 8)]
    content = write([(x, 3, z) for x, z in outline], [np.roll(range(8), start)])
    content = content.encode() if isinstance(content, str) else content
    found = readers.read(io.BytesIO(content), f".{write.__name__}")
    assert trimesh.Trimesh(found.vertices, found.triangles).area == pytest.approx(8 + 2 * 7)


def test_a_librarys_panic_is_the_files_fault(tmp_path, monkeypatch):
    class Panic(BaseException):
        pass

    def panic(*_, **__):
        raise Panic("called unwrap")

    monkeypatch.setattr(laspy, "open", panic)
    with pytest.raises(UserError, match=r"a\.laz: could not be read(?!.*unwrap)"):
        clouds.from_file(samples.write(tmp_path, {"a.laz": las(True)}) / "a.laz")
