"""The project's own parsers, on generated files."""

import io

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from data_prep import readers
from data_prep.readers import lines
from tests.data_prep import samples

FINITE = st.floats(allow_nan=False, allow_infinity=False)
TABLES = arrays(np.float64, st.tuples(st.integers(4, 8), st.just(3)), elements=FINITE)
FACES = st.lists(st.lists(st.integers(0, 3), min_size=3, max_size=3), min_size=1, max_size=6)
NEWLINES = st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n", "\n# note\n"])


def read(content, suffix):
    return readers.read(
        io.BytesIO(content.encode() if isinstance(content, str) else content), suffix
    )


def assert_is_mesh(geometry, vertices, polygons):
    np.testing.assert_array_equal(geometry.vertices, vertices)
    assert geometry.triangles.tolist() == polygons


@given(TABLES, FACES, st.sampled_from(["OFF", "OFF ", "COFF\n"]), NEWLINES, st.booleans())
def test_off_round_trip(vertices, polygons, header, newline, coloured):
    text = samples.off(vertices, polygons, header, after_face=" 1 2 3" * coloured)
    assert_is_mesh(read(text.replace("\n", newline), ".off"), vertices, polygons)


@given(TABLES, FACES, st.sampled_from(["{0}", "{0}/7", "{0}//7"]), NEWLINES, st.booleans())
def test_obj_round_trip(vertices, polygons, corner, newline, relative):
    text = samples.obj(vertices, polygons, corner, -len(vertices) if relative else 1)
    assert_is_mesh(read(text.replace("\n", newline), ".obj"), vertices, polygons)


@settings(max_examples=100)
@given(TABLES, st.permutations(range(4)), st.sampled_from(" \t,;"), NEWLINES, st.booleans())
def test_text_round_trip(points, order, delimiter, newline, decimal_comma):
    header = delimiter.join(["x", "Y", "z", "label"][i] for i in order)
    body = samples.rows(points, delimiter.join(["{0}", "{1}", "{2}", "leg"][i] for i in order))
    if decimal_comma and delimiter != ",":
        body = body.replace(".", ",")
    text = f"A title\n{header}\n{body}".replace("\n", newline)
    np.testing.assert_array_equal(read(text, ".csv").vertices, points)


@given(
    st.lists(st.integers(3, 9), min_size=1, max_size=5),
    st.sampled_from(["ascii", "binary_big_endian"]),
    st.integers(0, 99),
)
def test_star_shaped_polygons_keep_their_area(sizes, form, seed):
    rng, vertices, polygons, area = np.random.default_rng(seed), [], [], 0
    for size in sizes:
        angles, radii = 2 * np.pi * np.arange(size) / size, rng.uniform(0.1, 1, size)
        polygons.append(range(len(vertices), len(vertices) + size))
        vertices += list(
            np.column_stack([radii * np.cos(angles), 0 * radii, radii * np.sin(angles)])
        )
        area += (radii * np.roll(radii, 1)).sum() * np.sin(angles[1]) / 2
    geometry = read(samples.ply(vertices, polygons, form), ".ply")
    a, b, c = geometry.vertices[geometry.triangles].swapaxes(0, 1)
    np.testing.assert_allclose(np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2, area)


@given(arrays(st.sampled_from(["<i2", ">i4", "u1"]), (5, 4)), st.sampled_from("CF"))
def test_npy_round_trip(array, order):
    geometry = read(samples.npy(np.asarray(array, order=order)), ".npy")
    np.testing.assert_array_equal(geometry.vertices, array[:, :3])


@settings(max_examples=200)
@given(arrays(np.float64, (3, 3), elements=st.floats(-1e13, 1e13)), st.integers(0, 17))
def test_fixed_point_shortcut_is_exact(table, decimals):
    rows = [" ".join(f"{value:.{decimals}f}" for value in row) for row in table]
    assert lines.coordinates(rows).tolist() == [list(map(float, row.split())) for row in rows]


NEARLY_FIXED = st.from_regex(r"-?[0-9]{0,2}\.[0-9e-][0-9]?", fullmatch=True)


@settings(max_examples=200)
@given(st.lists(st.lists(NEARLY_FIXED, min_size=2, max_size=4), min_size=1, max_size=2))
@example([["1.0", "2.0"], ["3.0", "4.0", "5.0", "6.0"]])
@example([["1.0", "2.0", ".-5"]])
@example([[".-5", "1.00", "2.00"]])
@example([["-.", "1.0", "2.0"]])
def test_fixed_point_shortcut_accepts_nothing_that_float_refuses(cells):
    def outcome(parse):
        try:
            return parse()
        except (ValueError, IndexError):
            return None

    expected = outcome(lambda: [[float(row[i]) for i in range(3)] for row in cells])
    assert outcome(lambda: lines.coordinates(map(" ".join, cells)).tolist()) == expected


VALID = {
    ".off": samples.off(faces=samples.POLYGONS),
    ".obj": samples.obj(),
    ".csv": "x,y,z\n1,2,3\n",
    ".ply": samples.ply(faces=samples.POLYGONS).decode(),
    ".stl": samples.text_stl(samples.TRIANGLES[:2]),
}


@settings(max_examples=300)
@given(st.sampled_from(list(VALID)), st.integers(0, 300), st.integers(0, 9), st.binary(max_size=4))
def test_damage_gives_a_sound_geometry_or_a_value_error(suffix, start, length, noise):
    content = VALID[suffix].encode()
    start %= len(content)
    try:
        geometry = read(content[:start] + noise + content[start + length :], suffix)
    except ValueError as error:
        assert str(error)
    else:
        assert np.isfinite(geometry.vertices[geometry.triangles]).all()


def test_files_longer_than_a_block_and_a_batch():
    vertices = samples.points(70_000)
    triangles = np.arange(210_000).reshape(-1, 3) % 70_000
    geometry = read(
        samples.off(vertices, triangles.tolist(), vertex="{:.3f} {:.3f} {:.3f}"), ".off"
    )
    np.testing.assert_array_equal(geometry.vertices, vertices)
    np.testing.assert_array_equal(geometry.triangles, triangles)
