import json
import shlex
import shutil

import h5py
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.commands import arrays, contents, metrics, results


def test_a_run_logs_validates_and_tests(finished):
    workdir, output = finished
    lines = metrics(workdir)
    validated = [line for line in lines if "validation_accuracy" in line]
    best = max(validated, key=lambda line: line["validation_accuracy"])

    assert "Training on 1 × cpu" in output.stderr
    assert [line["step"] for line in lines] == sorted({*range(20, 301, 20), 70, 210})
    assert [line["step"] for line in validated] == [70, 140, 210, 280, 300]
    assert (np.diff([line["seconds"] for line in lines]) > 0).all()
    assert lines[-1]["loss"] < 0.8 * lines[0]["loss"]
    assert json.loads((workdir / "config.json").read_text())["n_query"] == 2
    result = results(workdir)
    assert (result["step"], result["episodes"], result["seen_classes"]) == (best["step"], 101, [])
    assert len(result["classes"]) == 8
    assert f"accuracy: {result['accuracy']:.1%}" in output.stdout


def test_tensorboard_reads_the_same_figures(finished):
    workdir, _ = finished
    events = EventAccumulator(str(workdir / "tensorboard")).Reload()
    for tag in ("loss", "validation_accuracy"):
        expected = [(line["step"], line[tag]) for line in metrics(workdir) if tag in line]
        found = [(event.step, event.value) for event in events.Scalars(tag)]
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_the_printed_command_repeats_the_meta_test(project, finished, tmp_path):
    workdir, output = finished
    *command, flag = shlex.split(output.stdout.splitlines()[-1])
    assert command == ["maml-pointnet", "evaluate"]
    project.run("evaluate", flag, f"--out={tmp_path / 'results.json'}", devices=2)
    for key in ("accuracy", "ci95", "episodes", "classes", "step"):
        assert results(tmp_path)[key] == results(workdir)[key]


def test_a_finished_run_prints_its_result_and_changes_nothing(project, finished):
    workdir, output = finished
    before = contents(workdir)
    assert project.train().stdout == output.stdout
    assert contents(workdir) == before


def test_test_classes_take_no_part_in_training(project, finished, tmp_path):
    with h5py.File(shutil.copy(project.data, tmp_path / "other.h5"), "r+") as file:
        for shape in np.flatnonzero(file["label"][()] % 5 == 0):
            file["points"][shape] = np.random.default_rng(shape).normal(size=(2500, 3))
    workdir = tmp_path / "run"

    project.train(f"--workdir={workdir}", f"--config.data={tmp_path / 'other.h5'}")

    for name in ("latest", "best"):
        np.testing.assert_equal(arrays(workdir, name), arrays(finished[0], name))
    assert results(workdir)["accuracy"] == pytest.approx(1 / 3, abs=0.07)


def test_a_split_without_held_out_classes_keeps_the_last_step(project, tmp_path):
    output = project.train(f"--workdir={tmp_path}", "--config.split=all", "--config.steps=75")
    assert (results(tmp_path)["accuracy"], results(tmp_path)["step"]) == (None, 75)
    assert "holds nothing out" in output.stdout


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.data=absent.h5", "absent.h5 does not exist"),
        ("--config.n_way=9", "needs 9 classes"),
        ("--config.k_shot=5", "needs 10 shapes"),
        ("--config.meta_batch=0", "meta_batch is 0"),
        ("--config.stepz=3", "stepz"),
        ("--config.steps=many", "many"),
        ("--config=absent.py", "absent.py"),
        ("--hosts=2", "--coordinator"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_no_folder(project, tmp_path, flag, message):
    output = project.train(f"--workdir={tmp_path / 'run'}", flag, status=1)
    assert message in output.stderr
    assert not (tmp_path / "run").exists()


def test_the_demo_prints_both_accuracies_and_ends_with_the_report(project, tmp_path):
    flags = (f"--workdir={tmp_path}", f"--config.data={project.data}", "--config.steps=600")
    output = project.run("demo", *flags)
    title, before, after, report = output.stdout.splitlines()
    assert "synthetic" in title
    before, after = (float(line.split(": ")[1].split("%")[0]) for line in (before, after))
    assert after == pytest.approx(100 * results(tmp_path)["accuracy"], abs=0.051)
    assert after > before + 3
    assert report == f"report: {tmp_path / 'report.html'}"
    page = (tmp_path / "report.html").read_text()
    for part in (f"<td>{after} ±", "against shots", "Figure 1", '<h2 id="critical">', "synthetic"):
        assert part in page
    assert ">published<" not in page and ">the paper<" not in page
