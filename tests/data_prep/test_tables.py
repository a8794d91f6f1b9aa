"""Text tables and arrays: the right columns, or a refusal that says how to name them."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from data_prep import clouds, readers
from data_prep.errors import UserError
from data_prep.readers.geometry import Context
from data_prep.sampling import Sampling
from tests.data_prep import samples
from tests.data_prep.samples import npy, rows

POINTS = samples.points()
IDS = np.random.default_rng(0).permutation(900)[:40]
FRAME = pd.DataFrame(POINTS, columns=list("XYZ")).assign(red=7)
GAPS = (
    FRAME.reindex([-1, *range(20), -2, *range(20, 40)])
    .reset_index(drop=True)
    .assign(red=7, green=8, blue=9)
)


def with_first(first, template):
    return rows(np.column_stack([POINTS, first]), template)


def read(content, suffix=".csv", columns=None):
    content = content.encode() if isinstance(content, str) else content
    return readers.read(io.BytesIO(content), suffix, Context(columns=columns)).vertices


CLEAR = {
    "ParaView": '"Normals:0","Normals:1","Normals:2","Points:0","Points:1","Points:2"\n'
    + rows(POINTS, "0,1,0,{},{},{}"),
    "camel case": "Time,NormalX,PosX,PosY,PosZ\n" + rows(POINTS, "9.5,1,{},{},{}"),
    "glued": "t,xpos,ypos,zpos\n" + rows(POINTS, "9.5,{},{},{}"),
    "survey": "Point;Northing;Easting;Elevation (m);Code\n" + rows(POINTS, "3;{1};{0};{2};kerb"),
    "units": "id X [mm] Y [mm] Z [mm]\n" + rows(POINTS, "3 {} {} {}"),
    "sensor too": "sensor_x,sensor_y,sensor_z,point_x,point_y,point_z\n"
    + rows(POINTS, "0,0,1,{},{},{}"),
    "COLMAP": "# POINT3D_ID, X, Y, Z, R, TRACK[] as (A, B)\n"
    + rows(POINTS, "7 {} {} {} 9 1 2 3 4"),
    "three other names": "a,b,c\n" + rows(POINTS, "{},{},{}"),
    "names first": rows(POINTS, "P1,{},{},{}"),
    "printed frame": FRAME.to_string(),
    "Windows' NaN": rows(POINTS[:9]) + "-nan(ind) nan(ind) 1.#QNAN\n" + rows(POINTS[9:]),
    "UTF-16": rows(POINTS, end="\r\n").encode("utf-16"),
    "two scans": f"15\n{rows(POINTS[:15])}25\n{rows(POINTS[15:])}",
    "a long gap first": "i,x,y,z\n" + "1,,,\n" * 2000 + rows(POINTS, "2,{},{},{}"),
    "pixels too": "x,y,world_x,world_y,world_z\n" + rows(POINTS, "3,4,{},{},{}"),
    "VeloView": "i,Points_m_XYZ:0,Points_m_XYZ:1,Points_m_XYZ:2\n" + rows(POINTS, "3,{},{},{}"),
    "MATLAB": "% id px py pz\n" + rows(POINTS, "3 {} {} {}") + "END\n\x1a",
    "notes": "Origin: 1.5 2.5 3\n# by our scanner\n" + rows(POINTS, "{} {} {}"),
    "a comment": "# made by our scanner\n" + rows(POINTS, "{} {} {} 7"),
    "joined": "".join("x,y,z\nNA,NA,NA\n" + rows(half, "{},{},{}") for half in np.split(POINTS, 2)),
    "a gap and no header": "\t\t\t9\t9\t9\n" + rows(POINTS, "{}\t{}\t{}\t9\t9\t9"),
    "padding tabs": rows(POINTS, "{}\t\t{}\t{}"),
}

AMBIGUOUS = {
    "other names": ("t,a,b,c\n" + rows(POINTS, "0.5,{},{},{}"), "names no x, y and z", "a,b,c"),
    "ids": (with_first(IDS, "{3:.0f} {0} {1} {2}"), "may be ids", "2,3,4"),
    "pixels": (with_first(IDS, "{3:.0f} 7 {0} {1} {2} 0.5"), "row and column", "3,4,5"),
    "whole ids": (with_first(IDS.argsort(), "{3:.0f} 7 7 1 {0} {1} {2}"), "may be ids", "5,6,7"),
    "two cases": ("x,y,X,Y,Z\n" + rows(POINTS, "3,4,{},{},{}"), "both 'x' and 'X'", "X,Y,Z"),
    "time": (with_first(np.arange(40) / 8, "{3},{0},{1},{2}"), "is a time", "2,3,4"),
    "epoch": (rows(POINTS, "1700000000.5,{},{},{}"), "is a time", "2,3,4"),
    "normals": (rows(POINTS, "0.6 0 0.8 {} {} {}"), "normals", "4,5,6"),
    "R's row names": ("x y z\n" + with_first(IDS, "{3:.0f} {0} {1} {2}"), "may be ids", "2,3,4"),
    "two sets": (
        "a_x,a_y,a_z,b_x,b_y,b_z\n" + rows(POINTS, "0,0,1,{},{},{}"),
        "both 'a_x' and 'b_x'",
        "B_X, b_y, b_z",
    ),
}


@pytest.mark.parametrize("name", CLEAR)
def test_a_clear_table_gives_its_points(name):
    np.testing.assert_array_equal(read(CLEAR[name]), POINTS)


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_an_ambiguous_table_is_refused_and_its_remedy_works(name):
    content, cause, choice = AMBIGUOUS[name]
    with pytest.raises(ValueError, match=f"{cause}.*--columns="):
        read(content)
    np.testing.assert_array_equal(read(content, columns=choice), POINTS)


@pytest.mark.parametrize("choice", ["2,3,4", "p,q,r"])
def test_a_choice_of_columns_leaves_the_commands_clear_files_alone(choice):
    for content in (FRAME.to_csv(index=False), rows(POINTS)):
        np.testing.assert_array_equal(read(content, columns=choice), POINTS)


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("frame", [FRAME, GAPS, pd.DataFrame(POINTS)], ids=["all", "gaps", "bare"])
def test_whatever_pandas_writes_is_read(frame, index, separator):
    np.testing.assert_array_equal(read(frame.to_csv(sep=separator, index=index)), POINTS)


@pytest.mark.parametrize("header", ["", "x,y,z\n"])
@pytest.mark.parametrize("separator", ", ")
def test_a_first_point_of_0_1_2_is_a_point(header, separator):
    points = np.vstack([[0, 1, 2], POINTS.round()])
    content = header + rows(points, "{:.0f},{:.0f},{:.0f}")
    np.testing.assert_array_equal(read(content.replace(",", separator)), points)


def test_ids_and_pixels_before_whole_millimetres_are_refused():
    for indices in (IDS.argsort()[:, None], np.mgrid[:2, :20].reshape(2, -1).T):
        with pytest.raises(UserError, match="may be ids"):
            clouds.from_array(np.hstack([indices, POINTS * 8]))


@pytest.mark.parametrize("more", ["9 9 9", "0 0.6 0.8"])
def test_a_cloud_may_be_sorted_by_x(more):
    ordered = np.unique(POINTS, axis=0)
    np.testing.assert_array_equal(read(rows(ordered, "{} {} {} " + more)), ordered)


@pytest.mark.parametrize("more", ["0.5", "0.36 0.48 0.8"])
def test_whole_coordinates_may_have_an_intensity_or_normals(more):
    np.testing.assert_array_equal(
        read(rows(POINTS * 8, "{:.0f} {:.0f} {:.0f} " + more)), POINTS * 8
    )


@given(st.integers(3, 12), st.booleans())
def test_a_transposed_table_is_refused(count, as_text):
    table = np.tile(POINTS, 4).T[:count]
    with pytest.raises(ValueError, match="transpose"):
        read(rows(table, "{} " * 40)) if as_text else read(npy(table), ".npy")


@pytest.mark.parametrize(
    "value",
    [
        np.dstack([POINTS.reshape(5, 8, 3), np.ones((5, 8))]),
        np.rec.fromarrays([IDS, *POINTS.T[::-1]], names="id,z,y,x").reshape(5, 8),
        FRAME[["red", "Z", "X", "Y"]],
        pd.DataFrame(POINTS),
        np.ma.masked_equal(np.vstack([POINTS, [-1, -1, -1]]), -1),
        trimesh.PointCloud(POINTS),
        SimpleNamespace(points=POINTS.tolist()),  # as Open3D's cloud
    ],
    ids=["organised", "records", "frame", "bare frame", "masked", "trimesh", "Open3D"],
)
def test_an_object_gives_its_points(value):
    np.testing.assert_allclose(clouds.from_array(value), clouds.from_array(POINTS), atol=1e-6)


def test_a_mesh_object_is_sampled_as_its_file_is(tmp_path):
    expected = clouds.from_file(samples.write(tmp_path, {"a.off": samples.off()}) / "a.off")
    mesh = trimesh.Trimesh(samples.VERTICES, samples.TRIANGLES)
    like_open3d = SimpleNamespace(vertices=samples.VERTICES, triangles=samples.TRIANGLES)
    for value in (mesh, trimesh.Scene(mesh), like_open3d):
        np.testing.assert_allclose(clouds.from_array(value), expected, atol=1e-6)


def test_an_array_with_ids_needs_its_columns():
    table = np.column_stack([IDS, POINTS])
    with pytest.raises(UserError, match="may be ids"):
        clouds.from_array(table)
    found = clouds.from_array(table, Sampling(columns="2,3,4"))
    np.testing.assert_array_equal(found, clouds.from_array(POINTS))
    with pytest.raises(UserError, match="no column '5'"):
        clouds.from_array(table, Sampling(columns="3,4,5"))
    with pytest.raises(UserError, match="count from 1"):
        Sampling(columns="0,1,2")


@pytest.mark.parametrize("place", [(11.5, 48.1), (-33.9, 151.2), (-0.1, 51.5)])
def test_degrees_beside_metres_are_refused(place):
    car = POINTS / [250, 500, 700]
    with pytest.raises(UserError, match=r"degrees.*UTM"):
        clouds.from_array(car / [80_000, 111_000, 1] + [*place, 500])
    assert len(clouds.from_array(car / [100, 100, 1] + [*place, 500])) == 40  # a rod
    with pytest.raises(ValueError, match="longitude and latitude"):
        read("lon,lat,alt\n" + rows(POINTS, "{},{},{}"))
