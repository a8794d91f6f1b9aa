import csv
import io
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from matplotlib.image import imread

from data_prep import clouds
from maml_pointnet import FewShotClassifier
from maml_pointnet.prediction.classifier import Answer
from maml_pointnet.prediction.scans import cells
from maml_pointnet.runtime.tables import write_csv


def table(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_the_command_gives_the_apis_answers_past_bad_files(project, parts, tmp_path):
    scans = shutil.copytree(parts / "scans", tmp_path / "scans")
    good = sorted(scans.iterdir())
    (scans / "cut.off").write_bytes(good[0].read_bytes()[:200])
    with (tmp_path / "huge.ply").open("wb") as sparse:
        sparse.truncate(5 << 30)
    (scans / "photo.jpg").write_bytes(b"x")
    archive = shutil.make_archive(tmp_path / "more", "zip", parts / "examples")
    flags = (f"--support={parts / 'examples'}", f"--plot={tmp_path / 'a.png'}", "--familiarity")

    named = ("absent.ply", tmp_path / "huge.ply", good[0])

    output = project.run("predict", *flags, scans, *named, archive, status=1)

    rows = table(output.stdout)
    assert [row["file"] for row in rows[:16]] == list(map(str, [*good, good[0]]))
    assert len(rows) == 16 + 15
    examples = sorted((parts / "examples").glob("*/*"))
    classifier = FewShotClassifier().fit(examples, [path.parent.name for path in examples])
    assert [row["label"] for row in rows[:15]] == classifier.predict(good).tolist()
    chances = [float(row["probability"]) for row in rows[:15]]
    np.testing.assert_allclose(chances, classifier.predict_proba(good).max(1), atol=1e-4)
    for text in (
        "bundled model",
        "cut.off",
        "absent.ply",
        "photo.jpg",
        "of 15)",
        "size limit",
        "3 of the inputs",
    ):
        assert text in output.stderr
    assert imread(tmp_path / "a.png").std() > 0.05


def test_unequal_examples_a_single_query_and_a_misfiled_example(project, parts, tmp_path):
    examples = shutil.copytree(parts / "examples", tmp_path / "examples")
    first, second, third, *_ = sorted(examples.iterdir())
    misfiled = shutil.move(min(first.iterdir()), second)
    for path in sorted(third.iterdir())[1:]:
        path.unlink()

    scan = min((parts / "scans").iterdir())
    x, y, z = clouds.from_file(scan).T
    np.savetxt(tmp_path / "scan.txt", np.column_stack([range(len(x)), z, y, -x]))
    reading = "--up=x", "--support_up=z", "--columns=2,3,4"

    output = project.run("predict", f"--support={examples}", *reading, tmp_path / "scan.txt")

    assert output.stdout.splitlines()[0] == "file,label,probability"
    assert [row["label"] for row in table(output.stdout)] == [first.name]
    assert f"{second.name} taken for {first.name}: {misfiled}" in output.stderr
    assert f"  {second.name}: 75.0% (3 of 4)" in output.stderr
    assert f"for having one example: {third.name}" in output.stderr


def test_bad_examples_stop_it_before_any_answer(project, parts, finished, tmp_path):
    examples = shutil.copytree(parts / "examples", tmp_path / "examples")

    def message(*flags):
        output = project.run("predict", f"--support={examples}", *flags, parts / "scans", status=1)
        assert not output.stdout
        return output.stderr

    assert "fixed number of classes, 3" in message(f"--workdir={finished[0]}")
    (examples / "spare").mkdir()
    assert "'spare' is empty" in message()
    (examples / "spare" / "a.xyz").write_text("1 2 3\n1 2 3\n")
    assert "a.xyz: all of its points are equal" in message()


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@a", "\t=a", ' =a,"b"\n', "a;=b"])
def test_no_name_becomes_a_formula(name):
    stream = io.StringIO()
    write_csv(stream, "file", "label")
    write_csv(stream, *cells(f"{name}.ply", Answer(name, np.ones(1), 0, None, 0, None))[:2])

    (row,) = table(stream.getvalue())
    assert row["label"].replace("'", "") == name
    assert Path(row["file"].replace("'", "")) == Path(f"{name}.ply")
    for cell in row.values():
        assert not any(part.lstrip().startswith(tuple("=+-@")) for part in cell.split(";"))


def test_evaluate_uses_the_bundled_model_and_names_seen_classes(project, tmp_path):
    assert "--data" in project.run("evaluate", status=1).stderr
    with h5py.File(data := shutil.copy(project.data, tmp_path), "r+") as file:
        assert file["is_mesh"][()].all() and file["radius"][()].min() > 0
        file["is_mesh"][3:] = False  # as each mesh costs a dozen simulated views
    flags = (f"--data={data}", "--n_way=5", "--episodes=50", f"--out={tmp_path / 'a.json'}")
    flags += ("--num_points=128", "--size=off")

    output = project.run("evaluate", *flags)

    results = json.loads((tmp_path / "a.json").read_text())
    assert "model: the bundled model" in output.stdout and "was trained on" in output.stdout
    assert "chair" in results["seen_classes"] and results["accuracy"] > 0.9
    assert results["size"] == "off" and "without sizes" in output.stdout
