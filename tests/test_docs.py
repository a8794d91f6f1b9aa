"""Runs the documentation's examples as they are written."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.commands import REPOSITORY, blocks

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def scripts(page):
    """A block that starts with a path is a file to add, which test_sweep.py adds and runs."""
    return [block for block in blocks(page, "python") if not re.match(r"# \S+\.py\n", block)]


@pytest.fixture
def folder(parts, tmp_path, monkeypatch):
    for name in ("examples", "scans"):
        shutil.copytree(parts / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [p for p in PAGES if scripts(p)], ids=lambda p: p.name)
def test_the_python_examples_run(page, folder):
    script = "\n".join(scripts(page))
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_readmes_own_data_example_runs(folder):
    (line,) = re.findall(r"^python( -m maml_pointnet.predict .*)", PAGES[0].read_text(), re.M)
    subprocess.run(shlex.quote(sys.executable) + line, shell=True, check=True)
    assert len((folder / "labels.csv").read_text().splitlines()) == 1 + 15


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
