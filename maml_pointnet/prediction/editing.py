"""The commands that write a saved classifier: `fit`, `add` and `remove`."""

import contextlib
import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from data_prep import atomic, readers
from data_prep.errors import UserError
from maml_pointnet.prediction import folders
from maml_pointnet.prediction.classifier import FewShotClassifier
from maml_pointnet.prediction.verdict import Verdict, census
from maml_pointnet.runs.model import CLASSIFIER_FILE
from maml_pointnet.runtime.progress import say


def fit(classifier: FewShotClassifier, examples: Path, out: Path) -> None:
    out = CLASSIFIER_FILE.check(out, [examples])
    folders.fit(classifier, examples)
    if classifier.unknown:  # refuses now, if the examples cannot set a threshold
        classifier.support.familiarity(is_mesh=False).threshold(classifier.unknown)
    with _locked(out):
        classifier.save(out)
    say(census(classifier), *Verdict(classifier).lines())
    print(f"wrote {out}")


def add(path: Path, name: str, scans: Sequence[str], reading: dict[str, Any]) -> None:
    """`reading` holds the settings in which these scans differ from the earlier examples."""
    if not name.strip():
        raise UserError("the class has no name.")
    if Path(name).suffix.lower() in readers.MODULES or (os.sep in name and Path(name).exists()):
        raise UserError(f"{name} is a path. Name the class first, as in: add {path} nut {name}")
    with contextlib.ExitStack() as stack:
        files = folders.all_files(scans, stack)
        with _edited(path) as classifier:
            kept, labels = classifier.get_params(), [_class_called(name, classifier)] * len(files)
            classifier.set_params(**reading).partial_fit(files, labels).set_params(**kept)
    say(census(classifier), *Verdict(classifier).lines())
    print(f"wrote {path}")


def remove(path: Path, name: str, examples: Sequence[str]) -> None:
    with _edited(path) as classifier:
        classifier.remove(_class_called(name, classifier), examples)
    say(census(classifier))
    print(f"wrote {path}")


@contextlib.contextmanager
def _edited(path: Path) -> Iterator[FewShotClassifier]:
    """Saves the classifier again if all goes well. Any other editor waits, and so loses nothing."""
    if not path.is_file():
        raise UserError(f"{path} is not a saved classifier. Make one with `maml-pointnet fit`.")
    with _locked(path):
        classifier = FewShotClassifier.load(path)
        CLASSIFIER_FILE.check(path)
        yield classifier
        classifier.save(path)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    target = path.resolve()
    with atomic.explained(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(target.with_name(f".{target.name}.lock")).acquire()
    with lock:
        yield


def _class_called(name: str, classifier: FewShotClassifier) -> Any:
    """Finds a class by how it prints, since Python may have saved numbers as labels."""
    name = unicodedata.normalize("NFC", name)
    return {str(label): label for label in classifier.classes_}.get(name, name)
