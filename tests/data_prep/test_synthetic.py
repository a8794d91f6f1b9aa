import numpy as np
import pytest
import trimesh

from data_prep import primitives, store, synthetic


def test_prepare_gives_forty_classes_of_distinct_shapes(tmp_path):
    synthetic.prepare(tmp_path / "set.h5", shapes_per_class=3)
    data = store.load(tmp_path / "set.h5")
    assert data.synthetic and data.source == "synthetic"
    assert np.bincount(data.label).tolist() == [3] * 40
    assert set(data.num_points) == {2500}
    assert len(np.unique(data.points[:, 0], axis=0)) == 120
    heights = np.ptp(data.points[..., 2], axis=1)
    bottles, cars = (heights[data.label == data.class_names.index(n)] for n in ("bottle", "car"))
    assert bottles.min() > cars.max()  # upright


def test_seed_decides_the_meshes(tmp_path):
    def meshes(name, seed):
        synthetic.generate(tmp_path / name, 1, seed)
        return {path.read_text() for path in (tmp_path / name).glob("*/*.off")}

    first = meshes("first", 0)
    assert len(first) == 40 and first == meshes("again", 0) and not first & meshes("other", 1)


def test_box_has_its_size_and_turns_anticlockwise():
    box = primitives.box(2, 3, 4).at(x=1).turned("z", 90)
    mesh = trimesh.Trimesh(box.vertices, box.triangles, process=False)
    assert mesh.area == pytest.approx(52)
    np.testing.assert_allclose(mesh.bounds, [[-1.5, 0, 0], [1.5, 2, 4]], atol=1e-12)
