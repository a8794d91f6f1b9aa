"""Runs the classifier on folders of scans, for the commands `predict` and `critical`."""

import collections
import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np

from data_prep import folder, readers
from data_prep.errors import UserError
from data_prep.files import File
from data_prep.pipeline import ShapeFile
from data_prep.sources import Source, is_collection, open_source
from maml_pointnet.evaluation.predictor import predictor_of, probabilities
from maml_pointnet.prediction import pictures
from maml_pointnet.prediction.classifier import Answer, FewShotClassifier
from maml_pointnet.prediction.reading import Reader
from maml_pointnet.runs import model as models
from maml_pointnet.runtime import tables

_MOST_MISTAKES_SHOWN = 10
_COLUMNS = ("file", "label", "probability", "familiarity")
_NAME_EXAMPLES = "Name the examples with --support=DIR, where DIR has a folder per class."


def classify_scans(
    classifier: FewShotClassifier, support: Path | None, paths: list[Path], columns: int, plot: Any
) -> int:
    """Prints so many of the CSV's `columns`, and returns how many queries got no answer."""
    faults = 0
    with contextlib.ExitStack() as stack:
        answers: Callable[[list[File]], Iterator[Answer | UserError]] = classifier.answers
        if support:
            examples = _fit_to_folders(classifier, stack.enter_context(open_source(support)))
            _say(f"model: {classifier.model_name_}", *_verdict(classifier, examples))
        else:
            model = models.load(classifier.model)
            if "familiarity" in _COLUMNS[:columns] or model.method.protocol != "classes":
                raise UserError(f"there is nothing to compare the scans with. {_NAME_EXAMPLES}")
            answers, examples = functools.partial(_own_answers, model, classifier), []
            _say(f"model: {model.name}, on the classes that it was trained on")

        overview = pictures.Overview(examples)
        tables.write_csv(sys.stdout, *_COLUMNS[:columns])
        for path in paths:
            try:
                files = _query_files(path, stack)
            except UserError as fault:
                _say(f"error: {fault}")
                faults += 1
                continue
            for file, answer in zip(files, answers(files), strict=True):
                if isinstance(answer, UserError):
                    _say(f"error: {answer}")
                    faults += 1
                else:
                    tables.write_csv(sys.stdout, *cells(file.shown, answer)[:columns])
                    overview.add(file, answer)
        if plot and overview.classes():
            overview.draw(plot, classifier.sampling(of_examples=True), classifier.sampling())
    return faults


def draw_critical_points(
    classifier: FewShotClassifier, support: Path | None, paths: list[Path], out: Path
) -> None:
    """Draws the scans' critical points into `out`, and prints how many each has."""
    model = models.load(classifier.model)
    if not (support or model.method.embeds):
        raise UserError(
            f"{model.name} adapts its whole network, so its critical points depend on the "
            f"examples. {_NAME_EXAMPLES}"
        )
    with contextlib.ExitStack() as stack:
        if support:
            _fit_to_folders(classifier, stack.enter_context(open_source(support)))
        _say(f"model: {model.name}")
        files = [file for path in paths for file in _query_files(path, stack)]
        print(*pictures.draw_critical_points(classifier, files, out), sep="\n")
    _say(f"wrote {out}")


def cells(file: str, answer: Answer) -> list[str]:
    """Gives a scan's line of the CSV. With "./" a path is text, and still the same path."""
    numbers = (tables.Number(f"{n:.4f}") for n in (answer.probabilities.max(), answer.familiarity))
    return ["./" * bool(tables.FORMULA.match(file)) + file, str(answer.label), *numbers]


def _own_answers(
    model: models.Model, reading: FewShotClassifier, files: list[File]
) -> Iterator[Answer | UserError]:
    """Yields a supervised model's answers among the classes that it was trained on."""
    logits, params = predictor_of(model.method).own_logits, jax.device_put(model.params)
    for cloud in Reader(model, reading.sampling()).clouds(files):
        if isinstance(cloud, UserError):
            yield cloud
        else:
            (chances,) = probabilities(np.asarray(logits(params, cloud)), model.temperature)
            yield Answer(model.train_classes[chances.argmax()], chances, np.nan, np.empty(0))


def _fit_to_folders(classifier: FewShotClassifier, source: Source) -> list[ShapeFile]:
    layout = folder.find(source)
    examples, empty = cast(list[ShapeFile], layout.inputs), layout.faults
    if empty:
        raise UserError("\n  ".join(["add examples to these folders or remove them:", *empty]))
    classifier.fit([shape.file for shape in examples], [shape.class_name for shape in examples])
    return examples


def _query_files(path: Path, stack: contextlib.ExitStack) -> list[File]:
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
    """Says how far to trust the answers."""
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
    yield f"leave-one-out accuracy: {_share(len(positions) - len(wrong), len(positions))}"
    tried_of = collections.Counter(examples[position].class_name for position in positions)
    wrong_of = collections.Counter(shape.class_name for shape, _ in wrong)
    for name, count in tried_of.items():
        yield f"  {name}: {_share(count - wrong_of[name], count)}"
    for shape, label in wrong[:_MOST_MISTAKES_SHOWN]:
        yield f"  {shape.class_name} taken for {label}: {shape.file}"
    distinct = collections.Counter(examples[index].class_name for index in classifier.distinct_)
    if lone := [name for name, size in distinct.items() if size == 1]:
        yield f"  not tested, for having one example: {', '.join(lone)}"


def _share(right: int, count: int) -> str:
    return f"{right / count:.1%} ({right} of {count})"


def _say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)
