"""Runs the classifier on scans, for the commands `predict` and `critical`."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import UserError
from data_prep.files import File
from data_prep.sampling import Cloud
from maml_pointnet.evaluation.predictor import predictor_of, probabilities
from maml_pointnet.prediction import folders, pictures
from maml_pointnet.prediction.classifier import Answer, FewShotClassifier
from maml_pointnet.prediction.coloured import Coloured
from maml_pointnet.prediction.page import PAGE, Page
from maml_pointnet.prediction.reading import Reader
from maml_pointnet.prediction.verdict import Verdict, census
from maml_pointnet.runs import model as models
from maml_pointnet.runtime import tables
from maml_pointnet.runtime.progress import say

_SCENE_COLUMNS = ("object", "x", "y", "z", "length", "width", "height", "points", "objects")
_NAME_EXAMPLES = (
    "Pass --support=DIR, where DIR has a folder of examples for each class, or a saved classifier "
    "as --model=FILE."
)
_SMALLEST_FRAME = 200_000  # bytes


@dataclasses.dataclass(frozen=True)
class Options:
    """What `predict` looks for, and what it writes besides labels."""

    scene: bool = False
    touching: bool = True
    familiarity: bool = False
    plot: Path | None = None
    report: Path | None = None
    ply: Path | None = None
    remark: str = ""  # heads the page


class Faults(list[str]):
    """Names each bad input as it is met, so that the others still get their answers."""

    def note(self, fault: UserError) -> None:
        say(f"error: {fault}")
        self.append(str(fault))

    def batches(self, arguments: Sequence[str]) -> Iterator[list[File]]:
        """Yields each path's files. An archive stays open until the next is asked for."""
        for path in folders.paths(arguments):
            with contextlib.ExitStack() as stack:
                try:
                    yield folders.files(path, stack)
                except UserError as fault:
                    self.note(fault)

    def passed(self, files: list[File], results: Iterable[Any]) -> Iterator[tuple[File, Any]]:
        for file, result in zip(files, results, strict=True):
            if isinstance(result, UserError):
                self.note(result)
            else:
                yield file, result

    def end(self) -> None:
        if self:
            raise UserError(f"{len(self)} of the inputs got no answer. Each is named above.")


def classify_scans(
    settings: dict[str, Any], support: Path | None, scans: Sequence[str], options: Options
) -> None:
    """Prints the CSV. `settings` are those of `FewShotClassifier` that the user gave."""
    report, faults = options.report and PAGE.check(options.report), Faults()
    coloured = options.ply and Coloured(options.ply, scans)
    classifier, model = _classifier(settings, support)
    verdict, catalogue = None, getattr(classifier, "catalogue_", None)
    if catalogue:
        classes, summary = list(classifier.classes_), [f"model: {model.name}", census(classifier)]
        verdict = Verdict(classifier) if support or report else None
        say(*summary, *(verdict.lines() if verdict and support else ()))
        # This compiles before the first scan arrives, and meets any fault in the settings.
        classifier.predict([Cloud(np.eye(3, dtype=np.float32), 1, is_mesh=False)])
    elif model.method.protocol != "classes" or any(
        (options.familiarity, options.scene, classifier.unknown)
    ):
        raise UserError(f"there is nothing to compare the scans with. {_NAME_EXAMPLES}")
    else:
        classes = model.train_classes
        say(*(summary := [f"model: {model.name}, on the classes that it was trained on"]))

    overview, page = pictures.Overview(catalogue), Page(classes, catalogue)

    def emit(file: File, name: str, answer: Answer, *more: str) -> None:
        tables.write_csv(sys.stdout, *cells(file.shown, answer)[: 3 + options.familiarity], *more)
        if options.plot:
            overview.add(name, answer)
        if report:
            page.add(name, answer)

    def label_scene(file: File) -> None:
        found = classifier.predict_scene(file, options.touching)
        if coloured:
            say(f"wrote {coloured.write(file, found, classes)}, from {file}")
        if report:
            page.add_scene(file.shown, found)
        if not found.objects:
            say(f"Note: {file} has no object on its table or ground.")
        for number, one in enumerate(found.objects):
            place = number, *_rounded(one.centre, one.size), one.points, len(found.objects)
            emit(file, f"{file}#{number}", one.answer, *map(tables.Number, place))
        sys.stdout.flush()

    columns = ("file", "label", "probability", "familiarity")[: 3 + options.familiarity]
    tables.write_csv(sys.stdout, *columns, *_SCENE_COLUMNS * options.scene)
    sys.stdout.flush()
    is_first = True
    for files in faults.batches(scans):
        if options.scene:
            for file in files:
                try:
                    label_scene(file)
                except UserError as fault:
                    faults.note(fault)
            continue
        found = classifier.answers(files) if catalogue else _own_answers(model, classifier, files)
        for file, answer in faults.passed(files, found):
            emit(file, file.shown, answer)
            sys.stdout.flush()
            if is_first and _may_be_a_scene(file, answer):
                say(f"Note: {file} looks like objects on a table or ground. If so, pass --scene.")
            is_first = False

    if options.plot and overview.classes():
        overview.draw(options.plot)
    if report:
        summary = [options.remark, *summary, verdict.accuracy() if verdict else ""]
        page.write(report, [*filter(None, summary)], verdict.mistakes() if verdict else [], faults)
        say(f"wrote {report}")
    faults.end()


