"""The predict command's work: class folders and scans in, a table and a verdict out."""

import collections
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from data_prep import folder, readers
from data_prep.errors import UserError
from data_prep.files import File
from data_prep.pipeline import ShapeFile
from data_prep.sources import Source, is_collection, open_source
from maml_pointnet.prediction.classifier import FewShotClassifier
from maml_pointnet.prediction.overview import Overview
from maml_pointnet.prediction.own_classes import OwnClasses
from maml_pointnet.prediction.table import Table

_MOST_MISTAKES_SHOWN = 10


def classify_scans(
    few_shot: FewShotClassifier,
    support: Path | None,
    paths: list[Path],
    familiarity: bool = False,
    plot: Path | None = None,
) -> int:
    """Writes the CSV to standard output, and returns how many queries got no answer."""
    faults = 0
    with contextlib.ExitStack() as stack:
        classifier: FewShotClassifier | OwnClasses
        if support:
            classifier = few_shot
            examples = fit_to_folders(classifier, stack.enter_context(open_source(support)))
            _say(f"model: {classifier.model_name_}", *_verdict(classifier, examples))
        else:
            classifier, examples = OwnClasses(few_shot.model, few_shot.sampling()), []
            _say(f"model: {classifier.model_name_}, on the classes that it was trained on")

        table, overview = Table(sys.stdout, familiarity), Overview(examples)
        for path in paths:
            try:
                files = query_files(path, stack)
            except UserError as fault:
                _say(f"error: {fault}")
                faults += 1
                continue
            for file, answer in zip(files, classifier.answers(files), strict=True):
                if isinstance(answer, UserError):
                    _say(f"error: {answer}")
                    faults += 1
                else:
                    table.add(file.shown, answer)
                    overview.add(file, answer)
        if plot and overview.classes():
            overview.draw(plot, few_shot.sampling(of_examples=True), few_shot.sampling())
    return faults


def fit_to_folders(classifier: FewShotClassifier, source: Source) -> list[ShapeFile]:
    layout = folder.find(source)
    examples, empty = cast(list[ShapeFile], layout.inputs), layout.faults
    if empty:
        raise UserError("\n  ".join(["add examples to these folders or remove them:", *empty]))
    classifier.fit([shape.file for shape in examples], [shape.class_name for shape in examples])
    return examples


def query_files(path: Path, stack: contextlib.ExitStack) -> list[File]:
    if not is_collection(path):
        return [File(str(path), str(path))]
    source = stack.enter_context(open_source(path))
    shapes = source.shapes()
    if not shapes:
        raise UserError(f"{path} has no file that ends in one of {' '.join(readers.MODULES)}.")
    if others := [name[-1] for name in source.files if name not in shapes]:
        _say(f"Note: ignoring {len(others)} files of other kinds, such as {', '.join(others[:3])}.")
    return list(shapes.values())


def _verdict(classifier: FewShotClassifier, examples: list[ShapeFile]) -> Iterator[str]:
    """How far to trust the answers."""
    sizes = collections.Counter(shape.class_name for shape in examples)
    yield "examples: " + ", ".join(f"{name} {size}" for name, size in sizes.items())
    if copies := sorted(set(range(len(examples))) - set(classifier.distinct_)):
        yield f"Note: {len(copies)} examples repeat another, such as {examples[copies[0]].file}."
    positions, labels = classifier.leave_one_out()
    if not len(positions):
        yield "leave-one-out accuracy: unknown, as it needs two examples of a class"
        return
    tried = zip((examples[position] for position in positions), labels, strict=True)
    wrong = [(shape, label) for shape, label in tried if shape.class_name != label]
    right = len(positions) - len(wrong)
    yield f"leave-one-out accuracy: {right / len(positions):.1%} ({right} of {len(positions)})"
    tried_of = collections.Counter(examples[position].class_name for position in positions)
    wrong_of = collections.Counter(shape.class_name for shape, _ in wrong)
    for name, count in tried_of.items():
        yield f"  {name}: {1 - wrong_of[name] / count:.1%} ({count - wrong_of[name]} of {count})"
    for shape, label in wrong[:_MOST_MISTAKES_SHOWN]:
        yield f"  {shape.class_name} taken for {label}: {shape.file}"
    distinct = collections.Counter(examples[index].class_name for index in classifier.distinct_)
    if lone := [name for name, size in distinct.items() if size == 1]:
        yield f"  not tested, for having one example: {', '.join(lone)}"


def _say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)
