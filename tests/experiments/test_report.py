import csv
import itertools
import json
import math
import shutil
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy import stats

from data_prep import store
from data_prep.errors import UserError
from maml_pointnet import config
from maml_pointnet.data.corpus import Corpus
from maml_pointnet.evaluation.stored import MetaTest
from maml_pointnet.experiments import paper
from maml_pointnet.experiments.page import write_report
from maml_pointnet.experiments.plan import Plan
from maml_pointnet.runs.model import method_of
from maml_pointnet.runtime.tables import markdown_text
from tests.commands import results

HOSTILE = '=1+1</td><script>alert("$\\x{{7*7}}$")</script>|[a](http://b) 椅子 '


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.addresses = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def report(root):
    write_report(root, root / "out.html")
    with (root / "out-tables.csv").open(encoding="utf-8-sig", newline="") as file:
        return Page((root / "out.html").read_text()), list(csv.DictReader(file))


def ours(rows, table):
    return {
        (row["method"], row["row"]): row
        for row in rows
        if row["table"] == f"Table 2: {table} classes, random episodes"
        and row["run"] != "published"
    }


@pytest.fixture
def copy(finished, tmp_path):
    """Copies the finished run, with no example, so that the report has no cloud to draw."""

    def copy(name, settings=(), **figures):
        folder = shutil.copytree(finished[0], tmp_path / name)
        edit(folder / "config.json", **dict(settings))
        data = results(folder)["data"] | {"synthetic": False}
        edit(folder / "run.json", data=data)
        edit(folder / "results.json", example=None, data=data, **figures)
        return folder

    return copy


def test_folds_are_averaged_and_other_recipes_are_kept_apart(copy, tmp_path):
    copy("a0", accuracy=0.8, ci95=0.03)
    copy("a1", {"split": "paper:1"}, accuracy=0.9, ci95=0.04)
    copy("b", {"meta_lr": 0.5}, accuracy=0.5)
    copy("repeat", accuracy=0.1)

    page, rows = report(tmp_path)

    found = ours(rows, "test")
    mean = found["MAML (a0, shortened, modified)", "3×2"]
    assert (mean["value"], mean["ci95"], mean["split"]) == ("85.0", "2.5", "paper:0; paper:1")
    assert sorted(row["value"] for row in found.values()) == ["10.0", "50.0", "85.0"]
    assert {"85.0 ± 2.5", "87.3"} <= set(page.texts)


def test_seeds_are_averaged_with_an_interval_that_covers_them(copy, tmp_path):
    accuracies = [0.80, 0.84, 0.85]
    for seed, accuracy in enumerate(accuracies):
        copy(f"a{seed}", {"seed": seed}, accuracy=accuracy, ci95=0.03)

    page, _ = report(tmp_path)

    spread = stats.t.interval(0.95, 2, scale=stats.sem(accuracies))[1]
    assert f"83.0 ± {100 * math.hypot(spread, 0.03):.1f} (3 seeds)" in page.texts


def test_only_the_papers_whole_budget_is_called_full(copy, tmp_path):
    paper = config.paper_cell(5, 3).to_dict()
    copy("whole", paper)
    copy("steps", paper | {"steps": 399_999})
    copy("points", paper | {"num_points": 1024})
    copy("narrow", paper | {"model": paper["model"] | {"tnets": False}})
    (copy("stopped", paper) / "results.json").unlink()

    found = ours(report(tmp_path)[1], "validation")

    assert {method: row["run"] for (method, _), row in found.items()} == {
        "MAML (whole)": "full",
        "MAML (steps, shortened)": "shortened",
        "MAML (points, shortened)": "shortened",
        "MAML (narrow, modified)": "modified",
        "MAML (stopped)": "unfinished",
    }


def test_unfinished_damaged_and_moved_runs_do_not_stop_the_report(copy, finished, tmp_path):
    (copy("damaged") / "results.json").write_text("{")
    new = copy("new")
    for name in ("results.json", "metrics.jsonl"):
        (new / name).unlink()
    moved = copy("moved", {"data": "gone.h5"})
    data = results(moved)["data"] | {"path": "gone.h5"}
    edit(moved / "results.json", example=results(finished[0])["example"], data=data)

    page, rows = report(tmp_path)

    text = " ".join(page.texts)
    assert "damaged is left out" in text
    assert "Figure 1 is left out: gone.h5" in text
    assert "0 of 300" in page.texts
    assert len(ours(rows, "test")) == 1


