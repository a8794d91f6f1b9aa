"""The report: one HTML file with its pictures, style and script inside it."""

import base64
import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from data_prep import atomic
from data_prep.errors import UserError
from data_prep.outputs import Kind, head
from maml_pointnet.experiments import figures, tables
from maml_pointnet.experiments.runs import Run, find_runs, group
from maml_pointnet.plots import gallery, pages

_PAGE = pages.kind("a report", b"Few-shot point-")
_MARKDOWN = Kind("a report's tables", (".md",), lambda path: b"with 95% intervals.\n" in head(path))
_CSV = Kind("a report's tables", (".csv",), lambda path: b"table,method,row,value," in head(path))


def write_report(root: Path, out: Path) -> list[Path]:
    """Writes the page and the files beside it, and returns their paths."""
    out = _PAGE.check(out)
    markdown = _MARKDOWN.check(out.with_name(f"{out.stem}-tables.md"))
    spreadsheet = _CSV.check(out.with_name(f"{out.stem}-tables.csv"))
    picture = gallery.PICTURE.check(out.with_name(f"{out.stem}-figure1.png"))
    runs, notes = find_runs(root)
    grouped = group([run for run in runs if run.method.protocol != "classes"])
    few_shot = tables.few_shot_tables(grouped)
    supervised, by_class = tables.supervised_tables(runs)
    run_rows = tables.run_rows(runs)

    task, critical = None, list[figures.Scene]()
    with _noting("Figure 1", notes):
        task = figures.figure_1(runs)
    for run in _examples(runs):
        with _noting(f"The picture of {run.name}'s critical points", notes):
            critical += filter(None, [figures.critical_points(run)])

    page = pages.template(__package__, picture=_picture, packed=_packed).render(
        name=root.resolve().name,
        notes=notes,
        published=not all(run.is_synthetic for run in runs),
        runs=runs,
        run_rows=run_rows,
        few_shot=few_shot,
        supervised=supervised,
        shots=figures.against_shots(grouped),
        inner_steps=figures.against_inner_steps(grouped),
        curves=((run, figures.learning_curves(run.lines)) for run in runs),
        task=task,
        critical=critical,
    )
    texts = {
        out: page,
        markdown: tables.as_markdown(few_shot + supervised + by_class, run_rows),
        # The byte-order mark makes a spreadsheet read it as UTF-8.
        spreadsheet: "\ufeff" + tables.as_csv(few_shot + supervised + by_class),
    }
    for path, text in texts.items():
        with atomic.replacing(path) as stream:
            stream.write(text.encode(errors="replace"))
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
    if not task:
        return list(texts)
    gallery.draw(task.rows, task.caption, picture)
    return [*texts, picture]


def _examples(runs: list[Run]) -> list[Run]:
    """Picks a finished run of each backbone, at 3×3 if possible."""
    picked: dict[str, Run] = {}
    for run in sorted((run for run in runs if run.results), key=lambda run: run.cell != (3, 3)):
        picked.setdefault(run.config.backbone, run)
    return list(picked.values())


@contextlib.contextmanager
def _noting(part: str, notes: list[str]) -> Iterator[None]:
    try:
        yield
    except UserError as fault:
        notes.append(f"{part} is left out: {fault}")


def _picture(figure: Figure) -> str:
    stream = io.BytesIO()
    # As text, labels are drawn by the browser, which has fonts for every script.
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        gallery.save(figure, stream, "svg")
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


def _packed(tile: gallery.Tile) -> str:
    """Packs a point into four signed bytes: x, y and z in 127ths, and the channels that it wins."""
    wins = np.zeros(len(tile.points)) if tile.wins is None else tile.wins
    values = np.column_stack([127 * tile.points, wins]).round().clip(-127, 127)
    return pages.packed(values.astype(np.int8))
