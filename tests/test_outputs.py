"""No output replaces an input or a file of another kind, and none lies by its extension."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from data_prep import atomic, store
from data_prep.errors import UserError
from maml_pointnet import FewShotClassifier
from maml_pointnet.evaluation.results import RESULTS_FILE
from maml_pointnet.experiments.page import write_report
from maml_pointnet.plots import gallery
from maml_pointnet.plots.gallery import PICTURE
from maml_pointnet.runs import model
from tests.commands import contents, results

KINDS = [store.KIND, RESULTS_FILE, model.MODEL_FILE, model.CLASSIFIER_FILE, PICTURE]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.title)
def test_every_kind_keeps_the_rule(kind, tmp_path, monkeypatch):
    path = tmp_path / f"a{kind.suffixes[0]}"
    assert kind.check(path) == path
    path.touch()  # as mktemp leaves it
    assert kind.check(path) == path
    with pytest.raises(UserError, match="one of the inputs"):
        kind.check(path, [tmp_path / ".." / tmp_path.name / path.name])
    for content in (b"words", b"[1, 2]", b"7", b"\x89HDF\r\n\x1a\n", b"PK\3\4", b"\x89PNG"):
        path.write_bytes(content)
        with pytest.raises(UserError, match="left as it is"):
            kind.check(path)
    with pytest.raises(UserError, match="must end in"):
        kind.check(tmp_path / "a.onnx")
    path.write_bytes(b"")
    for locked in (path, tmp_path):  # permissions themselves would not stop root
        monkeypatch.setattr("os.access", lambda place, _, locked=locked: place != locked)
        with pytest.raises(UserError, match=f"{locked.name} is read-only"):
            kind.check(path)


@pytest.mark.parametrize("suffix", PICTURE.suffixes)
def test_a_plot_replaces_a_plot_and_no_photograph(suffix, tmp_path):
    rows = [("a", [gallery.Tile(np.eye(3), "b", "Greys")])]
    for _ in range(2):
        gallery.draw(rows, "", tmp_path / f"plot{suffix}")
    photo = tmp_path / f"photo{suffix}"
    Image.new("RGB", (9, 9)).save(photo, "png" if suffix == ".svg" else None)
    with pytest.raises(UserError, match="is not a plot"):
        gallery.draw(rows, "", photo)


def test_models_and_classifiers_replace_only_their_own_kind(parts, tmp_path):
    bundled, examples = model.load(), sorted(parts.glob("examples/*/*"))[2:4]
    classifier = FewShotClassifier().fit(examples, ["a", "b"])
    np.savez(tmp_path / "scan.npz", np.eye(3))
    for _ in range(2):
        bundled.save(tmp_path / "model.npz")
        classifier.save(tmp_path / "parts.npz")
    before = contents(tmp_path)
    for owner, name in [(bundled, "parts"), (bundled, "scan"), (classifier, "model")]:
        with pytest.raises(UserError, match="left as it is"):
            owner.save(tmp_path / f"{name}.npz")
    assert contents(tmp_path) == before


def test_the_commands_leave_a_run_and_other_files_alone(project, finished, tmp_path):
    run = shutil.copytree(finished[0], tmp_path / "run")
    (tmp_path / "report-tables.csv").write_text("mine")
    (tmp_path / "earlier.json").write_text(json.dumps(results(run)))
    before = contents(tmp_path)
    for command, out, cause in [
        ("evaluate", run / "run.json", "run folder's own"),
        ("export", tmp_path / "m.onnx", "must end in .npz"),
    ]:
        assert cause in project.run(command, f"--workdir={run}", f"--out={out}", status=1).stderr
    for kind, name in [(RESULTS_FILE, "results.json"), (model.MODEL_FILE, "checkpoints/new.npz")]:
        with pytest.raises(UserError, match="run folder's own"):
            kind.check(run / name)
    with pytest.raises(UserError, match=r"report-tables\.csv exists"):
        write_report(run, tmp_path / "report.html")
    assert RESULTS_FILE.check(tmp_path / "earlier.json")
    assert contents(tmp_path) == before


def test_a_link_and_a_users_partial_files_survive_a_write(tmp_path):
    mine = [".a.partial", "a.partial", ".a.draft.partial", ".notes.7.partial"]
    for name in [*mine, ".a.7.partial"]:
        (tmp_path / name).write_text("mine")
    (tmp_path / "link").symlink_to("a")
    with atomic.replacing(tmp_path / "link") as stream:
        stream.write(b"new")
    atomic.remove_leftovers(tmp_path / "a")
    found = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert found == dict.fromkeys(mine, "mine") | {"a": "new", "link": "new"}