def test_names_stay_text_and_the_page_needs_no_other_file(project, finished, tmp_path):
    data, path = store.load(project.data), tmp_path / "named.h5"
    shapes = (
        store.Shape(points[:64], HOSTILE + data.class_names[label], name)
        for points, label, name in zip(data.points, data.label, data.ids, strict=True)
    )
    store.write(path, shapes, source=HOSTILE, synthetic=True)
    folder = shutil.copytree(finished[0], tmp_path / "runs" / "@<b>$a^$")
    found = results(folder)
    found["data"] |= {
        "path": str(path),
        "source": HOSTILE,
        "crc32": Corpus(path).identity["crc32"],
    }
    found["confusion"]["classes"] = names = [HOSTILE + name for name in found["classes"]]
    edit(folder / "results.json", **found)

    printed = project.run("report", folder.parent, f"--out={tmp_path / 'a.html'}").stdout

    assert len(printed.splitlines()) == 4
    page = Page((tmp_path / "a.html").read_text())
    assert (page.tags.count("script"), page.tags.count("canvas")) == (1, 12 + 6)
    assert set(names) <= set(page.texts)
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    with (tmp_path / "a-tables.csv").open(encoding="utf-8-sig") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert f"'{HOSTILE} (synthetic)" in cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)


@given(st.text("ab_*`\\[]()<>|&~!:/ \n", min_size=1).filter(str.strip))
def test_markdown_shows_a_name_as_it_is(name):
    table = f"| a | b |\n| - | - |\n| {markdown_text(name)} | c |"
    page = Page(MarkdownIt().enable(["table", "strikethrough"]).render(table))
    assert [text for text in page.texts if text.strip()] == ["a", "b", " ".join(name.split()), "c"]


def test_synthetic_figures_are_never_beside_published_ones(copy, finished, tmp_path):
    copy("real")
    edit(shutil.copytree(finished[0], tmp_path / "synthetic") / "results.json", example=None)
    rows = report(tmp_path)[1]
    assert rows == report(tmp_path)[1]  # a report replaces its own files
    synthetic, published = (
        {row["table"] for row in rows if word in row["method"]} for word in ("synthetic", "paper")
    )
    assert synthetic and published and not synthetic & published


def test_inner_steps_are_charted_on_validation_classes_alone():
    asked = paper.wanted(method_of(config.shipped("fast")), transfer=True)
    assert {spec.part for spec in asked if spec.inner_steps is not None} == {"validation"}


def test_a_folder_without_runs_is_refused(tmp_path):
    with pytest.raises(UserError, match="holds no run"):
        write_report(tmp_path, tmp_path / "out.html")


def test_any_method_gets_a_column_after_the_papers(copy, tmp_path):
    for name in ("anil", "meta_sgd", "n3k3"):
        copy(name, config.shipped(name).to_dict())
    assert [method for method, _ in ours(report(tmp_path)[1], "test")] == [
        "MAML",
        "ANIL",
        "Meta-SGD",
    ]


def test_a_methods_tasks_share_a_column_in_the_comparison(copy, tmp_path):
    only = ["n3k3", "n5k1", "anil", "anil-n5k1", "first_order"]
    for run in Plan(tmp_path, tmp_path, {}, ["0"], only, "compare", ["0"]).runs:
        copy(run.name, run.config.to_dict())
    found = {(method.split(" (")[0], task) for method, task in ours(report(tmp_path)[1], "test")}
    assert found == {
        *itertools.product(("MAML", "ANIL"), ("3×3", "5×1")),
        ("first-order MAML", "3×3"),
    }
    assert len({method for method, _ in ours(report(tmp_path)[1], "test")}) == 3


def test_step_0_stands_beside_the_papers_method(finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "run")
    paper.complete(folder, transfer=None)
    edit(folder / "results.json", example=None)

    rows = [row for row in report(tmp_path)[1] if "step 0" in row["method"]]

    start = MetaTest(folder, "initial")
    for row, protocol in zip(rows, ("random", "disjoint"), strict=True):
        direct = start.measure(protocol=protocol)["accuracy"]
        assert (row["value"], row["steps"]) == (f"{100 * direct:.1f}", "0")
        assert f"test classes, {protocol}" in row["table"]
    assert float(rows[0]["value"]) < 100 * results(folder)["accuracy"] - 1
