"""The report: one HTML file with its pictures, style and script inside it."""

import base64
import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from data_prep import atomic
from data_prep.errors import UserError
from data_prep.outputs import Kind, head
from maml_pointnet.pictures import PICTURE
from maml_pointnet.reporting import charts, gallery, recipes, scenes, table_files, tables
from maml_pointnet.reporting.runs import KINDS, Run, find_runs

_MOST_DRAWN_CLASSES = 60
_PAGE = Kind(
    "a report", (".html", ".htm"), lambda path: b"<title>Few-shot point-cloud results" in head(path)
)
_MARKDOWN = Kind("a report's tables", (".md",), lambda path: b"with 95% intervals.\n" in head(path))
_CSV = Kind("a report's tables", (".csv",), lambda path: b"table,method,row,value," in head(path))


def write_report(root: Path, out: Path) -> list[Path]:
    """Writes the page and the files beside it, and returns their paths."""
    out = _PAGE.check(out)
    markdown = _MARKDOWN.check(_beside(out, "tables.md"))
    spreadsheet = _CSV.check(_beside(out, "tables.csv"))
    picture = PICTURE.check(_beside(out, "figure1.png"))
    runs, notes = find_runs(root)
    grouped = recipes.group([run for run in runs if run.kind != "supervised"])
    few_shot = tables.few_shot_tables(grouped)
    supervised, by_class = tables.supervised_tables(runs)
    run_rows = tables.run_rows(runs)

    task = None
    critical: list[scenes.Scene] = []
    with _noting("Figure 1", notes):
        task = scenes.figure_1(runs)
    for run in _examples(runs):
        with _noting(f"The picture of {run.name}'s critical points", notes):
            critical += filter(None, [scenes.critical_points(run)])

    page = _template().render(
        name=root.resolve().name,
        notes=notes,
        published=not all(run.is_synthetic for run in runs),
        runs=runs,
        kinds=KINDS,
        run_rows=run_rows,
        few_shot=few_shot,
        supervised=supervised,
        shots=charts.against_shots(grouped),
        inner_steps=charts.against_inner_steps(grouped),
        curves=((run, charts.learning_curves(run.lines)) for run in runs),
        task=task,
        critical=critical,
        view=gallery.VIEW.tolist(),
        most_classes=_MOST_DRAWN_CLASSES,
    )
    texts = {
        out: page,
        markdown: table_files.as_markdown(few_shot + supervised + by_class, run_rows),
        # The byte-order mark makes a spreadsheet read it as UTF-8.
        spreadsheet: "\ufeff" + table_files.as_csv(few_shot + supervised + by_class),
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
    """A finished run of the paper's method, of ours and of the tutorial's; at 3×3 if possible."""
    finished = sorted((run for run in runs if run.results), key=lambda run: run.cell != (3, 3))
    kinds = ("n3k3", "fast", "supervised")
    firsts = [next((run for run in finished if run.kind == kind), None) for kind in kinds]
    return list(filter(None, firsts)) or finished[:1]


@contextlib.contextmanager
def _noting(part: str, notes: list[str]) -> Iterator[None]:
    try:
        yield
    except UserError as fault:
        notes.append(f"{part} is left out: {fault}")


def _beside(out: Path, ending: str) -> Path:
    return out.with_name(f"{out.stem}-{ending}")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page_parts"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(picture=_picture, packed=_packed)
    return environment.get_template("page.html")


def _picture(figure: Figure) -> str:
    stream = io.BytesIO()
    # As text, labels are drawn by the browser, which has fonts for every script.
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        gallery.save(figure, stream, "svg")
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


def _packed(tile: gallery.Tile) -> str:
    """Four signed bytes for each point: x, y and z in 127ths, and the channels that it wins."""
    wins = np.zeros(len(tile.points)) if tile.wins is None else tile.wins
    values = np.column_stack([127 * tile.points, wins]).round().clip(-127, 127)
    return base64.b64encode(values.astype(np.int8).tobytes()).decode()
