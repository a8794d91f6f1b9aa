"""A CPU ignores a product's precision, so these read it off the programs that would be compiled."""

import re

import pytest

from tests.commands import results


@pytest.fixture
def products(tmp_path, monkeypatch):
    """Each compiled program's name, and the precisions of its matrix products."""
    monkeypatch.setenv("JAX_DUMP_IR_TO", str(tmp_path / "programs"))

    def found():
        lines = (
            (re.sub(r"^jax_ir\d+_|_compile.*", "", path.name), line)
            for path in (tmp_path / "programs").iterdir()
            for line in path.read_text(errors="replace").splitlines()
            if "stablehlo.dot_general" in line
        )
        return {
            (name, (re.findall(r"precision = \[(\w+)", line) or [""])[0]) for name, line in lines
        }

    return found


def test_training_evaluating_and_predicting_use_full_float32(project, parts, products, tmp_path):
    project.train(f"--workdir={tmp_path / 'run'}", config="fast", devices=2)
    project.run("predict", f"--support={parts / 'examples'}", min((parts / "scans").iterdir()))
    assert results(tmp_path / "run")["precision"] == "float32"
    assert len(products()) >= 6
    assert {precision for _, precision in products()} == {"HIGHEST"}


def test_less_is_a_setting_of_the_training_step_which_the_results_record(
    project, products, tmp_path
):
    flags = "--config.steps=1", "--config.precision=tensorfloat32"
    output = project.train(f"--workdir={tmp_path / 'run'}", *flags)
    assert results(tmp_path / "run")["precision"] == "tensorfloat32"
    assert "trained with tensorfloat32" in output.stdout
    assert {found for found in products() if found[1] != "HIGHEST"} == {("jit_advance", "HIGH")}
