"""The rules of docs/code.md, checked on the source."""

import ast
import subprocess
import sys

import numpy as np
import pytest
from jaxtyping import TypeCheckError

from maml_pointnet.models.pooling import max_pool
from tests.commands import REPOSITORY

LAYERS = ["runtime", "config", "models", "methods", "data", "runs", "evaluation", "training"]
LAYERS += ["plots", "scenes", "prediction", "experiments"]
MODULES = sorted((REPOSITORY / "maml_pointnet").rglob("*.py"))
METHODS = {path.stem for path in MODULES if "\nMETHOD = " in path.read_text()}


def part(path):
    return path.relative_to(REPOSITORY).parts[1].removesuffix(".py")


def imports(path):
    """Every dotted name that the file imports, in a function too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, path
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_layer_imports_only_those_before_it():
    for path in MODULES:
        if part(path) in LAYERS:
            allowed = LAYERS[: LAYERS.index(part(path)) + 1]
            ours = [name for name in imports(path) if name.startswith("maml_pointnet")]
            assert [
                name for name in ours if name.partition(".")[2].split(".")[0] not in allowed
            ] == [], path
        else:
            assert path.parent.name == "maml_pointnet", f"{path} is in no layer, and is no command"


def test_preparation_imports_neither_jax_nor_the_package():
    for path in (REPOSITORY / "data_prep").rglob("*.py"):
        assert not {name.split(".")[0] for name in imports(path)} & {"jax", "maml_pointnet"}, path


def test_nothing_outside_methods_asks_which_method_runs():
    assert {"maml", "protonet"} <= METHODS
    for path in MODULES:
        if part(path) == "methods" or path.name == "formats.py":  # which renames a stored method
            continue
        assert not {n.split(".")[2] for n in imports(path) if ".methods." in n} & METHODS, path
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Compare | ast.Match):
                texts = {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)}
                assert not texts & METHODS, (path, node.lineno)


@pytest.mark.parametrize("command", ["train", "predict"])
def test_a_command_parses_its_flags_before_it_imports_jax(command):
    code = f"import sys, maml_pointnet.{command}; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY).returncode == 0


def test_the_shapes_in_annotations_are_checked():
    points, mask = np.zeros((2, 5, 3)), np.ones((2, 5), bool)
    with pytest.raises(TypeCheckError, match="kernel"):
        max_pool(points, mask, np.zeros((7, 4)))
