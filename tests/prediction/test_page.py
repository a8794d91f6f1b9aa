"""The page of answers, in a real browser."""

import csv
import shutil

import numpy as np

from maml_pointnet.prediction.classifier import Answer
from maml_pointnet.prediction.page import Page
from tests import browser

HOSTILE = """<img src=x onerror=alert(1)> & "q" {{ 7*7 }} <!--<script>"""


def test_it_shows_the_answers_and_a_misfiled_example_with_names_as_text(project, parts, tmp_path):
    examples = shutil.copytree(parts / "examples", tmp_path / "examples")
    first, second, *_ = sorted(examples.iterdir())
    shutil.move(min(first.iterdir()), second / "misfiled.off")
    first.rename(examples / HOSTILE)
    scans = shutil.copytree(parts / "scans", tmp_path / "<" / "script><b>")
    (scans / f"{HOSTILE}.xyz").write_text("no points")
    np.save(scans / "blob.npy", np.random.default_rng(0).normal(size=(900, 3)))
    flags = f"--support={examples}", f"--report={tmp_path / 'a.html'}", "--unknown=0.02"

    rows = [*csv.DictReader(project.run("predict", *flags, scans, status=1).stdout.splitlines())]

    rows.sort(key=lambda row: (row["label"] != "unknown", float(row["probability"])))
    assert rows[0]["label"] == "unknown"
    with browser.opened(tmp_path / "a.html") as page:
        cards = page.locator("#scans figure")
        assert cards.locator("b:first-child").all_inner_texts() == [row["label"] for row in rows]
        assert cards.first.locator("small").first.inner_text() == rows[0]["file"]
        assert not page.locator("img").count() and HOSTILE in page.locator("li").text_content()
        misfiled = page.locator("#misfiled figure", has_text="misfiled.off").first
        assert f"filed as {second.name}, taken for {HOSTILE}" in misfiled.inner_text()

        count = sum(row["label"] == HOSTILE for row in rows)
        page.select_option("#filter", label=f"{HOSTILE} ({count})")
        assert cards.count() == count > 0
        assert HOSTILE in cards.first.locator("small").last.inner_text()  # its nearest example
        for canvas in cards.first.locator("canvas").all():
            browser.assert_drawn_and_turns(canvas)


def test_5000_scans_make_a_small_page_that_draws_only_what_is_asked_for(tmp_path):
    rng, answers = np.random.default_rng(0), Page(["a", "b"], None)
    for index, chance in enumerate(rng.permutation(np.linspace(0.5, 1, 5000))):
        cloud, chances = rng.uniform(-0.5, 0.5, (1024, 3)), np.array([chance, 1 - chance])
        answers.add(f"{chance:.4f} {index}", Answer("a", chances, 0, None, 0, cloud))
    answers.write(tmp_path / "a.html", [], [], [])

    assert (tmp_path / "a.html").stat().st_size < 8e6
    with browser.opened(tmp_path / "a.html") as page:
        assert page.locator("canvas").count() == 48
        page.click("#scans button")
        names = page.locator("#scans small:not(:empty)").all_inner_texts()
        assert len(names) == 96 and names == sorted(names) and names[0].startswith("0.5000")
