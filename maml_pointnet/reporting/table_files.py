"""The tables as Markdown and as CSV."""

import csv
import io

from maml_pointnet.reporting.escaping import for_markdown, for_spreadsheet
from maml_pointnet.reporting.tables import FACTS, Table


def as_markdown(tables: list[Table], run_rows: list[list[str]]) -> str:
    parts = ["# Results", "Accuracy in per cent, with 95% intervals."]
    for table in tables:
        rows = [table.header, *table.body, *table.footer]
        parts += [f"## {for_markdown(table.title)}", for_markdown(table.note), _grid(rows)]
    return "\n\n".join(filter(None, [*parts, "## Runs", _grid(run_rows)])) + "\n"


def as_csv(tables: list[Table]) -> str:
    """A line for each figure, with all that it rests on."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["table", "method", "row", "value", "ci95", *FACTS])
    for table in tables:
        for column in table.columns:
            for row, cell in column.cells.items():
                facts = {name: cell.facts.get(name, "") for name in FACTS}
                for name in ("steps", "points", "episodes"):
                    facts[name] = facts[name].replace(",", "")
                names = map(for_spreadsheet, (table.title, column.title, row))
                writer.writerow([*names, *cell[:2], *map(for_spreadsheet, facts.values())])
    return stream.getvalue()


def _grid(rows: list[list[str]]) -> str:
    header, *body = [list(map(for_markdown, row)) for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
