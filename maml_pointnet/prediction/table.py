"""The CSV of predictions, safe to open in a spreadsheet."""

import csv
from typing import TextIO

from maml_pointnet.prediction.classifier import Answer
from maml_pointnet.reporting.escaping import FORMULA, for_spreadsheet


class Table:
    def __init__(self, stream: TextIO, familiarity: bool) -> None:
        self._writer = csv.writer(stream, lineterminator="\n")
        self._columns = 4 if familiarity else 3
        self._writer.writerow(["file", "label", "probability", "familiarity"][: self._columns])

    def add(self, file: str, answer: Answer) -> None:
        # With "./" a path is text, and still the same path.
        names = ("./" * bool(FORMULA.match(file)) + file, str(answer.label))
        numbers = (answer.probabilities.max(), answer.familiarity)
        row = [*map(for_spreadsheet, names), *(f"{n:.4f}" for n in numbers)]
        self._writer.writerow(row[: self._columns])
