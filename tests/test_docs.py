"""Runs the documentation's examples as they are written."""

import re

import pytest

from data_prep import machine_parts
from tests.commands import REPOSITORY, blocks

PAGES = [REPOSITORY / "README.md", REPOSITORY / "maml_pointnet" / "settings.md"]
PAGES += [*sorted((REPOSITORY / "docs").glob("*.md"))]


def scripts(page):
    """A block that starts with a path is a file to add, which test_sweep.py adds and runs."""
    return [block for block in blocks(page, "python") if not re.match(r"# \S+\.py\n", block)]


@pytest.mark.parametrize("page", [p for p in PAGES if scripts(p)], ids=lambda p: p.name)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    machine_parts.write_samples(tmp_path / "try")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(scripts(page)), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