def draw_critical_points(
    settings: dict[str, Any], support: Path | None, scans: Sequence[str], out: Path
) -> None:
    """Draws the scans' critical points into `out`, and prints how many each has."""
    classifier, model = _classifier(settings, support)
    if not (hasattr(classifier, "classes_") or model.method.embeds):
        raise UserError(
            f"{model.name} adapts its whole network, so its critical points depend on the "
            f"examples. {_NAME_EXAMPLES}"
        )
    say(f"model: {model.name}")
    with contextlib.ExitStack() as stack:
        files = folders.all_files(scans, stack)
        print(*pictures.draw_critical_points(classifier, files, out), sep="\n")
    say(f"wrote {out}")


def cells(file: str, answer: Answer) -> list[str]:
    """Gives a scan's line of the CSV."""
    numbers = (tables.Number(f"{n:.4f}") for n in (answer.probabilities.max(), answer.familiarity))
    return [tables.path(file), str(answer.label), *numbers]


def _classifier(
    settings: dict[str, Any], support: Path | None
) -> tuple[FewShotClassifier, models.Model]:
    """Fits to the examples, or loads a saved classifier, or else leaves one unfitted."""
    classifier = FewShotClassifier(**settings)
    if support:
        folders.fit(classifier, support)
    elif not (model := models.load(classifier.model)).classifier:
        return classifier, model
    else:
        classifier = FewShotClassifier.load(settings["model"]).set_params(**settings)
    return classifier, classifier.model_


def _may_be_a_scene(file: File, answer: Answer) -> bool:
    if Path(file.path).stat().st_size < _SMALLEST_FRAME:
        return False
    from maml_pointnet.prediction import frames  # SciPy is slow to import

    return frames.looks_like_one(answer.points)


def _rounded(centre: np.ndarray, size: np.ndarray) -> list[str]:
    """Gives all six numbers to a thousandth of the size, however far off the origin is."""
    decimals = max(0, 3 - int(np.floor(np.log10(size.max()))))
    return [f"{value:z.{decimals}f}" for value in (*centre, *size)]


def _own_answers(
    model: models.Model, reading: FewShotClassifier, files: list[File]
) -> Iterator[Answer | UserError]:
    """Yields a supervised model's answers among the classes that it was trained on."""
    own_logits, read = predictor_of(model.method).own_logits, Reader(model, reading.sampling())
    for cloud in read.samples(files):
        if isinstance(cloud, UserError):
            yield cloud
            continue
        logits = np.asarray(own_logits(model.on_device, read.padded(cloud)))
        best = int((chances := probabilities(logits[0], model.temperature)).argmax())
        yield Answer(model.train_classes[best], chances, np.nan, np.empty(0), best, cloud.points)
